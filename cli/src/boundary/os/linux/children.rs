//! Whether a child process has left another behind.

use std::time::Duration;

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::process::{Resource, Rlimit, getpid, getrlimit, setrlimit};

use super::{Interest, borrow, lock_limit, numbered_entries, ready, thread_id, uptime};
use crate::processes;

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

/// Tells a child and its descendants from every other process.
///
/// A daemon sheds its parent, its group, its environment and its files, but keeps its resource limits. So the mark is the
/// value of `RLIMIT_LOCKS`, which only Linux 2.4 enforced. Adopting orphans would find them too, but then the engine
/// would have to reap them, and could take an exit status that the program waits for.
#[derive(Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    /// Gives a new mark to the child that is started next. Under a hard limit on locks, no process gets it.
    pub fn next_child() -> Self {
        let mark = (u64::from(thread_id()) << 40) | (uptime().as_micros() as u64 % (1 << 40));
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(mark), ..getrlimit(Resource::Locks) });
        Self(mark)
    }

    /// The id of another living process with this mark. `known` is tried first.
    pub fn find(self, known: Option<i32>) -> Option<i32> {
        let own = getpid().as_raw_nonzero().get();
        // A process may start another and exit just after it was listed, so the list is read twice.
        let mut all = known.into_iter().chain((0..2).flat_map(|_| numbered_entries("/proc")));
        all.find(|id| *id != own && lock_limit(*id) == Some(self.0) && is_alive(*id))
    }
}

/// A process holds its files until its last thread has exited, which need not be the first.
fn is_alive(process: i32) -> bool {
    processes::threads(format!("/proc/{process}").into()).any(|thread| thread.state != 'Z')
}
