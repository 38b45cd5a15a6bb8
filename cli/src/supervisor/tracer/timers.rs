//! The timers that a process arms and does not wait at: its alarm, POSIX timers and `timerfd`s.
//!
//! The kernel's own stay disarmed. When the time comes, one is armed for a nanosecond, or SIGALRM is sent.

use libc::c_long;

use super::clock::{Clock, SECOND};
use super::os::{Registers, layout};
use super::process::Process;

/// No machine has been up for this long, so a later time is one of the wall clock.
const LONGEST_UPTIME: i64 = (1 << 30) * SECOND;

#[derive(Clone, Copy)]
pub struct Timer {
    /// The call that arms it, and what that calls it. None for the alarm.
    pub name: Option<(c_long, u64)>,
    pub deadline: i64,
    interval: i64,
}

/// What becomes of a call that arms a timer.
pub enum Arming {
    /// It is not made, and gives this.
    Answered(i64),
    /// It is made with these registers.
    Changed(Box<Registers>),
}

impl Process {
    /// Takes over the timer that a thread with these registers is about to arm. None if the call is the kernel's alone.
    pub fn arm(&mut self, call: &Registers, clock: &Clock) -> Option<Arming> {
        let number = call.orig_rax as c_long;
        let setting = |address: u64, unit| self.read_time(address, unit).zip(self.read_time(address + 16, unit));
        match number {
            libc::SYS_alarm => {
                let (_, left) =
                    self.set(None, 0, Some(i64::from(call.rdi as u32) * SECOND).filter(|it| *it > 0), clock);
                Some(Arming::Answered((left + SECOND - 1) / SECOND))
            }
            libc::SYS_setitimer if call.rdi as i32 == libc::ITIMER_REAL => {
                let (interval, length) = setting(call.rsi, 1_000)?;
                let (interval, left) = self.set(None, interval, Some(length).filter(|it| *it > 0), clock);
                if call.rdx != 0 {
                    self.write_time(call.rdx, interval, 1_000);
                    self.write_time(call.rdx + 16, left, 1_000);
                }
                Some(Arming::Answered(0))
            }
            libc::SYS_timer_settime | libc::SYS_timerfd_settime => {
                let ((interval, value), never) = (setting(call.rdx, 1)?, self.stub? + layout::NEVER);
                let is_time = call.rsi as i32 & libc::TIMER_ABSTIME != 0;
                let length = if is_time { value - clock.reading(value > LONGEST_UPTIME) } else { value };
                self.set(Some((number, call.rdi as u32 as u64)), interval, (value > 0).then_some(length), clock);
                Some(Arming::Changed(Box::new(Registers { rdx: never, ..*call })))
            }
            _ => None,
        }
    }

    /// Sets a timer, or with no `length` disarms it. Gives the interval and the time that it had left.
    fn set(&mut self, name: Option<(c_long, u64)>, interval: i64, length: Option<i64>, clock: &Clock) -> (i64, i64) {
        let earlier = self.timers.extract_if(.., |timer| timer.name == name).next();
        self.timers.extend(length.map(|length| Timer { name, deadline: clock.deadline(length), interval }));
        earlier.map_or((0, 0), |timer| (timer.interval, (timer.deadline - clock.now()).max(1_000)))
    }

    /// Takes the timer at this position as fired, and gives it. One that repeats skips the rounds that it has missed.
    pub fn expire(&mut self, position: usize, clock: &Clock) -> Timer {
        let timer = self.timers.remove(position);
        if timer.interval > 0 {
            let deadline = clock.deadline(timer.interval - (clock.now() - timer.deadline) % timer.interval);
            self.timers.push(Timer { deadline, ..timer });
        }
        timer
    }

    /// Has its stopped `thread` fire the timers that are due. One that has been deleted or closed is forgotten.
    pub fn fire_due(&mut self, thread: i32) {
        for (number, id) in std::mem::take(&mut self.due).into_iter().filter_map(|timer| timer.name) {
            if self.call(thread, number, &[id, 0, self.stub.unwrap_or_default() + layout::AT_ONCE]).is_err() {
                self.timers.retain(|timer| timer.name != Some((number, id)));
            }
        }
    }
}
