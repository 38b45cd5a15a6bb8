//! What a back end is asked to run, and what it hands back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Actor, Offer, Recording, Scenario};

/// A scenario that makes this many calls is taken to be in an endless loop.
pub const MAX_CALLS: usize = 100_000;
/// Only this many of a body's file operations get a crash before them.
pub const MAX_CRASHES_IN_A_BODY: usize = 32;

/// What a process is to do for a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Run `prepare`.
    Prepare,
    /// Run this scenario.
    Play(Scenario),
    /// Run `setup` and `teardown`, to clear away what a process that died has left outside.
    Sweep,
}

/// Where one process cannot be true to life in every respect at once: the respect in which this run is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variant {
    /// What the wall clock reads.
    pub wall_clock: WallClock,
    /// Whether a thread counts as panicking while a crash unwinds it. Its `Mutex`es are poisoned then.
    pub crash_is_panic: bool,
    /// Whether a crash stops the worker's threads where they are. Their locks stay taken then.
    pub drops_nothing: bool,
    /// Whether the threads that a crashed worker has started get errors at its sites, rather than being unwound.
    pub spares_helpers: bool,
    /// Whether a connection that something still holds after a crash stays open.
    pub spares_connections: bool,
    /// The statics of which each worker has a copy of its own, and loses it in a crash.
    pub own_statics: Option<OwnStatics>,
    /// Whether background work runs on for a day after its time is up, with timers that fire later and later.
    pub has_overtime: bool,
}

/// One of the user's statics that can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Static {
    /// Its path.
    pub name: String,
    /// Where it is in the harness binary, and how many bytes it has.
    pub offset: isize,
    pub size: usize,
}

/// The statics that are each worker's own in an experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnStatics {
    /// Their positions in the table of statics.
    pub positions: Vec<usize>,
    /// Whether a further worker starts with them as `setup` left them, rather than as they were before it.
    pub keeps_setup: bool,
}

/// What `SystemTime::now` gives in a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum WallClock {
    /// The real time at the start, and from then on it follows the scenario.
    #[default]
    Ahead,
    /// It follows the scenario, from this long before the real time.
    Behind(Duration),
    /// It follows the scenario from the Unix time `start`, and leaps on by `leap` once the scenario has run for
    /// `leap_at`. So does `retrial::clock::now`.
    Set { start: Duration, leap_at: Duration, leap: Duration },
    /// The real time, as in other processes. Blocking sleeps take real time too, for a few seconds in all.
    Real,
}

/// The respects in which another [`Variant`] could have changed a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reliance {
    /// How far it ran ahead of another process's clock, if it dealt with one.
    pub on_wall_clock: Option<Duration>,
    /// If it read the date: a time between its fault and the retry.
    pub on_date: Option<Duration>,
    /// When the deliveries ended, if a timer was still set then.
    pub on_cutoff: Option<Duration>,
    /// A crash unwound one of its threads.
    pub on_unwinding: bool,
    /// A crash ran `Drop`s, and there is no real database whose rollback they might stand for.
    pub on_drop: bool,
    /// A connection that a crash had closed was used again.
    pub on_severed: bool,
    /// The positions of the statics that changed outside all sites, if more than one incarnation shared them.
    pub on_statics: Vec<usize>,
    /// The same for those that may as well be fakes or settings: `setup` filled them, or sites changed them too.
    pub on_doubtful_statics: Vec<usize>,
}

/// Something that was sent over a connection.
pub struct Sent {
    pub to: Destination,
    /// The method and the start of the path, if it begins an HTTP request that may change something.
    pub route: Option<String>,
    /// Whether the connection carries plain HTTP.
    pub is_http: bool,
}

/// Who listens at the other end of a connection.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// A server that a worker started.
    Worker,
    /// A server in this process that the world started.
    World,
    /// Another process, as a message names it.
    Elsewhere(String),
}

/// Something on a socket that the sites do not account for.
#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    /// A request with this route was sent outside all sites, and reached none.
    UnseenRequest(String),
    /// The body of the write with this index sent a second request, with this route.
    SecondRequest(usize, String),
    /// The call with this index was made by a server of the world's, in answer to the worker.
    HandlerInWorld(usize),
}

/// One scenario, run.
pub struct Run {
    /// What happened.
    pub recording: Recording,
    /// Why it ended early, if it did.
    pub stop: Option<Stop>,
    /// What each invariant said, if the run got that far.
    pub invariants: Vec<Checked>,
    /// What stands in the way of a verdict.
    pub obstacles: Vec<Obstacle>,
    /// What narrows the search.
    pub caveats: Vec<Caveat>,
    /// The positions of the steps whose place and occurrence never came.
    pub unfired: Vec<usize>,
    /// What else could have happened after the last step.
    pub offers: Vec<Offer>,
    /// What it sent that the sites do not account for.
    pub sightings: Vec<Sighting>,
    /// What it took for granted.
    pub reliance: Reliance,
    /// Set if the back end has seen it touch nothing but its sites, so that the search may prune behind it.
    pub sealed: Option<Sealed>,
}

/// What there is to a run beside its calls, if it has changed no file or static, opened no socket, not read the wall
/// clock, and made every call from the function that the harness called.
#[derive(Clone, Copy, Debug)]
pub struct Sealed {
    /// Whether a worker keeps something from one delivery to the next.
    pub has_memory: bool,
    /// Whether it has read a clock, set a timer or started a thread.
    pub may_depend_on_time: bool,
}

/// Why a run ended early.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    /// The deliveries would not end.
    Hang(Hang),
    /// The world could not be built, for this reason.
    Failed(String),
    /// The target asked to be skipped, for this reason.
    Skipped(String),
    /// The harness is shutting down.
    Interrupted,
}

/// Deliveries that would not end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hang {
    /// How we know.
    pub cause: HangCause,
    /// Where each unfinished worker was.
    pub stuck: Vec<Stuck>,
}

impl Stop {
    /// A hang, before anyone has looked where the workers are.
    pub fn hang(cause: HangCause) -> Self {
        Self::Hang(Hang { cause, stuck: Vec::new() })
    }
}

/// How a hang was detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HangCause {
    /// Every thread waits, and nothing is left that could wake one.
    Deadlock,
    /// The real-time limit ran out.
    TimeLimit,
    /// The limit on calls ran out.
    CallLimit,
}

/// Where a worker was when its scenario hung.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    /// Which worker.
    pub actor: Actor,
    /// The call that it is inside, or else its latest, as an index into the operations.
    pub call: Option<usize>,
    /// Whether it is inside that call.
    pub is_inside: bool,
}

/// Something that keeps a run from vouching for its target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Obstacle {
    /// A site returns an error type that no fault can build.
    UnbuildableError {
        /// The site's name.
        site: String,
        /// The error type.
        error_type: String,
        /// Whether the site is a write. A read only narrows the search.
        is_write: bool,
    },
    /// The identity or key of the site with this name could not be recorded.
    OpaqueIdentity(String),
    /// The site at this place was called, but is not in the registry, so it could not be recorded.
    Unregistered(String),
    /// This worker's `boot` failed after a crash, with this text, although no fault was in its way.
    CannotRestart(Actor, String),
    /// `settle` or `teardown` failed, with this text.
    HookFailed(String),
}

/// Something that narrows a search without voiding its verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caveat {
    /// The read with this name is eventually consistent, and may never get to be stale.
    EventuallyConsistent(String),
    /// The batch with this name declares `rejected`, and has or has not rejected an entry.
    MayReject(String, bool),
    /// The `choose` with this name was called before anything is faulted.
    ChoiceInSetup(String),
    /// This thread of a worker was still at work when the scenario ended.
    UnseenWork(String),
    /// The scenario went on without waiting any longer for this, which it could not see the end of.
    Guess(String),
    /// This thread outlived its worker's crash, as a pool in a static does.
    Survivor(String),
    /// The second worker's `boot` failed with this text, although no fault was in its way.
    NoSecondWorker(String),
    /// The body of the write with this name has more file operations than get a crash.
    ManyFileOperations(String),
    /// The site with this name was called again and again to no effect, and not every such call got faults.
    Polling(String),
    /// This peer was spoken to outside all sites.
    Traffic(String),
    /// Something about real processes or their wires, as a whole sentence.
    Wire(String),
    /// A request with this route reached a site, in a server of the world's.
    Served(String),
    /// A scenario went wrong only while the wall clock ran ahead of another process's.
    ClocksParted,
    /// Runs on another date went wrong whatever the time of day, or did not end.
    NoOtherDate,
    /// A run in which background work had more time did not end.
    NoOvertime,
    /// The write with this name may repeat, and comes only after the time for background work is up.
    LateWrite(String),
    /// Background work waited too long for a reply from another process.
    UnseenReply,
    /// The write with this path calls another, and so is not counted.
    Wrapper(String),
}

/// What one invariant said about one run.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    /// The function's or contract's name.
    pub name: String,
    /// Each clause, and whether the run exercised it. A plain function has one, with an empty name.
    pub clauses: Vec<(String, bool)>,
    /// Each violation: its clause, its message, and the calls that show it.
    pub violations: Vec<(String, String, Vec<usize>)>,
    /// Why the run could not be judged, if it could not.
    pub invalid: Option<String>,
}

/// What has just been added to a recording, or has changed in it.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// The operation with this index.
    Operation(usize),
    /// The delivery with this index.
    Delivery(usize),
}

/// Hears of every change as it happens.
pub type Journal = Box<dyn FnMut(&Recording, Change) + Send>;
