//! Waits with a time limit. The kernel is asked to wait with none, and the supervisor ends the wait when its time comes.

use libc::{EAGAIN, ETIMEDOUT, c_long};

use super::clock::{Clock, MILLISECOND, SECOND, real};
use super::os::{MONOTONIC_CLOCKS, Registers, WALL_CLOCKS};
use super::process::{Process, argument};

/// How a system call is told its limit.
#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Milliseconds,
    /// By the address of seconds and of parts that have this many nanoseconds.
    Length(i64),
    /// By the address of a time on the wall clock, or on the monotonic one.
    Time {
        is_wall: bool,
    },
}

const TIMESPEC: Limit = Limit::Length(1);

/// The calls whose limit is always given alike: the argument that has it, how, and what they return when it has passed.
pub const WAITS: [(c_long, usize, Limit, i32); 10] = [
    (libc::SYS_nanosleep, 0, TIMESPEC, 0),
    (libc::SYS_poll, 2, Limit::Milliseconds, 0),
    (libc::SYS_ppoll, 2, TIMESPEC, 0),
    (libc::SYS_select, 4, Limit::Length(1_000), 0),
    (libc::SYS_pselect6, 4, TIMESPEC, 0),
    (libc::SYS_epoll_wait, 3, Limit::Milliseconds, 0),
    (libc::SYS_epoll_pwait, 3, Limit::Milliseconds, 0),
    (libc::SYS_epoll_pwait2, 3, TIMESPEC, 0),
    (libc::SYS_rt_sigtimedwait, 2, TIMESPEC, -EAGAIN),
    (libc::SYS_semtimedop, 3, TIMESPEC, -EAGAIN),
];
/// The calls that `SO_RCVTIMEO` limits.
pub const RECEIVES: [c_long; 6] =
    [libc::SYS_read, libc::SYS_readv, libc::SYS_recvfrom, libc::SYS_recvmsg, libc::SYS_accept, libc::SYS_accept4];

/// With this result the kernel gives `EINTR` if a handler runs, and otherwise has the thread call `restart_syscall`.
const RESTART: i64 = -516;
const INTERRUPTIONS: [i64; 5] = [-(libc::EINTR as i64), -512, -513, -514, RESTART];

#[derive(Clone, Copy)]
pub struct Wait {
    pub deadline: i64,
    /// How long it is, and the real time at which it began.
    pub length: i64,
    pub began: i64,
    /// Whether the thread has been interrupted in order to end it.
    pub is_over: bool,
    /// The call as it was made, with the position and the form of its limit. None if the kernel has that limit too.
    call: Option<(Registers, usize, Limit)>,
    result: i32,
}

/// Whether the clock with this id is the wall clock, or else monotonic. None for any other, such as the processor's.
pub fn is_wall(clock: u64) -> Option<bool> {
    let bit = 1_u32.checked_shl(clock as u32).filter(|bit| bit & (WALL_CLOCKS | MONOTONIC_CLOCKS) != 0)?;
    Some(bit & WALL_CLOCKS != 0)
}

impl Wait {
    /// The wait that a thread with these registers is about to begin. None if it has no limit, or a length of zero.
    pub fn of(mut call: Registers, process: &Process, clock: &Clock) -> Option<Self> {
        let (position, limit, result) = match call.orig_rax as c_long {
            libc::SYS_clock_nanosleep => {
                let is_time = call.rsi as i32 & libc::TIMER_ABSTIME != 0;
                (2, is_wall(call.rdi).map(|is_wall| if is_time { Limit::Time { is_wall } } else { TIMESPEC })?, 0)
            }
            libc::SYS_futex if call.rsi as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT => (3, TIMESPEC, -ETIMEDOUT),
            libc::SYS_futex => {
                (3, Limit::Time { is_wall: call.rsi as i32 & libc::FUTEX_CLOCK_REALTIME != 0 }, -ETIMEDOUT)
            }
            number => WAITS.iter().find(|wait| wait.0 == number).map(|wait| (wait.1, wait.2, wait.3))?,
        };
        let given = *argument(&mut call, position);
        let length = match limit {
            Limit::Milliseconds => i64::from(given as i32) * MILLISECOND,
            Limit::Length(unit) => process.read_time(given, unit).filter(|length| *length > 0)?,
            Limit::Time { is_wall } => process.read_time(given, 1)? - clock.reading(is_wall),
        };
        Some(Self { call: Some((call, position, limit)), result, ..Self::to_receive(length, clock) })
    }

    /// The wait of a thread that has been found receiving from a socket with this limit.
    pub fn to_receive(length: i64, clock: &Clock) -> Self {
        Self { deadline: clock.deadline(length), length, began: real(), is_over: false, call: None, result: -EAGAIN }
    }

    /// Whether the thread stops when its call ends.
    pub fn is_traced(&self) -> bool {
        self.call.is_some()
    }

    /// Whether it is the wait that a thread with these registers takes up again after a signal.
    pub fn is_resumed_by(&self, now: &Registers) -> bool {
        let place = |it: &Registers| [it.rip, it.rsp, it.rdi, it.rsi, it.rdx, it.r10];
        self.call.is_some_and(|(call, ..)| place(&call) == place(now))
    }

    /// Changes the call into one that has no limit.
    pub fn begin(&self, registers: &mut Registers) {
        let Some((call, position, limit)) = self.call else { return };
        let is_sleep = matches!(call.orig_rax as c_long, libc::SYS_nanosleep | libc::SYS_clock_nanosleep);
        registers.orig_rax = if is_sleep { libc::SYS_pause as u64 } else { call.orig_rax };
        *argument(registers, position) = if limit == Limit::Milliseconds { u64::MAX } else { 0 };
    }

    /// Has the call return what it would have with its limit. True if a signal has cut it short.
    pub fn end(&self, registers: &mut Registers, process: &Process, clock: &Clock) -> bool {
        // A thread that was only found receiving may be in any call by now. One with such a limit is never restarted.
        let is_receiving =
            RECEIVES.contains(&(registers.orig_rax as c_long)) && registers.rax as i64 == INTERRUPTIONS[0];
        let is_interrupted = is_receiving || (self.is_traced() && INTERRUPTIONS.contains(&(registers.rax as i64)));
        let (has_timed_out, is_cut_short) = (is_interrupted && self.is_over, is_interrupted && !self.is_over);
        registers.rax = if has_timed_out { self.result as u64 } else { registers.rax };
        let Some((call, _, limit)) = self.call else { return false };
        *registers = Registers { rax: if is_cut_short { RESTART as u64 } else { registers.rax }, ..call };
        let left = if has_timed_out { 0 } else { (self.deadline - clock.now()).clamp(0, self.length.max(0)) };
        match (call.orig_rax as c_long, limit) {
            (libc::SYS_nanosleep, _) if is_cut_short => process.write_time(call.rsi, left, 1),
            (libc::SYS_clock_nanosleep, TIMESPEC) if is_cut_short => process.write_time(call.r10, left, 1),
            (libc::SYS_select | libc::SYS_pselect6, Limit::Length(unit)) => {
                process.write_time(call.r8, left, unit);
                let none = vec![0; (call.rdi as u32 as usize).div_ceil(8)];
                let sets = [call.rsi, call.rdx, call.r10].into_iter().filter(|set| has_timed_out && *set != 0);
                sets.for_each(|set| drop(process.write(set, &none)));
            }
            _ => {}
        }
        is_cut_short
    }
}

/// Answers a reading of the clock that has gone around the vDSO. None if the call is no such reading.
pub fn read_clock(call: &Registers, process: &Process, clock: &Clock) -> Option<i64> {
    match call.orig_rax as c_long {
        libc::SYS_clock_gettime => process.write_time(call.rsi, clock.reading(is_wall(call.rdi)?), 1),
        libc::SYS_gettimeofday => process.write_time(call.rdi, clock.reading(true), 1_000),
        libc::SYS_time => {
            let seconds = clock.reading(true) / SECOND;
            let _ = (call.rdi != 0).then(|| process.write(call.rdi, &seconds.to_ne_bytes()));
            return Some(seconds);
        }
        _ => return None,
    }
    Some(0)
}
