//! Keeps the versions in a workspace's `Cargo.lock` while crates are added to it.
//!
//! Cargo takes the newest release of each crate that is new to the lock file, and raises the locked ones to suit it, even
//! where an older release would have fitted. It looks for that older one only if the locked version is required. So
//! whatever it moved is required for a moment, and it resolves again.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use serde::Deserialize;

use super::MANIFEST;

/// A `Cargo.lock` as it was before anything was added.
pub(super) struct LockFile {
    path: PathBuf,
    /// None if the workspace had none.
    before: Option<String>,
}

/// One entry of a lock file.
#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Locked {
    pub name: String,
    pub version: String,
}

impl LockFile {
    /// That of the workspace around the current folder.
    pub fn read() -> io::Result<Self> {
        let root = run_cargo(&["locate-project", "--workspace", "--message-format", "plain"])?;
        let path = Path::new(root.trim_end_matches(['\r', '\n'])).with_file_name("Cargo.lock");
        let before = path.exists().then(|| fs::read_to_string(&path)).transpose()?;
        Ok(Self { path, before })
    }

    pub fn restore(&self) -> io::Result<()> {
        self.before.as_ref().map_or_else(|| fs::remove_file(&self.path), |before| fs::write(&self.path, before))
    }

    /// Takes back each move that the manifest can do without, and gives the entries that had to go.
    pub fn keep_versions(&self) -> io::Result<BTreeSet<Locked>> {
        let Some(before) = self.before.as_deref().map(entries) else { return Ok(BTreeSet::new()) };
        let moved_in = |lock_file: &str| replaced(&before, &entries(lock_file));
        let manifest = fs::read_to_string(MANIFEST)?;
        let mut best = fs::read_to_string(&self.path)?;
        let (mut moved, mut held, mut tried) = (moved_in(&best), BTreeSet::new(), BTreeSet::new());
        // Usually all can stay. If not, they are tried one by one, and holding one may move another.
        let mut is_one_by_one = false;
        while !moved.is_subset(&tried) {
            let count = if is_one_by_one { 1 } else { usize::MAX };
            let next: BTreeSet<Locked> = moved.difference(&tried).take(count).cloned().collect();
            match self.resolve(&manifest, &(&held | &next))? {
                Some(lock_file) => {
                    (moved, held) = (moved_in(&lock_file), &held | &next);
                    if moved.len() < moved_in(&best).len() {
                        best = lock_file;
                    }
                }
                None if next.len() > 1 => {
                    is_one_by_one = true;
                    continue;
                }
                None => {}
            }
            tried.extend(next);
        }
        fs::write(&self.path, &best)?;
        Ok(moved_in(&best))
    }

    /// The lock file for `manifest` that has the `held` versions, if there is one.
    fn resolve(&self, manifest: &str, held: &BTreeSet<Locked>) -> io::Result<Option<String>> {
        let update = || run_cargo(&["update", "--workspace"]).is_ok();
        self.restore()?;
        fs::write(MANIFEST, manifest.to_owned() + &requirements(held))?;
        let fits = update();
        fs::write(MANIFEST, manifest)?;
        // The second update only drops the requirements from the lock file.
        (fits && update()).then(|| fs::read_to_string(&self.path)).transpose()
    }
}

/// A table that requires exactly these versions. Cargo resolves it, but builds it for no platform.
fn requirements(held: &BTreeSet<Locked>) -> String {
    let mut table = "\n# `retrial init` needs this table only while it runs.\n".to_owned();
    table += "[target.'cfg(all(any(), retrial_init))'.dev-dependencies]\n";
    for (number, Locked { name, version }) in held.iter().enumerate() {
        let version = version.split('+').next().unwrap_or(version);
        let _ = writeln!(
            table,
            "held-{number} = {{ package = '{name}', version = '={version}', default-features = false }}"
        );
    }
    table
}

/// The entries that have given way to another version. One that is just gone was no longer used.
fn replaced(before: &BTreeSet<Locked>, after: &BTreeSet<Locked>) -> BTreeSet<Locked> {
    let has_successor = |old: &&Locked| after.difference(before).any(|new| new.name == old.name);
    before.difference(after).filter(has_successor).cloned().collect()
}

/// The entries of a lock file that come from a registry or a repository.
fn entries(lock_file: &str) -> BTreeSet<Locked> {
    let file: toml::Table = toml::from_str(lock_file).unwrap_or_default();
    let packages = file.get("package").and_then(toml::Value::as_array).into_iter().flatten();
    packages.filter(|it| it.get("source").is_some()).filter_map(|it| it.clone().try_into().ok()).collect()
}

/// The cargo that started this command, or else the user's usual one.
pub(super) fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn run_cargo(arguments: &[&str]) -> io::Result<String> {
    let output = cargo().args(arguments).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = said.lines().next().map_or_else(|| output.status.to_string(), str::to_owned);
        return Err(io::Error::other(format!("`cargo {}` failed: {cause}", arguments[0])));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
