//! Throwaway servers, started from the programs that are installed. Each serves one scenario, and leaves nothing behind.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::address::Address;
use super::{ports, process};
use crate::boundary::children;
use crate::boundary::thread::inside;
use crate::scratch::Scratch;

/// PostgreSQL refuses to run as root, and no server on an open port should.
const NOBODY: u32 = 65_534;
const START_LIMIT: Duration = Duration::from_secs(30);
/// Another process may take the port before the server does.
const STARTS: u32 = 3;
/// Runs a server beside a process that sends it the signal whose name it reads, or else `$0` when its input closes. That
/// happens however retrial ends. As both are in one group, the server's id stays its own until then.
const LIFELINE: &str = r#"exec 3<&0; { read -r signal <&3; kill -s "${signal:-$0}" $$; } & exec "$@" </dev/null 3<&-"#;

/// A server that runs. Dropping it ends it, and removes its files.
pub(crate) struct Throwaway {
    pub address: Address,
    child: Child,
    pub(super) folder: Option<TempDir>,
}

/// How to start one kind of server.
pub(super) struct Recipe<'a> {
    pub name: &'a str,
    pub program: &'a Path,
    /// Those for a port.
    pub arguments: fn(u16) -> Vec<String>,
    /// The signal that ends it at once.
    pub signal: &'a str,
}

impl Throwaway {
    /// Starts a server in `folder`, and waits until it is ready. `address` lacks only its port.
    pub(super) fn start(recipe: &Recipe<'_>, folder: TempDir, address: Address) -> io::Result<Self> {
        let log = folder.path().join("log");
        let mut last_words = String::new();
        for _ in 0..STARTS {
            let (port, output) = inside(|| io::Result::Ok((ports::free()?, File::create(&log)?)))?;
            let mut command = unprivileged("/bin/sh");
            command.args(["-c", LIFELINE, recipe.signal]).arg(recipe.program).args((recipe.arguments)(port));
            command.current_dir(&folder).stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
            let child = process::spawn(command.process_group(0), None)?;
            let mut server = Self { address: Address { port, ..address.clone() }, child, folder: None };
            let started = inside(Instant::now);
            while server.child.try_wait()?.is_none() && inside(|| started.elapsed()) < START_LIMIT {
                pause(Duration::from_millis(1));
                // Both kinds say so in these words, and a connection would cost PostgreSQL a process.
                if fs::read(&log)?.to_ascii_lowercase().windows(15).any(|words| words == b"ready to accept") {
                    server.folder = Some(folder);
                    return Ok(server);
                }
            }
            last_words = last_lines(&fs::read(&log)?);
        }
        Err(io::Error::other(format!("{} did not start: {last_words}", recipe.name)))
    }

    /// Sends the signal with this name, or else the one that ends it at once, and waits for its end.
    pub(super) fn stop(&mut self, signal: &str) {
        self.child.stdin.take().map(|mut lifeline| writeln!(lifeline, "{signal}"));
        let _ = self.child.wait();
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        self.stop("");
        inside(|| drop(self.folder.take()));
    }
}

/// Gives a child process time: on the scenario's clock if it keeps that, and otherwise on the real one.
pub(crate) fn pause(length: Duration) {
    if children::are_supervised() { std::thread::sleep(length) } else { inside(|| std::thread::sleep(length)) }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A command that is not run as root, and that gets none of the variables which would lead it to a real server.
pub(super) fn unprivileged(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    let is_needed = |(name, _): &(std::ffi::OsString, _)| name == "PATH" || name == "LD_LIBRARY_PATH";
    command.env_clear().envs(std::env::vars_os().filter(is_needed)).env("LC_ALL", "C");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Makes `path` the servers' own.
pub(super) fn hand_over(path: &Path) -> io::Result<()> {
    if is_root() { std::os::unix::fs::lchown(path, Some(NOBODY), Some(NOBODY)) } else { Ok(()) }
}

/// An empty folder for a server, which no other user can read.
pub(super) fn new_folder() -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("server-").tempdir_in(Scratch::current().folder()?)?;
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    hand_over(folder.path()).map(|()| folder)
}

/// The first of the programs with these `names` that is on `PATH`, or else in one of the other `folders`.
pub(super) fn installed(names: &[&str], folders: Vec<PathBuf>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(folders);
    folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).find(|program| program.is_file())
}

pub(super) fn last_lines(output: &[u8]) -> String {
    let output = String::from_utf8_lossy(output);
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(3)..].join(" ")
}
