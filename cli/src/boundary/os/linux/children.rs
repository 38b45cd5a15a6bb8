//! Whether a child process has left another behind.

use std::path::Path;
use std::time::Duration;

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};

use super::{Interest, borrow, numbered_entries, ready};
use crate::processes::{self, Status};

/// One of this process's descriptors of a pipe.
struct PipeEnd {
    file: i32,
    inode: u64,
    is_writable: bool,
}

fn pipe_ends() -> Vec<PipeEnd> {
    let end = |file| {
        let status = fstat(borrow(file)?).ok().filter(|it| FileType::from_raw_mode(it.st_mode) == FileType::Fifo)?;
        let is_writable = fcntl_getfl(borrow(file)?).ok()?.intersects(OFlags::WRONLY | OFlags::RDWR);
        Some(PipeEnd { file, inode: status.st_ino, is_writable })
    };
    numbered_entries("/proc/self/fd").into_iter().filter_map(end).collect()
}

/// The inodes of the pipes that this process can write to. Just after a child has started, its output is among them.
pub fn writable_pipes() -> Vec<u64> {
    pipe_ends().iter().filter(|end| end.is_writable).map(|end| end.inode).collect()
}

/// Whether this process only reads one of these pipes, and another process can still write to that.
pub fn is_written_elsewhere(pipes: &[u64]) -> bool {
    let ends = pipe_ends();
    let is_only_read = |inode| pipes.contains(&inode) && !ends.iter().any(|end| end.inode == inode && end.is_writable);
    // Asked for no event, `poll` reports only that the last writer has gone.
    ends.iter().any(|end| is_only_read(end.inode) && ready(vec![Interest(end.file, 0)], Duration::ZERO).is_empty())
}

/// Whether a descendant lives in this process's group. The group's other members have the same parent as this one.
pub fn has_descendants() -> bool {
    let Some(own) = Status::of(Path::new("/proc/self")) else { return false };
    processes::all().any(|(_, other)| other.state != 'Z' && other.group == own.group && other.parent != own.parent)
}
