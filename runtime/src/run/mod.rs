//! One scenario, in this process.
//!
//! The user's functions run on *hosts*: one thread for the world, and one for each incarnation of a
//! worker. Their shims report to one process-wide state, and wait there for their turn or for the
//! clock. The calling thread is the *conductor*: whenever everything has come to rest, it decides
//! who goes on, or moves the clock.

pub mod call;
mod caller;
mod conductor;
mod deliveries;
mod host;
mod lifecycle;
mod nesting;
mod os;
mod outcome;
mod passage;
mod patience;
mod state;
mod sync;
mod turns;
mod unwind;
mod watch;

use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

pub use outcome::{Caveat, Change, Checked, Hang, HangCause, Journal, Obstacle, Run, Stop, Stuck};

use self::caller::Caller;
use self::lifecycle::Lifecycle;
use self::state::State;
use self::sync::lock;
use self::turns::Until;
use crate::model::{FaultSet, Recording};
use crate::registry::{Hooks, Registry, Target};
use crate::scenario::{Scenario, Script};

/// A scenario that makes this many calls is taken to be in an endless loop.
pub const MAX_CALLS: usize = 100_000;
/// The virtual clock starts at 2030-01-01T00:00:00Z, so that timestamps are the same in every run.
const VIRTUAL_START: Duration = Duration::from_secs(1_893_456_000);

/// How to run, beside what the target itself says.
#[derive(Clone, Copy)]
pub struct Settings {
    /// The real time that the deliveries get, and that each of the world's functions gets.
    pub time_limit: Duration,
    /// What `job_index()` returns.
    pub job: usize,
    /// The kinds of step that the search may add, and so wants to hear of.
    pub wanted: FaultSet,
    /// How many of the scenario's first steps the search takes as a given.
    pub given: usize,
    /// How many calls to make room for.
    pub expected_calls: usize,
    /// Whether to leave out schedules that are equivalent to others.
    pub reduces_schedules: bool,
    /// Set, perhaps by a signal handler, to skip ahead to the tear-down.
    pub interrupted: &'static AtomicBool,
}

/// What a process is to do for a target.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Work {
    /// Run `prepare`.
    Prepare,
    /// Run this scenario.
    Play(Scenario),
    /// Run `setup` and `teardown`, to clear away what a process that died has left outside.
    Sweep,
}

/// Does what need be done only once for all scenarios. Call it before forking.
pub fn warm_up() {
    Registry::get();
    os::note_inherited_files();
    host::warm_up();
}

/// Whether this platform shows what threads wait for. If not, verdicts rest on short real-time waits.
pub fn sees_threads() -> bool {
    os::Inspector::open().is_some()
}

/// Does `work`. A process can do this only once, and should exit afterwards: the target's threads
/// may still be running.
pub fn run(target: &Target, hooks: Hooks, work: &Work, settings: Settings, journal: Option<Journal>) -> Run {
    let baseline = Scenario::default();
    let scenario = if let Work::Play(scenario) = work { scenario } else { &baseline };
    let script = Script::new(scenario, settings.given, settings.wanted);
    let recording =
        Recording { operations: Vec::with_capacity(settings.expected_calls), ..blank_recording(target, scenario) };
    sync::install(State::new(target.options, settings, recording, script, journal));
    unwind::install_hook();
    match work {
        Work::Prepare => Lifecycle::new(hooks).prepare(),
        work => Lifecycle::new(hooks).play(*work != Work::Sweep),
    }
}

/// The recording of a scenario in which nothing has happened yet.
pub fn blank_recording(target: &Target, scenario: &Scenario) -> Recording {
    Recording {
        target: target.path.clone(),
        scenario: scenario.to_string(),
        started_at: if target.options.real_clock { SystemTime::now() } else { SystemTime::UNIX_EPOCH + VIRTUAL_START },
        elapsed: Duration::ZERO,
        messages: 0,
        deliveries: Vec::new(),
        operations: Vec::new(),
        registered: Registry::get().sites.clone(),
    }
}

/// The scenario's clock.
pub(crate) fn now() -> SystemTime {
    let state = lock();
    state.recording.started_at + state.now()
}

/// Blocks until the scenario's clock has moved on by `length`.
pub(crate) fn sleep(length: Duration) {
    let mut state = lock();
    let (caller, until) = (Caller::identify(&state), state.now() + length.min(Duration::from_secs(u32::MAX.into())));
    let ticket = (!caller.is_dead(&state)).then(|| state.turns.enqueue(caller, Until::Time(until)));
    drop(state);
    let is_dead = ticket.is_none_or(|ticket| {
        sync::block_on(caller::home(), |state, waker| state.turns.poll(ticket, waker).map(|()| caller.is_dead(state)))
    });
    if is_dead {
        unwind::die();
    }
}

pub(crate) fn job_index() -> usize {
    lock().settings.job
}

/// Ends the scenario, and has its target reported as skipped.
pub(crate) fn skip(reason: String) -> ! {
    let mut state = lock();
    // Once deliveries have begun, skipping would hide what the search has yet to find.
    let stop = if state.phase == state::Phase::Setup {
        Stop::Skipped(reason)
    } else {
        Stop::Failed(format!("`skip` was called outside `prepare` and `setup`: {reason}"))
    };
    state.halt(stop);
    drop(state);
    unwind::die();
    unwind::freeze()
}
