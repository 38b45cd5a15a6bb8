//! The Linux system calls that `std` does not wrap. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{FromRawFd, RawFd};
use std::time::Duration;

use super::{BODY_MARKS, Lineage, ThreadId};

/// Just above the usual 50 µs. With the largest mark it is 0.3 ms, by which a real sleep may be late.
const LINEAGE_SLACK: usize = 50_100;
const HOST_MARKS: usize = 256;

thread_local! {
    /// What this thread's own mark says, once it has been read or set.
    static LINEAGE: Cell<Option<Lineage>> = const { Cell::new(None) };
}

pub(crate) fn thread_id() -> ThreadId {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as ThreadId }
}

/// Marks this thread, and every thread that it starts from now on.
///
/// A plain `thread::spawn` passes on no thread-local, but a new thread does inherit its creator's
/// timer slack, whose exact value nobody else cares about.
pub(crate) fn set_lineage(lineage: Lineage) {
    let slack = if lineage.host < HOST_MARKS { LINEAGE_SLACK + lineage.host + HOST_MARKS * lineage.body } else { 0 };
    LINEAGE.set(Some(lineage));
    // SAFETY: this prctl takes a plain number and affects only the calling thread.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, slack.max(LINEAGE_SLACK - 1) as libc::c_ulong) };
}

/// This thread's mark, which it has set or inherited.
pub(crate) fn lineage() -> Option<Lineage> {
    LINEAGE.get().or_else(|| {
        // SAFETY: this prctl takes no arguments.
        let slack = unsafe { libc::prctl(libc::PR_GET_TIMERSLACK) };
        let mark =
            usize::try_from(slack).ok()?.checked_sub(LINEAGE_SLACK).filter(|mark| *mark < HOST_MARKS * BODY_MARKS)?;
        Some(Lineage { host: mark % HOST_MARKS, body: mark / HOST_MARKS })
    })
}

pub(super) fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the pointer is to a timespec, for which zeros are valid if the call fails.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The bytes of a socket option. None if `socket` is closed or has no such option.
pub(super) fn socket_option<const N: usize>(socket: RawFd, level: i32, name: i32) -> Option<[u8; N]> {
    let (mut bytes, mut length) = ([0; N], N as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes, and checks the descriptor itself.
    let status = unsafe { libc::getsockopt(socket, level, name, bytes.as_mut_ptr().cast(), &mut length) };
    (status == 0).then_some(bytes)
}

/// The local and the remote address of a socket that somebody else owns.
pub(super) fn addresses(socket: RawFd) -> (Option<SocketAddr>, Option<SocketAddr>) {
    // SAFETY: the stream is never dropped and only asked for its names. If the owner closes the
    // descriptor meanwhile, those calls fail or describe another socket, and change nothing.
    let stream = ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(socket) });
    (stream.local_addr().ok(), stream.peer_addr().ok())
}
