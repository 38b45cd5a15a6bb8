//! The back end that runs a scenario in this process, with the user's own functions.
//!
//! Those run on *hosts*: one thread for the world, and one for each incarnation of a worker. Their shims tell the
//! simulation of every call. The calling thread is the *conductor*: whenever the [boundary](crate::boundary) says that
//! all threads are at rest, it makes the simulation's next move.

mod call;
mod conductor;
mod engine;
mod host;
mod lifecycle;
mod memory;
mod nesting;
mod own_crates;
mod patience;
#[cfg(has_boundary)]
mod reuse;
mod runtime;
mod unwind;

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use retrial::__engine::backend;
use retrial::__engine::registry::{Hooks, Registry};

#[cfg(all(feature = "wire", unix))]
pub(crate) use self::call::{arrive_on_wire, with_simulation};
use self::conductor::Conductor;
use self::engine::Engine;
use self::lifecycle::Lifecycle;
#[cfg(has_boundary)]
pub(crate) use self::reuse::Reusable;
#[cfg(feature = "behave")]
pub(crate) use self::unwind::message_of;
use crate::boundary::outside::Hearers;
use crate::boundary::{self, clock, scheduler};
use crate::model::{FaultSet, Journal, Order, Recording, Run, Scenario, Static, Target, WallClock, Work};
use crate::scratch::Scratch;
use crate::simulation::{Rules, Script, Simulation};

/// `retrial::clock::now()` starts at 2030-01-01T00:00:00Z, so that timestamps are the same in every run.
const VIRTUAL_START: Duration = Duration::from_secs(1_893_456_000);

/// How to run, beside what the target itself says.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// The real time that the deliveries get, and that each of the world's functions gets.
    pub time_limit: Duration,
    /// What `job_index()` returns.
    pub job: usize,
    /// Decides the random numbers.
    pub seed: u64,
    /// What the target, or whoever searches it, says about the order of messages.
    pub order: Order,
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

/// Does what need be done only once for all scenarios. Call it before forking.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) fn warm_up() {
    Registry::get();
    boundary::warm_up();
    // The C library keeps the stacks of ended threads, and the loader binds what threads and unwinding call.
    fn nest(depth: u32) {
        let inner = || std::thread::Builder::new().stack_size(scheduler::STACK_BYTES).spawn(move || nest(depth - 1));
        drop((depth > 0).then(inner).map(|inner| inner.map(std::thread::JoinHandle::join)));
        drop(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))));
    }
    nest(4);
    // Taking one of those stacks again calls other functions.
    nest(1);
}

/// Does `work`. The target's threads may still be running afterwards, so the process should exit unless it is `Reusable`.
pub(crate) fn run(target: &Target, hooks: Hooks, work: &Work, settings: Settings, journal: Option<Journal>) -> Run {
    let baseline = Scenario::default();
    let scenario = if let Work::Play(scenario) = work { scenario } else { &baseline };
    let variant = &scenario.variant;
    let script = Script::new(scenario, settings.given, settings.wanted);
    let (operations, seed) = (Vec::with_capacity(settings.expected_calls), settings.seed);
    let mut recording = Recording { operations, seed, ..blank_recording(target, scenario) };
    if let WallClock::Set { start, .. } = variant.wall_clock {
        recording.started_at = SystemTime::UNIX_EPOCH + start;
    }
    let rules = Rules::of(target.options, variant, settings.order, hooks.boot.is_some(), settings.reduces_schedules);
    let started_at = recording.started_at;
    let is_real = target.options.real_clock;
    let clock = if is_real { clock::Mode::Real } else { clock::Mode::Virtual(variant.wall_clock) };

    engine::install(Engine::new(Simulation::new(rules, script, recording, journal), target.options, variant.clone()));
    boundary::start(&boundary::Settings {
        seed,
        clock,
        on_file_change: call::change_file,
        on_traffic: Hearers { on_send: call::sent, on_failure: call::request_failed, on_rollback: call::rolled_back },
        on_refusal: (!target.options.allow_remote).then_some(call::refused),
        variant,
        shared_supervisor: hooks.prepare.as_ref().map(|_| &*Scratch::current().supervisor),
    });
    backend::install(Box::leak(Box::new(call::InProcess {
        started_at,
        job: settings.job,
        can_shut_down: hooks.shutdown.is_some(),
    })));
    unwind::install_hook();
    let lifecycle =
        Lifecycle::new(hooks, variant.own_statics.clone(), Conductor::new(settings.time_limit, settings.interrupted));
    match work {
        Work::Prepare => lifecycle.prepare(),
        work => lifecycle.play(*work != Work::Sweep),
    }
}

/// All statics of this binary. None if they cannot be found.
fn all_statics() -> Option<&'static [Static]> {
    static STATICS: LazyLock<Option<Vec<Static>>> =
        LazyLock::new(|| boundary::is_owned().then(boundary::find_statics)?);
    STATICS.as_deref()
}

/// The statics of the user's own crates.
pub(crate) fn statics() -> Vec<Static> {
    boundary::statics::of_crates(all_statics().unwrap_or_default(), &own_crates::names())
}

/// Why [`statics`] may lack some of the user's, if it may.
pub(crate) fn unseen_statics() -> Option<&'static str> {
    const STRIPPED: &str = "the harness binary has no symbol table";
    const UNKNOWN: &str = "`cargo metadata` could not name your crates when the harness was built";
    if all_statics().is_none() { Some(STRIPPED) } else { (!own_crates::are_all_known()).then_some(UNKNOWN) }
}

/// The recording of a scenario in which nothing has happened yet.
pub(crate) fn blank_recording(target: &Target, scenario: &Scenario) -> Recording {
    let started_at = if target.options.real_clock { SystemTime::now() } else { SystemTime::UNIX_EPOCH + VIRTUAL_START };
    Recording::blank(&target.path, scenario.to_string(), started_at, Registry::get().sites.clone())
}
