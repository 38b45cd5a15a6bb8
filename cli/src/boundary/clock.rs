//! What the clocks read in a scenario. Reading one takes no lock, as an allocator may do it.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use super::thread::{Origin, Process, Thread, inside};
use super::{children, os};
use crate::model::WallClock;
use crate::supervisor::{Dial, Start};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;
/// The monotonic clock starts at a multiple of this, about two years, so that it reads the same in every run.
const MONOTONIC_GRID: u64 = (1 << 26) * SECOND;
/// A thread that reads the clock this often without waiting is waiting for the clock. Each further read takes 1 µs.
const READS_OF_A_BUSY_WAIT: u32 = 1_000;

/// Whether time passes by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// It does, as `clock = "real"` asks.
    Real,
    /// It passes only when the conductor says so.
    Virtual(WallClock),
}

static STARTED: OnceLock<(Mode, Instant)> = OnceLock::new();
// These are in nanoseconds. The monotonic clock reads `ORIGIN + ELAPSED`, and a little more for every read since.
static ELAPSED: AtomicU64 = AtomicU64::new(0);
static ORIGIN: AtomicU64 = AtomicU64::new(0);
static MONOTONIC: AtomicU64 = AtomicU64::new(0);
static WALL: AtomicU64 = AtomicU64::new(0);
/// The supervisor's clock, if there is one, which the wall clock must not fall behind.
static DIAL: [AtomicI64; 3] = [const { AtomicI64::new(0) }; 3];
static HAS_DIAL: AtomicBool = AtomicBool::new(false);
static ALL_READS: AtomicU64 = AtomicU64::new(0);

static IS_DELIVERING: AtomicBool = AtomicBool::new(false);
/// Whether the scenario can see real timestamps, so that its wall clock must not be behind them.
static KEEPS_UP: AtomicBool = AtomicBool::new(false);
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static HAS_READ_WALL: AtomicBool = AtomicBool::new(false);
/// Whether it has read that clock, or retrial's own.
static HAS_READ_DATE: AtomicBool = AtomicBool::new(false);
static HAS_MET_OTHER_PROCESS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static READS: Cell<u32> = const { Cell::new(0) };
}

fn nanoseconds(length: Duration) -> u64 {
    // A century is for ever, and leaves room to add to it.
    length.min(Duration::from_secs(u32::MAX.into())).as_nanos() as u64
}

fn real_wall() -> u64 {
    nanoseconds(inside(SystemTime::now).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

fn mode() -> Mode {
    STARTED.get().map_or(Mode::Real, |(mode, _)| *mode)
}

pub(super) fn start(mode: Mode, seed: u64) {
    STARTED.get_or_init(|| (mode, Instant::now()));
    let real = real_wall();
    // The seed decides where in its second the wall clock starts, so that what falls in one second does in every run.
    let now = real - (real - seed % 1_000 * MILLISECOND) % SECOND;
    let wall = match mode {
        Mode::Virtual(wall_clock) => nanoseconds(wall_clock.start(Duration::from_nanos(now))),
        Mode::Real => now,
    };
    WALL.store(wall, Relaxed);
    let origin = nanoseconds(os::uptime()).next_multiple_of(MONOTONIC_GRID) + seed % (1 << 20) * SECOND;
    ORIGIN.store(origin, Relaxed);
    // Some generators take their seed from this clock, and `setup` must get other names from them in every run.
    MONOTONIC.store(origin + 1 + real % (MILLISECOND / 2), Relaxed);
}

pub(super) fn set_delivering(is_delivering: bool) {
    if !IS_DELIVERING.swap(is_delivering, Relaxed) && is_delivering {
        let origin = ORIGIN.fetch_add(MILLISECOND, Relaxed) + MILLISECOND;
        MONOTONIC.fetch_max(origin + ELAPSED.load(Relaxed), Relaxed);
    }
}

/// How long the scenario has run, by its own clock.
pub(crate) fn elapsed() -> Duration {
    match STARTED.get() {
        Some((Mode::Real, started)) => inside(|| started.elapsed()),
        _ => Duration::from_nanos(ELAPSED.load(Relaxed)),
    }
}

/// Moves every clock on, so that the scenario has run for this long.
pub(crate) fn advance(to: Duration) {
    catch_up();
    let (to, leapt) = (nanoseconds(to), leap());
    let step = to.saturating_sub(ELAPSED.fetch_max(to, Relaxed));
    WALL.fetch_add(step + nanoseconds(leap() - leapt), Relaxed);
    MONOTONIC.fetch_max(ORIGIN.load(Relaxed) + to, Relaxed);
    children::advance(elapsed(), leap() - leapt);
}

pub(super) fn is_virtual() -> bool {
    mode() != Mode::Real
}

/// What the wall clock of a supervisor is to start at.
pub(super) fn wall_for_children() -> Start {
    let wall = Duration::from_nanos(WALL.load(Relaxed));
    if mode() == Mode::Virtual(WallClock::Ahead) { Start::Today(wall) } else { Start::At(wall) }
}

/// Has the wall clock keep up with the supervisor's, so that no child's timestamp lies in the scenario's future.
pub(super) fn follow(Dial { monotonic, wall, floor }: Dial) {
    DIAL.iter().zip([monotonic, wall, floor]).for_each(|(own, value)| own.store(value, Relaxed));
    HAS_DIAL.store(true, Relaxed);
}

fn catch_up() {
    if HAS_DIAL.load(Relaxed) {
        let [monotonic, wall, floor] = [0, 1, 2].map(|position| DIAL[position].load(Relaxed));
        WALL.fetch_max(Dial { monotonic, wall, floor }.wall_at(nanoseconds(os::uptime()) as i64) as u64, Relaxed);
    }
}

/// How often a clock has been read since this was last asked.
pub(crate) fn take_reads() -> u64 {
    ALL_READS.swap(0, Relaxed)
}

/// How far a wall clock that is set has leapt by now.
pub(crate) fn leap() -> Duration {
    match mode() {
        Mode::Virtual(wall_clock) => wall_clock.leap(elapsed()),
        Mode::Real => Duration::ZERO,
    }
}

/// Has the wall clock of `process` fall behind its timers from now on.
pub(crate) fn skew(process: &Process) {
    process.skewed_since.get_or_init(elapsed);
}

/// How far the wall clock of `process` is behind. A skewed one loses a thousandth of the time, up to a second.
pub(crate) fn lag(process: &Process) -> Duration {
    process
        .skewed_since
        .get()
        .map_or(Duration::ZERO, |since| ((elapsed() - *since) / 1_000).min(Duration::from_secs(1)))
}

/// Notes that the scenario has started a process, which may read the clock.
pub(super) fn note_child(is_supervised: bool) {
    if is_supervised { note_date_read() } else { meet_other_process() }
}

/// Notes that the scenario deals with a process that keeps the real time.
pub(super) fn meet_other_process() {
    HAS_MET_OTHER_PROCESS.store(true, Relaxed);
    KEEPS_UP.store(true, Relaxed);
}

/// The time to put on a file that has just been changed, if the kernel's would be in the scenario's past.
pub(super) fn file_time() -> Option<Duration> {
    KEEPS_UP.store(true, Relaxed);
    let wall = WALL.load(Relaxed);
    (mode() == Mode::Virtual(WallClock::Ahead) && wall > real_wall()).then(|| Duration::from_nanos(wall))
}

/// Notes that this thread waits for something, and so is not waiting for the clock.
pub(super) fn note_wait() {
    READS.set(0);
}

/// Notes that the code under test reads a clock or sets a timer.
pub(crate) fn note_use() {
    IS_IN_USE.store(true, Relaxed);
}

/// Notes that the code under test asks what day and time it is.
pub(crate) fn note_date_read() {
    note_use();
    HAS_READ_DATE.store(true, Relaxed);
}

/// Whether it has asked that of a clock which another run can set.
pub(crate) fn has_read_date() -> bool {
    HAS_READ_DATE.load(Relaxed) && mode() == Mode::Virtual(WallClock::Ahead)
}

/// Whether the passing of time can have made a difference to the code under test.
pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed) || mode() != Mode::Virtual(WallClock::Ahead)
}

/// Whether the code under test has seen a time that is another in every run.
pub(crate) fn has_shown_real_time() -> bool {
    HAS_READ_WALL.load(Relaxed) || mode() == Mode::Real
}

/// Runs work of the engine's own, whose looks at the clock are not those of the code under test.
pub(crate) fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    let (was_in_use, outcome) = (IS_IN_USE.load(Relaxed), work());
    IS_IN_USE.store(was_in_use, Relaxed);
    outcome
}

fn read(hand: &AtomicU64, tick: u64) -> Duration {
    note_use();
    ALL_READS.fetch_add(1, Relaxed);
    let is_busy_wait = READS.replace(READS.get().saturating_add(1)) >= READS_OF_A_BUSY_WAIT;
    Duration::from_nanos(hand.fetch_add(if is_busy_wait { 1_000 } else { tick }, Relaxed))
}

/// What `Instant::now` reads. None for the real clock.
pub(super) fn read_monotonic(thread: &Thread) -> Option<Duration> {
    // tokio rounds a timer up to its next millisecond, so one more nanosecond would make every sleep that much longer.
    (mode() != Mode::Real).then(|| read(&MONOTONIC, u64::from(!thread.is_in_runtime())))
}

/// What `SystemTime::now` reads. None for the real clock.
pub(super) fn read_wall(thread: &Thread) -> Option<Duration> {
    HAS_READ_WALL.store(true, Relaxed);
    note_date_read();
    match mode() {
        Mode::Real => return None,
        Mode::Virtual(WallClock::Ahead) if KEEPS_UP.load(Relaxed) => drop(WALL.fetch_max(real_wall(), Relaxed)),
        Mode::Virtual(_) => {}
    }
    catch_up();
    Some(read(&WALL, 1) - lag(thread.process()))
}

/// How long it is until the monotonic or the wall clock reads `time`.
pub(super) fn time_until(time: Duration, is_wall: bool) -> Duration {
    time.saturating_sub(match (mode(), is_wall) {
        (Mode::Real, false) => os::uptime(),
        (Mode::Real, true) => Duration::from_nanos(real_wall()),
        (Mode::Virtual(_), _) => Duration::from_nanos(if is_wall { &WALL } else { &MONOTONIC }.load(Relaxed)),
    })
}

/// When a wait of `length` is over. It is rounded up to a millisecond, which keeps tokio's timers exact.
pub(super) fn deadline(length: Duration) -> Duration {
    note_use();
    if mode() == Mode::Real {
        return elapsed() + Duration::from_nanos(nanoseconds(length));
    }
    let since_origin = MONOTONIC.load(Relaxed) - ORIGIN.load(Relaxed);
    Duration::from_nanos((since_origin + nanoseconds(length)).next_multiple_of(MILLISECOND))
}

/// The same for a wait on files, whose length has been rounded up already.
pub(super) fn poll_deadline(length: Duration) -> Duration {
    deadline(length.saturating_sub(Duration::from_nanos(MILLISECOND - 1)))
}

/// Whether a sleep must pass in real time too, as in a `setup` that tries to connect until a container is up.
pub(super) fn is_sleep_real(thread: &Thread) -> bool {
    let is_building_world = !IS_DELIVERING.load(Relaxed) && thread.process().incarnation.is_none();
    is_virtual() && is_building_world && thread.origin == Origin::Main && HAS_MET_OTHER_PROCESS.load(Relaxed)
}
