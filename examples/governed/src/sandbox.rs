//! A shell inside bubblewrap.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use crate::flaw::Flaw;
use crate::tool::Shell;

/// The largest file that a command may write.
pub const MAX_FILE_BYTES: u64 = 64 * 1024;

/// A command sees the system's programs, read-only, and one folder of its own. It has no network.
pub struct Sandbox {
    folder: TempDir,
    /// A further folder that commands may read.
    pub mount: Option<PathBuf>,
    flaw: Flaw,
}

impl Sandbox {
    pub fn new(flaw: Flaw) -> anyhow::Result<Self> {
        Ok(Self { folder: TempDir::new()?, mount: None, flaw })
    }

    /// The folder in which commands run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Why `command` cannot run in a sandbox on this machine, if it cannot.
    pub fn obstacle(command: &str) -> anyhow::Result<Option<String>> {
        let sandbox = Self::new(Flaw::None)?;
        Ok(match sandbox.confined(command).into_std().output() {
            Ok(output) if output.status.success() => None,
            Ok(output) => Some(format!("`{command}` fails in bubblewrap: {}", complaint(&output))),
            Err(error) => Some(format!("cannot start `bwrap` ({error}): install bubblewrap")),
        })
    }

    fn confined(&self, command: &str) -> Command {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(["--unshare-all", "--new-session", "--clearenv", "--setenv", "PATH", "/usr/bin:/bin"]);
        if self.flaw == Flaw::SharesNetwork {
            bwrap.arg("--share-net");
        }
        if self.flaw != Flaw::LeavesToolRunning {
            bwrap.arg("--die-with-parent").kill_on_drop(true);
        }
        for system in ["/usr", "/bin", "/lib", "/lib64"] {
            bwrap.args(["--ro-bind-try", system, system]);
        }
        if let Some(mount) = &self.mount {
            bwrap.arg("--ro-bind").arg(mount).arg("/data");
        }
        bwrap.args(["--dev", "/dev", "--bind"]).arg(self.folder()).args(["/job", "--chdir", "/job"]);
        let blocks =
            if self.flaw == Flaw::NoFileLimit { "unlimited".to_owned() } else { (MAX_FILE_BYTES / 512).to_string() };
        bwrap.args(["sh", "-c", &format!("ulimit -c 0; ulimit -f {blocks}; {command}")]).stdin(Stdio::null());
        bwrap
    }
}

impl Shell for Sandbox {
    async fn run(&self, command: &str) -> anyhow::Result<String> {
        let mut output = self.confined(command).output().await.context("cannot start `bwrap`")?;
        if self.flaw == Flaw::FallsBackToHost && output.stderr.starts_with(b"bwrap:") {
            output = Command::new("sh").args(["-c", command]).current_dir(self.folder()).output().await?;
        }
        ensure!(output.status.success(), "{}: {}", output.status, complaint(&output));
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).trim().to_owned()
}
