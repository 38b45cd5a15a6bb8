//! What is a process's own: its id, its random numbers and its children.

use std::ffi::{c_int, c_uint};
use std::sync::atomic::Ordering::Relaxed;

use libc::pid_t;

use super::files::refuse;
use super::real::{self, Path, aside, fail};
use crate::boundary::children;
use crate::boundary::os::Interest;
use crate::boundary::scheduler::{self, Wait};
use crate::boundary::thread::{Thread, is_dead, set_intercepting};

/// Whether the bytes were filled from the scenario's seed.
pub unsafe fn fill_randomly(bytes: *mut u8, length: usize, flags: c_uint) -> bool {
    // `std` sets this flag for the keys of a `HashMap`, and for nothing else.
    let is_for_hashing = flags & libc::GRND_INSECURE != 0;
    Thread::intercepted().filter(|_| length > 0).is_some_and(|thread| {
        bytes.write_bytes(0, length);
        thread.process().random.fill(std::slice::from_raw_parts_mut(bytes, length), is_for_hashing)
    })
}

pub unsafe extern "C" fn getrandom(bytes: *mut u8, length: usize, flags: c_uint) -> isize {
    if fill_randomly(bytes, length, flags) { length as isize } else { real::getrandom(bytes, length, flags) }
}

pub unsafe extern "C" fn getentropy(bytes: *mut u8, length: usize) -> c_int {
    if fill_randomly(bytes, length, 0) { 0 } else { real::getentropy(bytes, length) }
}

pub unsafe extern "C" fn getpid() -> pid_t {
    let own = Thread::intercepted().map(|thread| thread.process().id.load(Relaxed)).filter(|id| *id != 0);
    own.map_or_else(|| real::getpid(), |id| id as pid_t)
}

pub unsafe extern "C" fn fork() -> pid_t {
    if is_dead() {
        return fail(libc::EIO);
    }
    let fork = || {
        let child = real::fork();
        if child == 0 {
            // The child has none of the other threads, which may hold the boundary's locks.
            set_intercepting(false);
        }
        (child, *libc::__errno_location())
    };
    let Some(parent) = Thread::intercepted() else { return fork().0 };
    let mut forked = (-1, 0);
    aside(|| {
        children::start(parent.process(), || {
            forked = fork();
            Some(forked.0).filter(|child| *child > 0)
        });
    });
    if forked.0 < 0 { fail(forked.1) } else { forked.0 }
}

unsafe fn spawn(id: *mut pid_t, start: impl FnOnce(*mut pid_t) -> c_int) -> c_int {
    let (mut child, mut error) = (0, 0);
    match Thread::intercepted() {
        None => return start(id),
        Some(thread) if thread.is_dead() => return libc::EIO,
        Some(thread) => aside(|| {
            children::start(thread.process(), || {
                error = start(&mut child);
                (error == 0).then_some(child)
            });
        }),
    }
    id.as_mut().filter(|_| error == 0).into_iter().for_each(|id| *id = child);
    error
}

pub unsafe extern "C" fn posix_spawn(id: *mut pid_t, path: Path, a: usize, b: usize, c: usize, d: usize) -> c_int {
    spawn(id, |id| real::posix_spawn(id, path, a, b, c, d))
}

pub unsafe extern "C" fn posix_spawnp(id: *mut pid_t, path: Path, a: usize, b: usize, c: usize, d: usize) -> c_int {
    spawn(id, |id| real::posix_spawnp(id, path, a, b, c, d))
}

pub unsafe extern "C" fn kill(id: pid_t, signal: c_int) -> c_int {
    if is_dead() { refuse(0) } else { real::kill(id, signal) }
}

pub unsafe extern "C" fn killpg(group: pid_t, signal: c_int) -> c_int {
    if is_dead() { refuse(0) } else { real::killpg(group, signal) }
}

pub unsafe extern "C" fn waitpid(id: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // The children of the dead are orphans, and may run for ever. A guard that waits for one is told that it has ended.
    if is_dead() && id > 0 && options == 0 {
        status.as_mut().into_iter().for_each(|status| *status = libc::SIGKILL);
        return id;
    }
    if let Some(thread) = Thread::intercepted().filter(|_| id > 0 && options == 0) {
        // Before Linux 5.3 this fails, and the wait is one that the scheduler does not see.
        let exit_notice = real::syscall(libc::SYS_pidfd_open, id as usize, 0, 0, 0, 0, 0) as c_int;
        if exit_notice >= 0 {
            scheduler::wait(thread, Wait::Files(vec![Interest::input(exit_notice)]), None);
            libc::close(exit_notice);
        }
    }
    match real::waitpid(id, status, options) {
        // The supervisor hears of an end before the parent can.
        0 if Thread::intercepted().is_some() => {
            aside(|| children::catch_up(id));
            real::waitpid(id, status, options)
        }
        ended => ended,
    }
}
