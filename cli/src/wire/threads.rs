//! Whether a group of processes is computing, as Linux's `/proc` shows it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Pid;

/// Finding a group's members takes a look at every process, so the answer is used for this long.
const FRESH_FOR: Duration = Duration::from_millis(50);

/// The folders in `/proc` of the processes that some groups had when they were last looked for.
#[derive(Default)]
pub(super) struct Members {
    folders: Vec<PathBuf>,
    found_at: Option<Instant>,
}

impl Members {
    /// Whether the system shows threads at all.
    pub fn are_visible() -> bool {
        cfg!(target_os = "linux")
    }

    /// Whether a thread of the groups' first processes, or of their known members, is computing or wants to.
    pub fn is_running(&self, groups: &[Pid]) -> bool {
        let firsts = groups.iter().map(|group| PathBuf::from(format!("/proc/{}", group.as_raw_nonzero())));
        let threads = firsts.chain(self.folders.iter().cloned()).flat_map(|it| fs::read_dir(it.join("task"))).flatten();
        threads.flatten().any(|thread| matches!(field(&thread.path(), 0).as_deref(), Some("R" | "D")))
    }

    /// Looks for the members again, unless that was done lately and after `since`.
    pub fn refresh(&mut self, groups: &[Pid], since: Option<Instant>) {
        if self.found_at > since && self.found_at.is_some_and(|time| time.elapsed() < FRESH_FOR) {
            return;
        }
        let ids: Vec<String> = groups.iter().map(|group| group.as_raw_nonzero().to_string()).collect();
        let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter(is_process).map(|entry| entry.path());
        self.folders = all.filter(|folder| field(folder, 2).is_some_and(|group| ids.contains(&group))).collect();
        self.found_at = Some(Instant::now());
    }
}

/// A field of the `stat` file in `folder`. After the program's name come its state, its parent and its group.
fn field(folder: &Path, position: usize) -> Option<String> {
    let stat = fs::read(folder.join("stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(position).map(str::to_owned)
}
