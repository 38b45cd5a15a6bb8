//! Clocks and sleeps.

use std::ffi::{c_int, c_uint, c_void};
use std::time::Duration;

use libc::{clockid_t, pthread_cond_t, pthread_mutex_t, timespec, timeval};

use super::real::{self, length_at, timespec_of};
use crate::boundary::thread::{Thread, inside};
use crate::boundary::{clock, scheduler};

/// No machine has been up for this long, so a deadline beyond it is one of the wall clock.
const LONGEST_UPTIME: Duration = Duration::from_secs(1 << 30);

/// Whether `clock` is the wall clock, or else monotonic. None for any other, such as the processor's.
fn is_wall(clock: clockid_t) -> Option<bool> {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Some(true),
        libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_COARSE | libc::CLOCK_MONOTONIC_RAW => Some(false),
        libc::CLOCK_BOOTTIME => Some(false),
        _ => None,
    }
}

fn read(clock: clockid_t) -> Option<Duration> {
    let thread = Thread::intercepted()?;
    if is_wall(clock)? { clock::read_wall(thread) } else { clock::read_monotonic(thread) }
}

pub unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    let Some(now) = read(clock) else { return real::clock_gettime(clock, time) };
    time.write(timespec_of(now));
    0
}

pub unsafe extern "C" fn gettimeofday(time: *mut timeval, zone: *mut c_void) -> c_int {
    let status = real::gettimeofday(time, zone);
    if let (Some(time), Some(now)) = (time.as_mut(), read(libc::CLOCK_REALTIME)) {
        *time = timeval { tv_sec: now.as_secs() as i64, tv_usec: now.subsec_micros().into() };
    }
    status
}

pub unsafe extern "C" fn time(time: *mut i64) -> i64 {
    let Some(now) = read(libc::CLOCK_REALTIME) else { return real::time(time) };
    *time.as_mut().unwrap_or(&mut 0) = now.as_secs() as i64;
    now.as_secs() as i64
}

/// Sleeps on the scenario's clock. None if the real call is to do it.
fn sleep_for(length: impl FnOnce() -> Option<Duration>) -> Option<c_int> {
    let (thread, length) = (Thread::intercepted()?, length()?);
    if length.is_zero() {
        scheduler::yield_now(thread);
    } else {
        let deadline = clock::deadline(length);
        if clock::is_sleep_real(thread) {
            inside(|| std::thread::sleep(length));
        }
        scheduler::sleep_until(thread, deadline);
    }
    Some(0)
}

pub unsafe extern "C" fn nanosleep(length: *const timespec, left: *mut timespec) -> c_int {
    sleep_for(|| length_at(length)).unwrap_or_else(|| real::nanosleep(length, left))
}

pub unsafe extern "C" fn clock_nanosleep(
    id: clockid_t,
    how: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    let length = || {
        let (time, is_wall) = (length_at(time)?, is_wall(id)?);
        Some(if how & libc::TIMER_ABSTIME == 0 { time } else { clock::time_until(time, is_wall) })
    };
    sleep_for(length).unwrap_or_else(|| real::clock_nanosleep(id, how, time, left))
}

pub unsafe extern "C" fn usleep(microseconds: c_uint) -> c_int {
    sleep_for(|| Some(Duration::from_micros(microseconds.into()))).unwrap_or_else(|| real::usleep(microseconds))
}

pub unsafe extern "C" fn sleep(seconds: c_uint) -> c_uint {
    sleep_for(|| Some(Duration::from_secs(seconds.into()))).map_or_else(|| real::sleep(seconds), |_| 0)
}

/// A C library's wait stays a real one, as its wake-up cannot be seen. So its deadline must be on the real clock.
pub unsafe extern "C" fn pthread_cond_timedwait(
    on: *mut pthread_cond_t,
    lock: *mut pthread_mutex_t,
    until: *const timespec,
) -> c_int {
    let Some(deadline) = Thread::intercepted().and_then(|_| length_at(until)) else {
        return real::pthread_cond_timedwait(on, lock, until);
    };
    let (is_wall, mut now) = (deadline > LONGEST_UPTIME, timespec_of(Duration::ZERO));
    real::clock_gettime(if is_wall { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC }, &mut now);
    let deadline = length_at(&now).unwrap_or_default().saturating_add(clock::time_until(deadline, is_wall));
    real::pthread_cond_timedwait(on, lock, &timespec_of(deadline))
}
