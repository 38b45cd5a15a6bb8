//! Threads, and the futexes under every lock, channel and `park` in Rust.

use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use libc::{pthread_attr_t, pthread_t};

use super::processes::fill_randomly;
use super::real::{self, Start, fail, length_at};
use crate::boundary::scheduler::{self, Wait};
use crate::boundary::thread::{BODY, Origin, Process, STARTED_FROM, Thread, inside, is_dead, is_intercepting};
use crate::boundary::{clock, dormant};

pub unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    let pass_on = || real::syscall(number, a, b, c, d, e, f);
    match number {
        _ if !is_intercepting() => pass_on(),
        libc::SYS_futex => futex(a, b as c_int, c as u32, d as _, f as u32, pass_on),
        libc::SYS_getrandom if fill_randomly(a as *mut u8, b, c as u32) => b as c_long,
        libc::SYS_pidfd_send_signal if is_dead() => 0,
        _ => pass_on(),
    }
}

unsafe fn futex(
    address: usize,
    operation: c_int,
    value: u32,
    limit: *const libc::timespec,
    bits: u32,
    pass_on: impl Fn() -> c_long,
) -> c_long {
    let command = operation & libc::FUTEX_CMD_MASK;
    let bits = if matches!(command, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET) { bits } else { u32::MAX };
    // Another process may be the one to wake a futex that is not private.
    let waiter = Thread::intercepted().filter(|_| operation & libc::FUTEX_PRIVATE_FLAG != 0);
    match (command, waiter) {
        // Threads that are not the scenario's wait in the kernel.
        (libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET, _) => {
            scheduler::wake(address, bits, value as usize) as c_long + pass_on().max(0)
        }
        (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET, Some(thread)) => {
            let has_changed = || AtomicU32::from_ptr(address as *mut u32).load(SeqCst) != value;
            let is_wall = operation & libc::FUTEX_CLOCK_REALTIME != 0;
            let limit = length_at(limit)
                .map(|time| if command == libc::FUTEX_WAIT { time } else { clock::time_until(time, is_wall) });
            if has_changed() {
                fail(libc::EAGAIN)
            } else if limit.is_some_and(|limit| limit.is_zero()) {
                fail(libc::ETIMEDOUT)
            } else {
                let wait = Wait::Futex(address, bits);
                let was_woken = scheduler::wait_unless(thread, wait, limit.map(clock::deadline), |_| has_changed());
                if was_woken { 0 } else { fail(libc::ETIMEDOUT) }
            }
        }
        _ => pass_on(),
    }
}

pub unsafe extern "C" fn sched_yield() -> c_int {
    Thread::intercepted().map(scheduler::yield_now).map_or_else(|| real::sched_yield(), |()| 0)
}

/// A reused process keeps to one core, and must still size its pools as a fresh one does.
pub unsafe extern "C" fn sched_getaffinity(process: libc::pid_t, size: usize, cores: *mut libc::cpu_set_t) -> c_int {
    let stand_in = scheduler::reused_by().filter(|_| process == 0 && Thread::intercepted().is_some());
    real::sched_getaffinity(stand_in.map_or(process, |harness| harness as _), size, cores)
}

/// The handle of a dormant thread. The C library's own are addresses, and none is this low.
const DORMANT: pthread_t = 1;

/// What a new thread is told by the one that starts it.
struct Heritage {
    thread: &'static Thread,
    body: Option<usize>,
    start: Start,
    argument: *mut c_void,
}

pub unsafe extern "C" fn pthread_create(
    handle: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    let Some(parent) = Thread::intercepted() else { return real::pthread_create(handle, attributes, start, argument) };
    let process = parent.process();
    if !dormant::is_deferring() {
        // A pool's threads take their work from one queue, so they must start in the order in which they were asked for.
        dormant::rouse(|owner| !owner.is_killed());
        return create(process, Origin::Spawned, handle, attributes, start, argument);
    }
    let argument = argument.expose_provenance();
    let start_later = move || {
        let (mut handle, mut attributes) = (0, std::mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, scheduler::STACK_BYTES);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let argument = std::ptr::with_exposed_provenance_mut(argument);
        let error = create(process, Origin::Runtime, &mut handle, &attributes, start, argument);
        libc::pthread_attr_destroy(&mut attributes);
        assert_eq!(error, 0, "a runtime's thread could not be started");
    };
    dormant::add(process, Box::new(start_later));
    *handle = DORMANT;
    0
}

pub unsafe extern "C" fn pthread_detach(handle: pthread_t) -> c_int {
    if handle == DORMANT { 0 } else { real::pthread_detach(handle) }
}

unsafe fn create(
    process: &'static Process,
    origin: Origin,
    handle: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    unsafe extern "C-unwind" fn begin(heritage: *mut c_void) -> *mut c_void {
        let Heritage { thread, body, start, argument } = *Box::from_raw(heritage.cast());
        scheduler::begin(thread);
        STARTED_FROM.set(body);
        start(argument)
    }

    let thread = scheduler::announce(process, origin);
    let body = Thread::intercepted().and(BODY.get().or(STARTED_FROM.get()));
    let heritage = Box::into_raw(Box::new(Heritage { thread, body, start, argument }));
    inside(|| {
        let error = real::pthread_create(handle, attributes, begin, heritage.cast());
        if error == 0 {
            thread.handle.store(*handle as usize, Relaxed);
        } else {
            drop(Box::from_raw(heritage));
            scheduler::forget(thread);
        }
        error
    })
}

pub unsafe extern "C" fn pthread_join(handle: pthread_t, result: *mut *mut c_void) -> c_int {
    if handle == DORMANT {
        return 0;
    }
    let Some(thread) = Thread::intercepted() else { return real::pthread_join(handle, result) };
    let is_joined = |other: &&Thread| other.handle.load(Relaxed) == handle as usize;
    let is_self = is_joined(&thread);
    scheduler::wait_unless(thread, Wait::Exit(handle as usize), None, |it| {
        is_self || !it.threads.iter().any(is_joined)
    });
    inside(|| real::pthread_join(handle, result))
}
