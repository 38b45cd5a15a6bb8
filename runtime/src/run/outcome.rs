//! What a run hands back.

use serde::{Deserialize, Serialize};

use crate::contracts::Judgement;
use crate::model::{Actor, Recording};
use crate::scenario::Offer;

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
    /// `settle` or `teardown` failed, with this text.
    HookFailed(String),
}

/// Something that narrows a search without voiding its verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caveat {
    /// The read with this name is eventually consistent, and may never get to be stale.
    EventuallyConsistent(String),
    /// The clock moved past a worker's time limit that is on the real clock.
    RealTimeout,
    /// The `choose` with this name was called before anything is faulted.
    ChoiceInSetup(String),
    /// A background thread was still running, or in a long real sleep.
    UnseenWork,
    /// Background work waited too long for a reply from another process.
    UnseenReply,
    /// The write with this path calls another, and so is not counted.
    Wrapper(String),
}

/// What one invariant said about one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checked {
    /// The function's or contract's name.
    pub name: String,
    /// What it said. A plain function has one clause, with an empty name.
    pub judgement: Judgement,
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
