//! What the system says of other processes. Where there is no `/proc`, it lists none.
#![cfg_attr(not(all(has_boundary, feature = "wire")), allow(dead_code))]

use std::fs;
use std::path::{Path, PathBuf};

/// Some fields of the `stat` file of a process or a thread.
#[derive(Debug, PartialEq)]
pub(crate) struct Status {
    /// `R` if it runs or wants to, `D` if it waits for the disk, and `Z` if it has exited.
    pub state: char,
    pub group: i32,
    /// What `wait` would give, once it has exited.
    pub ending: Option<i32>,
}

impl Status {
    /// That of the process or thread with this folder in `/proc`. None if it has gone.
    pub fn of(folder: &Path) -> Option<Self> {
        Self::parse(&fs::read(folder.join("stat")).ok()?)
    }

    /// The fields follow the program's name, which is in brackets and may hold any byte.
    fn parse(stat: &[u8]) -> Option<Self> {
        let stat = String::from_utf8_lossy(stat);
        let mut fields = stat.rsplit_once(')')?.1.split_ascii_whitespace();
        let (state, _parent, group) = (fields.next()?, fields.next()?, fields.next()?);
        // It is the 52nd field, and the group is the 5th.
        let ending = fields.nth(46).and_then(|field| field.parse().ok());
        Some(Self { state: state.parse().ok()?, group: group.parse().ok()?, ending })
    }
}

/// Every process, with its folder in `/proc`. It reads a file for each, so ask seldom.
pub(crate) fn all() -> impl Iterator<Item = (PathBuf, Status)> {
    let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten().filter(is_process).map(|entry| entry.path());
    folders.filter_map(|folder| Status::of(&folder).map(|status| (folder, status)))
}

/// The status of each thread of the process with this folder in `/proc`.
pub(crate) fn threads(folder: PathBuf) -> impl Iterator<Item = Status> {
    fs::read_dir(folder.join("task")).into_iter().flatten().flatten().filter_map(|thread| Status::of(&thread.path()))
}

/// Whether a child process has yet to exit. It is not reaped.
#[cfg(target_os = "linux")]
pub(crate) fn is_running(child: i32) -> bool {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Pid::from_raw(child).is_some_and(|child| matches!(waitid(WaitId::Pid(child), options), Ok(None)))
}

#[cfg(test)]
mod tests {
    use super::Status;

    #[test]
    fn a_programs_name_does_not_hide_its_status() {
        // The kernel cuts a name at 15 bytes, even within a character.
        for name in [&b"sh"[..], b"a) R 1 2 (b", b"cut short at \xe2\x82"] {
            let stat = [b"9 (", name, b") S 7 8 8 0 -1"].concat();
            assert_eq!(Status::parse(&stat), Some(Status { state: 'S', group: 8, ending: None }), "{name:?}");
        }
    }
}
