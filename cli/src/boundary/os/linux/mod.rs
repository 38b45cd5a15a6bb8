//! The system calls that the boundary makes for itself, and what `/proc` says about threads that it cannot see wait.
#![allow(unsafe_code)]

mod memory;
mod remains;

use std::fs;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, FlockOperation, flock, fstat, fstatfs};
use rustix::io::{DupFlags, Errno, dup3};
use rustix::net::RecvFlags;
use rustix::time::{ClockId, clock_gettime};

pub use self::memory::{Memory, find_statics, static_memory};
pub use self::remains::{Descriptors, allocated_memory, await_end_of_thread, peak_memory, spawn_bare};
use super::thread::inside;
pub(crate) use crate::processes::is_running;

/// Whether the harness has yet to take something of what the scenario has printed.
pub fn has_unread_output() -> bool {
    rustix::io::ioctl_fionread(rustix::stdio::stdout()).is_ok_and(|bytes| bytes > 0)
}

/// What a descriptor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A file or folder, with its device and inode.
    File(u64, u64),
    /// A socket, with its inode.
    Socket(u64),
    Pipe,
    /// An `eventfd` or the like, with which one thread wakes another.
    Event,
    /// A device, or nothing at all.
    Other,
}

/// A descriptor that the user's code has passed to the C library. None if it is negative.
fn borrow<'a>(file: i32) -> Option<BorrowedFd<'a>> {
    // SAFETY: it is only ever handed to the kernel, which refuses one that is not open.
    (file >= 0).then(|| unsafe { BorrowedFd::borrow_raw(file) })
}

pub fn describe(file: i32) -> Kind {
    const ANON_INODE_FS_MAGIC: rustix::fs::FsWord = 0x0904_1934;
    let Some((file, Ok(status))) = borrow(file).map(|file| (file, fstat(file))) else { return Kind::Other };
    let is_anonymous = || fstatfs(file).is_ok_and(|system| system.f_type == ANON_INODE_FS_MAGIC);
    match FileType::from_raw_mode(status.st_mode) {
        // Some kernels give the inode behind an `eventfd` the type of an empty file.
        FileType::RegularFile if status.st_size == 0 && is_anonymous() => Kind::Event,
        FileType::RegularFile | FileType::Directory => Kind::File(status.st_dev, status.st_ino),
        FileType::Socket => Kind::Socket(status.st_ino),
        FileType::Fifo => Kind::Pipe,
        FileType::Unknown => Kind::Event,
        _ => Kind::Other,
    }
}

/// A descriptor, and the events on it that somebody waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(pub i32, pub i16);

impl Interest {
    pub fn input(file: i32) -> Self {
        Self(file, libc::POLLIN)
    }

    pub fn output(file: i32) -> Self {
        Self(file, libc::POLLOUT)
    }
}

/// Those of `interests` that are met, after really waiting up to `limit` for one.
pub fn ready(mut interests: Vec<Interest>, limit: Duration) -> Vec<Interest> {
    if interests.is_empty() && limit.is_zero() {
        return interests;
    }
    interests.retain(|interest| interest.0 >= 0);
    let watch = |it: &Interest| Some(PollFd::from_borrowed_fd(borrow(it.0)?, PollFlags::from_bits_retain(it.1 as _)));
    let mut polled: Vec<_> = interests.iter().filter_map(watch).collect();
    let _ = inside(|| poll(&mut polled, limit.try_into().ok().as_ref()));
    let mut events = polled.iter().map(PollFd::revents);
    interests.retain(|_| events.next().is_some_and(|events| !events.is_empty()));
    interests
}

/// Whether a TCP socket holds data that has not left yet.
pub fn has_unsent(socket: i32) -> bool {
    const SIOCOUTQNSD: libc::c_ulong = 0x894B;
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int.
    unsafe { libc::ioctl(socket, SIOCOUTQNSD, &mut bytes) == 0 && bytes > 0 }
}

/// Has a TCP socket send at once, and not keep data in the kernel while every thread sleeps.
pub fn set_no_delay(socket: i32) {
    borrow(socket).map(|socket| rustix::net::sockopt::set_tcp_nodelay(socket, true));
}

/// The first bytes that have come through a socket, which stay there. None if nothing has come yet.
pub fn peek(socket: i32) -> Option<Vec<u8>> {
    let mut start = [0; 16];
    match inside(|| {
        rustix::net::recv(borrow(socket).ok_or(Errno::BADF)?, &mut start, RecvFlags::PEEK | RecvFlags::DONTWAIT)
    }) {
        Err(Errno::AGAIN) => None,
        read => Some(start[..read.map_or(0, |(length, _)| length)].to_vec()),
    }
}

/// Ends a connection in both directions, and leaves its descriptor open.
pub fn shut_down(socket: i32) {
    borrow(socket).map(|socket| rustix::net::shutdown(socket, rustix::net::Shutdown::Both));
}

/// Tries `flock` without waiting. False if another holds the lock.
pub fn try_lock(file: i32, operation: i32) -> bool {
    let operation = match operation & !libc::LOCK_NB {
        libc::LOCK_SH => FlockOperation::NonBlockingLockShared,
        libc::LOCK_EX => FlockOperation::NonBlockingLockExclusive,
        libc::LOCK_UN => FlockOperation::NonBlockingUnlock,
        _ => return true,
    };
    borrow(file).is_none_or(|file| inside(|| flock(file, operation)) != Err(Errno::WOULDBLOCK))
}

pub fn unlock(file: i32) {
    try_lock(file, libc::LOCK_UN);
}

/// Closes the sockets with these inodes, by making each of their descriptors one of a socket that leads nowhere. The
/// numbers stay taken, so that a later `close` hits nothing else. Gives that socket's inode.
pub fn sever(inodes: &[u64]) -> Option<u64> {
    let (stand_in, _) = UnixStream::pair().ok()?;
    for file in numbered_entries("/proc/self/fd") {
        if matches!(describe(file), Kind::Socket(inode) if inodes.contains(&inode)) {
            // SAFETY: the descriptor stays open, and its owner sees a connection that has been closed.
            let mut socket = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(file) });
            let _ = dup3(&stand_in, &mut socket, DupFlags::CLOEXEC);
        }
    }
    if let Kind::Socket(inode) = describe(stand_in.as_raw_fd()) { Some(inode) } else { None }
}

/// `inside` is for builds in which rustix has been told to go through the C library.
fn read_clock(clock: ClockId) -> Duration {
    inside(|| clock_gettime(clock)).try_into().unwrap_or_default()
}

/// What the real monotonic clock reads.
pub fn uptime() -> Duration {
    read_clock(ClockId::Monotonic)
}

pub fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs()
}

/// A thread's name, unless that is only the program's, which it has inherited.
pub fn thread_name(thread: u32) -> Option<String> {
    let name = read_task_file(thread, "comm")?;
    (fs::read_to_string("/proc/self/comm").ok()? != name).then(|| name.trim_end().to_owned())
}

/// Whether this process holds an `fcntl` lock on any file.
pub fn holds_record_lock() -> bool {
    let is_locked = |file: i32| {
        let facts = fs::read_to_string(format!("/proc/self/fdinfo/{file}")).unwrap_or_default();
        facts.lines().any(|line| line.starts_with("lock:") && line.contains("POSIX"))
    };
    numbered_entries("/proc/self/fd").into_iter().any(is_locked)
}

fn read_task_file(thread: u32, name: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{thread}/{name}")).ok()
}

fn numbered_entries<T: std::str::FromStr>(folder: &str) -> Vec<T> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// Looks at threads from the outside, through `/proc`.
pub struct Inspector(());

impl Inspector {
    /// None if there is no `/proc`, as in some sandboxes.
    pub fn open() -> Option<Self> {
        static IS_MOUNTED: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| fs::exists("/proc/self/task").is_ok_and(|it| it));
        IS_MOUNTED.then_some(Self(()))
    }

    /// How often a thread has blocked, if it is blocked now. Waiting for the disk counts as running.
    pub fn blocks(&self, thread: u32) -> Option<u64> {
        let status = read_task_file(thread, "status")?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
        field("State:\t")?.strip_prefix('S')?;
        Some(field("voluntary_ctxt_switches:\t").and_then(|count| count.parse().ok()).unwrap_or(0))
    }

    /// Whether every thread but the calling one is blocked.
    pub fn are_all_blocked(&self) -> bool {
        let own = thread_id();
        numbered_entries("/proc/self/task").into_iter().all(|thread| thread == own || self.blocks(thread).is_some())
    }

    /// Whether a blocked thread is known to wait on a lock, with no time limit. Any other call may return by itself.
    pub fn waits_only_for_threads(&self, thread: u32) -> bool {
        read_task_file(thread, "syscall").is_some_and(|call| is_untimed_futex(&call))
    }

    /// The processor time that all other threads have used.
    pub fn processor_time(&self) -> Duration {
        read_clock(ClockId::ProcessCPUTime).saturating_sub(read_clock(ClockId::ThreadCPUTime))
    }

    /// Roughly how many times slower than usual this machine is, from how many threads want each core.
    pub fn crowding(&self) -> u32 {
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let runnable = load.split([' ', '/']).nth(3).and_then(|runnable| runnable.parse().ok()).unwrap_or(0_u32);
        (runnable / std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)).clamp(1, 10)
    }
}

/// Reads a line of `/proc/PID/syscall`: the number of the call, and then its arguments.
fn is_untimed_futex(call: &str) -> bool {
    let mut words = call.split_ascii_whitespace();
    words.next().and_then(|number| number.parse().ok()) == Some(libc::SYS_futex) && words.nth(3) == Some("0x0")
}

#[cfg(test)]
mod tests {
    use super::is_untimed_futex;

    #[test]
    fn only_a_known_wait_with_no_limit_can_be_part_of_a_deadlock() {
        let call = |number: i64, limit: &str| format!("{number} 0x7f10 0x80 0x2 {limit} 0x0 0x0 0x7ffc 0x7f20");
        assert!(is_untimed_futex(&call(libc::SYS_futex, "0x0")));
        for other in [call(libc::SYS_futex, "0x7f30"), call(9_999, "0x0"), call(-1, "0x0"), "running".to_owned()] {
            assert!(!is_untimed_futex(&other), "{other}");
        }
    }
}
