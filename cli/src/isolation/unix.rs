//! The process control that `std` does not offer. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

pub(super) type Pid = libc::pid_t;

/// Asks a process to wind down.
pub(super) fn terminate(process: Pid) {
    // SAFETY: kill takes plain numbers. Callers pass only children that they have not yet reaped.
    unsafe { libc::kill(process, libc::SIGTERM) };
}

/// Kills the group that `leader` founded, and so whatever a scenario has left running.
pub(super) fn kill_group(leader: Pid) {
    // SAFETY: kill takes plain numbers. A group's id is not reused while it has members.
    unsafe { libc::kill(-leader, libc::SIGKILL) };
}

/// Ends this process without the exit handlers, which threads that are still running could trip over.
pub(super) fn exit_now() -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(0) }
}

/// An abort is an expected outcome, and a core file for each would fill the disk.
pub(super) fn forbid_core_dumps() {
    // SAFETY: the pointer is to a live rlimit.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

#[cfg(target_os = "linux")]
pub(super) use linux::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;
    use std::time::Duration;

    use super::Pid;

    /// Forks into a new process group, out of reach of the terminal's Ctrl-C. None in the child.
    /// Call it only while this process has one thread.
    pub fn fork() -> io::Result<Option<Pid>> {
        // SAFETY: with one thread, no lock can be held by a thread that the child will not have.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                // SAFETY: setpgid takes plain numbers.
                unsafe { libc::setpgid(0, 0) };
                Ok(None)
            }
            child => Ok(Some(child)),
        }
    }

    /// Has all threads allocate from one heap, as each further one is more for a fork to map.
    pub fn share_one_heap() {
        #[cfg(target_env = "gnu")]
        // SAFETY: mallopt takes plain numbers.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }

    /// Has the code that this process has run so far stay mapped in the processes that it forks, which spares them half
    /// of their page faults. Call it only while this process has one thread. Before Linux 6.15 it does nothing.
    ///
    /// A fork leaves out the page tables of a mapped file, unless the mapping may hold a guard page. So each gets one
    /// for an instant. Nothing is written, and no protection changes.
    pub fn hand_code_on() {
        const MADV_GUARD_INSTALL: i32 = 102;
        const MADV_GUARD_REMOVE: i32 = 103;
        for header in std::fs::read_to_string("/proc/self/maps").unwrap_or_default().lines().filter_map(start_of_code) {
            // What runs between the two calls must not be on that page, or near enough to read it.
            let advise =
                std::hint::black_box(libc::madvise as unsafe extern "C" fn(*mut libc::c_void, usize, i32) -> i32);
            let running = [hand_code_on as *const () as usize, advise as usize];
            if running.iter().all(|address| address.abs_diff(header) > 1 << 17) {
                // SAFETY: nothing touches the page until it is back, as the same private copy of the same file.
                unsafe {
                    if advise(header as _, 1, MADV_GUARD_INSTALL) == 0 {
                        advise(header as _, 1, MADV_GUARD_REMOVE);
                    }
                }
            }
        }
    }

    /// The first address of a mapping, if that is a private one of a file's code.
    fn start_of_code(mapping: &str) -> Option<usize> {
        let mut fields = mapping.split_ascii_whitespace();
        let (range, access, path) = (fields.next()?, fields.next()?, fields.nth(3)?);
        usize::from_str_radix(range.split_once('-')?.0, 16).ok().filter(|_| access == "r-xp" && path.starts_with('/'))
    }

    /// A set of processor cores, as a bit for each.
    #[derive(Clone, Copy)]
    pub struct Cores([libc::c_ulong; 16]);

    impl Cores {
        /// Those that this thread may run on.
        pub fn allowed() -> Option<Self> {
            let mut cores = Self([0; 16]);
            // SAFETY: the kernel writes at most the given size.
            let status = unsafe { libc::sched_getaffinity(0, size_of::<Self>(), cores.0.as_mut_ptr().cast()) };
            (status == 0).then_some(cores)
        }

        pub fn count(&self) -> usize {
            self.0.iter().map(|word| word.count_ones() as usize).sum()
        }

        /// Only the one at this position in the set.
        pub fn nth(&self, position: usize) -> Self {
            let bits = (0..16).flat_map(|word| (0..libc::c_ulong::BITS).map(move |bit| (word, 1 << bit)));
            let mut only = Self([0; 16]);
            if let Some((word, bit)) = bits.filter(|(word, bit)| self.0[*word] & bit != 0).nth(position) {
                only.0[word] = bit;
            }
            only
        }

        /// Keeps this thread, and what it starts, to these.
        pub fn run_on(&self) {
            // SAFETY: the kernel reads at most the given size.
            unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) };
        }
    }

    /// Makes `file` the standard stream with this number.
    pub fn redirect(stream: i32, file: impl AsFd) {
        // SAFETY: the standard streams stay open, and nothing owns them.
        unsafe { libc::dup2(file.as_fd().as_raw_fd(), stream) };
    }

    /// A file that becomes readable when `child` exits. None before Linux 5.3.
    pub fn exit_notice(child: Pid) -> Option<OwnedFd> {
        // SAFETY: pidfd_open takes plain numbers, and what it returns is ours alone.
        unsafe {
            let file = libc::syscall(libc::SYS_pidfd_open, child, 0);
            (file >= 0).then(|| OwnedFd::from_raw_fd(file as i32))
        }
    }

    /// Which of `files` can be read or have been closed, after waiting up to `limit` for one.
    pub fn readable<const N: usize>(files: [Option<BorrowedFd<'_>>; N], limit: Duration) -> [bool; N] {
        let watch = |file: Option<BorrowedFd<'_>>| libc::pollfd {
            fd: file.map_or(-1, |file| file.as_raw_fd()),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut watched = files.map(watch);
        // SAFETY: the pointer is to N live entries.
        unsafe { libc::poll(watched.as_mut_ptr(), N as libc::nfds_t, limit.as_millis() as i32) };
        watched.map(|file| file.revents != 0)
    }

    /// Whether `child` has exited. It is not reaped.
    pub fn has_ended(child: Pid) -> bool {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeros are a valid siginfo, and the pointer is to a live one.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, child as libc::id_t, &mut info, options) != 0 || info.si_pid() != 0
        }
    }

    /// Waits for `child` to exit, and reaps it.
    pub fn reap(child: Pid) -> ExitStatus {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { libc::waitpid(child, &mut status, 0) };
        ExitStatus::from_raw(status)
    }

    /// Has this process asked to wind down when the thread that started it ends.
    pub fn follow_parent() {
        // SAFETY: this prctl takes a plain number.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong) };
    }
}
