//! The supervised clock, as arithmetic on the real one.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::supervisor::{Dial, Start};

pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000 * MILLISECOND;
const DAY: i64 = 86_400 * SECOND;
/// A held clock creeps at a 64th of the real speed.
const HELD: i64 = 6;
/// A process may read the clock after the dial has been worked out, and before it has got it.
const MARGIN: i64 = 10 * MILLISECOND;
const NO_FLOOR: i64 = i64::MIN / 2;

/// A length in nanoseconds. A century is for ever, and leaves room to add to it.
pub fn nanoseconds(length: Duration) -> i64 {
    length.as_nanos().min((36_500 * DAY) as u128) as i64
}

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND + time.tv_nsec
}

pub fn real() -> i64 {
    read(ClockId::Monotonic)
}

pub struct Clock {
    pub dial: Dial,
    /// The time by which timers are set, which does not creep: itself while it is held, or else its lead on the real time.
    time: i64,
    is_held: bool,
    /// What `time` was when the caller's count was zero.
    origin: i64,
}

impl Clock {
    pub fn new() -> Self {
        let wall = read(ClockId::Realtime) - real();
        Self { dial: Dial { monotonic: 0, wall, floor: wall }, time: 0, is_held: false, origin: 0 }
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    pub fn now(&self) -> i64 {
        if self.is_held { self.time } else { real() + self.time }
    }

    /// `time` by the caller's count.
    pub fn count(&self, time: i64) -> Duration {
        Duration::from_nanos((time - self.origin).max(0) as u64)
    }

    /// What a process would read now.
    pub fn reading(&self, is_wall: bool) -> i64 {
        if is_wall { self.dial.wall_at(real()) } else { self.dial.monotonic_at(real()) }
    }

    /// When a wait of `length` is over. Whole milliseconds keep the creep out of it.
    pub fn deadline(&self, length: i64) -> i64 {
        self.now() + (length.clamp(0, 36_500 * DAY) + MILLISECOND - 1) / MILLISECOND * MILLISECOND
    }

    pub fn hold(&mut self, count: Duration) {
        self.time = self.now();
        (self.is_held, self.origin) = (true, self.time - nanoseconds(count));
        self.change_speed(HELD, MARGIN);
    }

    pub fn flow(&mut self) {
        (self.time, self.is_held) = (self.now() - real(), false);
        self.change_speed(0, 8);
    }

    fn change_speed(&mut self, halvings: i64, margin: i64) {
        let real = real();
        self.dial.monotonic = ((self.dial.monotonic_at(real) + margin - (real >> halvings)) & !7) | halvings;
    }

    pub fn advance(&mut self, count: Duration, leap: Duration) {
        let step = (self.origin + nanoseconds(count) - self.time).max(0);
        // Where the wall clock has had to keep up with the real one, the step still comes on top.
        self.set_wall(self.reading(true) + nanoseconds(leap));
        self.time += step;
        self.dial.monotonic += (step + 7) & !7;
    }

    /// With `only_goes_on`, a time that has passed gives way to the same time of day on a later one.
    pub fn start_wall(&mut self, start: Start, only_goes_on: bool) {
        let (today, now) = (read(ClockId::Realtime), self.reading(true));
        let (wanted, floor) = match start {
            Start::Today(least) => (nanoseconds(least).max(today), today - real()),
            Start::At(time) => (nanoseconds(time), NO_FLOOR),
        };
        let next_at = |time: i64| now + (time - now).rem_euclid(DAY);
        self.dial.floor = floor;
        self.set_wall(match start {
            _ if !only_goes_on || wanted >= now => wanted,
            _ if now - wanted < 60 * SECOND => now,
            // Scenarios are to start alike, and far from the end of a day.
            Start::Today(_) => next_at(DAY / 2),
            Start::At(_) => next_at(wanted),
        });
    }

    fn set_wall(&mut self, time: i64) {
        self.dial.wall = time - self.reading(false);
    }
}
