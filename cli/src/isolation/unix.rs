//! The process control that `std` does not offer. It is `unsafe` only where rustix has no call either.
#![allow(unsafe_code)]

pub(super) use rustix::process::Pid;
use rustix::process::{Resource, Rlimit, Signal, kill_process, kill_process_group, setrlimit};

/// Asks a process to wind down. It must not have been reaped, or its id may be another's.
pub(super) fn terminate(process: Pid) {
    let _ = kill_process(process, Signal::TERM);
}

/// Kills the group that `leader` founded, and so whatever a scenario has left running.
pub(super) fn kill_group(leader: Pid) {
    let _ = kill_process_group(leader, Signal::KILL);
}

/// Ends this process without the exit handlers, which threads that are still running could trip over.
pub(super) fn exit_now() -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(0) }
}

/// An abort is an expected outcome, and a core file for each would fill the disk.
pub(super) fn forbid_core_dumps() {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}

#[cfg(target_os = "linux")]
pub(super) use linux::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    /// Forks into a new process group, out of reach of the terminal's Ctrl-C. None in the child.
    /// Call it only while this process has one thread.
    pub fn fork() -> io::Result<Option<Pid>> {
        // SAFETY: with one thread, no lock can be held by a thread that the child will not have.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                let _ = process::setpgid(None, None);
                Ok(None)
            }
            child => Ok(Pid::from_raw(child)),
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

    /// A set of processor cores.
    #[derive(Clone, Copy)]
    pub struct Cores(CpuSet);

    impl Cores {
        /// Those that this thread may run on.
        pub fn allowed() -> Option<Self> {
            sched_getaffinity(None).ok().map(Self)
        }

        pub fn count(&self) -> usize {
            self.0.count() as usize
        }

        /// Only the one at this position in the set.
        pub fn nth(&self, position: usize) -> Self {
            let mut only = CpuSet::new();
            if let Some(core) = (0..CpuSet::MAX_CPU).filter(|core| self.0.is_set(*core)).nth(position) {
                only.set(core);
            }
            Self(only)
        }

        /// Keeps this thread, and what it starts, to these.
        pub fn run_on(&self) {
            let _ = sched_setaffinity(None, &self.0);
        }
    }

    /// Has a thread of this process that is woken wait until the one that woke it sleeps, as that is about to anyway.
    #[cfg(has_boundary)]
    pub fn never_preempt() {
        // SAFETY: zeros are valid parameters, and the pointer is to them.
        unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) };
    }

    /// Makes `input` the standard input, and `output` the standard output and error.
    pub fn redirect(input: impl AsFd, output: impl AsFd) -> io::Result<()> {
        rustix::stdio::dup2_stdin(input)?;
        rustix::stdio::dup2_stdout(&output)?;
        Ok(rustix::stdio::dup2_stderr(&output)?)
    }

    /// A file that becomes readable when `child` exits. None before Linux 5.3.
    pub fn exit_notice(child: Pid) -> Option<OwnedFd> {
        process::pidfd_open(child, PidfdFlags::empty()).ok()
    }

    /// Which of `files` can be read or have been closed, after waiting up to `limit` for one.
    pub fn readable<const N: usize>(files: [Option<BorrowedFd<'_>>; N], limit: Duration) -> [bool; N] {
        let mut watched: Vec<_> = files.iter().flatten().map(|file| PollFd::new(file, PollFlags::IN)).collect();
        let _ = poll(&mut watched, limit.try_into().ok().as_ref());
        let mut events = watched.iter().map(PollFd::revents);
        files.map(|file| file.and_then(|_| events.next()).is_some_and(|events| !events.is_empty()))
    }

    /// Waits for `child` to exit, and reaps it.
    pub fn reap(child: Pid) -> ExitStatus {
        let ended = process::waitpid(Some(child), WaitOptions::empty()).ok().flatten();
        ExitStatus::from_raw(ended.map_or(0, |(_, status)| status.as_raw()))
    }

    /// Has this process asked to wind down when the thread that started it ends.
    pub fn follow_parent() {
        let _ = process::set_parent_process_death_signal(Some(Signal::TERM));
    }
}
