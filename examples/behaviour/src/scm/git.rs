//! A real git repository on disk. An issue's labels and comments are refs under `refs/issues/`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};

use super::Scm;

pub struct Git {
    folder: PathBuf,
    /// The bare repository.
    origin: PathBuf,
    /// Two updates of one ref at once would fail on git's lock file, where a forge would queue them.
    writing: Mutex<()>,
}

impl Git {
    pub fn create(folder: &Path) -> Result<Self> {
        git(folder, &["init", "--bare", "--template=", "origin.git"], "")?;
        Ok(Self { folder: folder.to_owned(), origin: folder.join("origin.git"), writing: Mutex::new(()) })
    }

    /// The names of the refs under `prefix`, without it.
    fn refs(&self, prefix: &str) -> Result<Vec<String>> {
        let listing = git(&self.origin, &["for-each-ref", "--format=%(refname)", prefix], "")?;
        Ok(listing.lines().filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned).collect())
    }

    fn store(&self, name: &str, content: &str) -> Result<()> {
        let blob = git(&self.origin, &["hash-object", "-w", "--stdin"], content)?;
        git(&self.origin, &["update-ref", name, blob.trim()], "").map(drop)
    }

    fn load(&self, object: &str) -> Result<String> {
        git(&self.origin, &["cat-file", "blob", object], "")
    }
}

impl Scm for Git {
    fn labels(&self, issue: u32) -> Result<Vec<String>> {
        self.refs(&format!("refs/issues/{issue}/labels/"))
    }

    fn add_label(&self, issue: u32, label: &str) -> Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        self.store(&format!("refs/issues/{issue}/labels/{label}"), "")
    }

    fn comments(&self, issue: u32) -> Result<Vec<String>> {
        let prefix = format!("refs/issues/{issue}/comments/");
        self.refs(&prefix)?.iter().map(|name| self.load(&format!("{prefix}{name}"))).collect()
    }

    fn add_comment(&self, issue: u32, marker: Option<&str>, body: &str) -> Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let prefix = format!("refs/issues/{issue}/comments/");
        let known = self.refs(&prefix)?;
        if marker.is_some() && known.iter().any(|name| name.split_once('/').map(|(_, marker)| marker) == marker) {
            return Ok(());
        }
        let marker = marker.map(|marker| format!("/{marker}")).unwrap_or_default();
        self.store(&format!("{prefix}{:06}{marker}", known.len()), body)
    }

    fn branches(&self) -> Result<Vec<String>> {
        self.refs("refs/heads/")
    }

    fn file(&self, branch: &str, path: &str) -> Result<String> {
        self.load(&format!("refs/heads/{branch}:{path}"))
    }

    fn force_push(&self, branch: &str, files: &BTreeMap<String, String>) -> Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let checkout = tempfile::tempdir_in(&self.folder)?;
        let in_checkout = |arguments: &[&str]| git(checkout.path(), arguments, "").map(drop);
        in_checkout(&["init", "--template="])?;
        for (path, content) in files {
            let path = checkout.path().join(path);
            fs::create_dir_all(path.parent().context("a file has a folder")?)?;
            fs::write(path, content)?;
        }
        in_checkout(&["add", "--all"])?;
        let author = ["-c", "user.name=Code agent", "-c", "user.email=agent@example.invalid"];
        in_checkout(&[&author[..], &["commit", "--allow-empty", "--message", "Apply the proposal"]].concat())?;
        in_checkout(&["push", "--force", "../origin.git", &format!("HEAD:refs/heads/{branch}")])
    }

    fn delete(&self) -> Result<()> {
        Ok(fs::remove_dir_all(&self.origin)?)
    }
}

/// Runs git with none of the user's configuration, and gives what it printed.
fn git(folder: &Path, arguments: &[&str], input: &str) -> Result<String> {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    command.args(["-c", "maintenance.auto=false", "-c", "core.fsync=none"]).args(arguments).current_dir(folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("git cannot be started")?;
    child.stdin.take().context("its input is a pipe")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "git {}: {}", arguments.join(" "), String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}
