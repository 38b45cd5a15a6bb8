//! What a back end is asked to run, and what it hands back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Actor, Caveat, Ending, Offer, Recording, Scenario};

/// A scenario that makes this many calls is taken to be in an endless loop.
pub const MAX_CALLS: usize = 100_000;
/// Only this many of a body's file operations get a crash before them.
pub const MAX_CRASHES_IN_A_BODY: usize = 32;

/// A wall clock that is off by this much shows another day, hour, minute and second.
pub const ANOTHER_DAY: Duration = Duration::from_secs(25 * 3600 + 61);

/// In an end state, a table's name is followed by this where its rows stand.
pub const ROWS: &str = ".*";
/// The group of an end state whose tables are compared only where both runs still have them.
pub const EXPIRING: &str = "(expiring)";

/// How the hook `name` has gone wrong.
pub fn describe_ending(name: &str, ending: &Ending) -> String {
    match ending {
        Ending::Failed(error) => format!("`{name}` failed: {error}"),
        Ending::Panicked(message) => format!("`{name}` panicked: {message}"),
        _ => format!("`{name}` was interrupted"),
    }
}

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

/// A static that can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Static {
    /// Its path.
    pub name: String,
    /// Where it is in the harness binary, and how many bytes it has.
    pub offset: isize,
    pub size: usize,
}

/// The respects in which another [`Variant`](super::Variant) could have changed a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reliance {
    /// The passing of time can have made a difference to it.
    pub on_time: bool,
    /// A message came again after a wait.
    pub on_redelivery: bool,
    /// If it read the date: a time between its fault and the retry.
    pub on_date: Option<Duration>,
    /// Background work still had a timer set when its time was up.
    pub on_cutoff: bool,
    /// It has a server that `prepare` has left, whose clock only one scenario at a time can move.
    pub on_prepared_server: bool,
    /// It ended without the whole wait for processes that might have done more.
    pub on_haste: bool,
    /// Two workers had messages that one process could have had at once.
    pub on_two_processes: bool,
    /// A crash unwound one of its threads.
    pub on_unwinding: bool,
    /// A crash ran `Drop`s.
    pub on_drop: bool,
    /// A crash that ran no `Drop` may have left a transaction open, which a real kill would have ended.
    pub on_open_transaction: bool,
    /// A connection that a crash had closed was used again.
    pub on_severed: bool,
    /// The statics that changed outside all sites, if more than one incarnation shared them.
    pub on_statics: Vec<String>,
    /// The same for those that may as well be fakes or settings: `setup` filled them, or sites changed them too.
    pub on_doubtful_statics: Vec<String>,
}

/// Something that was sent over a connection.
pub struct Sent {
    /// Tells its connection from the others.
    pub connection: u64,
    pub statements: Vec<Statement>,
    pub to: Destination,
    /// The HTTP request that it begins, if it begins one.
    pub request: Option<SentRequest>,
    /// Whether the connection carries plain HTTP.
    pub is_http: bool,
    /// Whether the receiver keeps the real time, and whether it is asked to go by that.
    pub keeps_real_time: bool,
    pub goes_by_clock: bool,
}

/// An HTTP request, as its first bytes show it.
#[derive(Clone, Debug)]
pub struct SentRequest {
    /// Its method and its route, if it may change something.
    pub route: Option<String>,
    /// Equal for two attempts at one request.
    pub fingerprint: u128,
    /// What is equal for two attempts of which only one takes effect: their key, or the address of a PUT.
    pub sameness: Option<u128>,
    /// Whether a part of it has gone out already.
    pub has_begun: bool,
}

/// What a fault does to an HTTP request on its socket.
#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    /// Whether the request reaches its server.
    pub arrives: bool,
    /// The status that the client gets. With none, the connection is reset.
    pub status: Option<u16>,
}

/// Something that is said to a store, and is no handshake, ping or read.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Begin,
    /// With its verb.
    Change(String),
    Commit,
    Rollback,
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
    /// The store with this name was changed outside all sites, by a statement with this verb.
    UnseenChange(String, String),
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
    /// What the verdict must account for.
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

impl Run {
    /// A run of which nothing is known but its calls and its end.
    pub fn of(recording: Recording, stop: Option<Stop>) -> Self {
        let (invariants, obstacles, caveats, unfired, offers, sightings, reliance, sealed) = Default::default();
        Self { recording, stop, invariants, obstacles, caveats, unfired, offers, sightings, reliance, sealed }
    }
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
    /// A write returns an error type that no fault can build.
    UnbuildableError {
        /// The site's name.
        site: String,
        /// The error type.
        error_type: String,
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

/// What one invariant said about one run.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    /// The function's or contract's name.
    pub name: String,
    /// Each clause, and whether the run exercised it. A plain function has one, with an empty name.
    pub clauses: Vec<(String, bool)>,
    /// Each violation: its clause, its message, and the calls that show it.
    pub violations: Vec<(String, String, Vec<usize>)>,
    /// If the run had no fault: the scenarios that a contract offers the search.
    pub edges: Vec<Scenario>,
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
