//! Whether a group of processes is computing, as Linux's `/proc` shows it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use crate::processes::{self, Status};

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
        let mut threads = firsts.chain(self.folders.iter().cloned()).flat_map(processes::threads);
        threads.any(|it| matches!(it.state, 'R' | 'D'))
    }

    /// Looks for the members again, unless that was done lately and after `since`.
    pub fn refresh(&mut self, groups: &[Pid], since: Option<Instant>) {
        if self.found_at > since && self.found_at.is_some_and(|time| time.elapsed() < FRESH_FOR) {
            return;
        }
        let is_member = |status: &Status| groups.iter().any(|group| group.as_raw_nonzero().get() == status.group);
        self.folders = processes::all().filter(|(_, status)| is_member(status)).map(|(folder, _)| folder).collect();
        self.found_at = Some(Instant::now());
    }
}
