//! What happened in one run, as plain data.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{ErrorClass, FaultKind, Site, Usage, Value, Verdict};

/// A point in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct Moment {
    /// Orders everything in the run. No two moments share a tick.
    pub tick: u32,
    /// The scenario's clock.
    pub elapsed: Duration,
}

named_enum! {
    /// Who made a call.
    pub enum Actor {
        /// The worker that gets every message.
        A = "A",
        /// The worker that a concurrent delivery boots.
        B = "B",
        /// The target's `settle` function.
        Settle = "settle",
    }
}

named_enum! {
    /// How far a call's body got.
    pub enum Body {
        /// It never started.
        NotRun = "not_run",
        /// It was cut short, and nobody knows whether it took effect.
        Interrupted = "interrupted",
        /// Its caller dropped it while it ran, so the request was out and is taken to have landed.
        Abandoned = "abandoned",
        /// It returned, and took no effect: an `Err`, or `applied` said no.
        Declined = "declined",
        /// It returned, and `applied` agrees.
        Applied = "applied",
    }
}

/// A fault that fired at a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct Injected {
    /// Which fault.
    pub kind: FaultKind,
    /// Whether it came after the body. Only for kinds that have sides.
    pub after: bool,
    /// Whether it came inside the body: a crash between two file operations, or a fault on the socket of a request.
    #[cfg_attr(feature = "harness", serde(default, skip_serializing_if = "std::ops::Not::not"))]
    pub during: bool,
}

impl Injected {
    /// A fault that came before the body, or that has no sides.
    pub fn new(kind: FaultKind) -> Self {
        Self { kind, after: false, during: false }
    }
}

/// The entries of a write that makes several effects at once.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct Batch {
    /// The identity of each.
    pub identities: Vec<Value>,
    /// Those of them that the callee says took no effect.
    pub rejected: Vec<Value>,
}

/// One call of a site.
#[derive(Clone, Debug)]
pub struct Operation {
    /// What was called.
    pub site: Arc<Site>,
    /// Which call of a site with this name it is, from 1, in order of arrival.
    pub occurrence: u32,
    /// Who called.
    pub actor: Actor,
    /// The actor's latest delivery, as an index into [`Recording::deliveries`].
    pub delivery: Option<usize>,
    /// The call whose body made this one, as an index into [`Recording::operations`].
    pub parent: Option<usize>,
    /// The arguments that are not skipped, in the order of the signature.
    pub args: Vec<(Cow<'static, str>, Value)>,
    /// A write's identity, a task's id or a gate's subject.
    pub identity: Option<Value>,
    /// A write's idempotency key.
    pub key: Option<Value>,
    /// What a write's `payload` says.
    pub payload: Option<Box<Value>>,
    /// A batch's entries. It has no `identity` then.
    pub batch: Option<Box<Batch>>,
    /// Whether the result is `None`, which is recorded as `()` is.
    pub is_none: bool,
    /// What the call gave, unless it is an error or skipped. An event's value, or a choice's label.
    /// After a lost acknowledgement this is the body's own result, which the caller never saw.
    pub result: Option<Value>,
    /// The error that the caller got, real or injected.
    pub error: Option<String>,
    /// The class of the failure. An injected fault always has one, even if it is built as an `Ok`.
    pub class: Option<ErrorClass>,
    /// How far the body got.
    pub body: Body,
    /// The faults that fired here.
    pub faults: Vec<Injected>,
    /// When the caller made the call, before any stall or wait for the other worker.
    pub arrived: Moment,
    /// When the call took its turn. `elapsed` is from when the caller made it, before any stall.
    pub began: Moment,
    /// When the body stopped, which is when a write takes effect.
    pub landed: Option<Moment>,
    /// When the caller got its answer. None if it never did.
    pub answered: Option<Moment>,
    /// When the caller stopped waiting without an answer: its future was dropped, or it unwound.
    pub dropped: Option<Moment>,
    /// A gate's verdict.
    pub verdict: Option<Box<Verdict>>,
    /// A model call's usage.
    pub usage: Option<Box<Usage>>,
}

impl Operation {
    /// A call that has just arrived.
    pub fn new(site: Arc<Site>, actor: Actor) -> Self {
        Self {
            site,
            occurrence: 1,
            actor,
            delivery: None,
            parent: None,
            args: Vec::new(),
            identity: None,
            key: None,
            payload: None,
            batch: None,
            is_none: false,
            result: None,
            error: None,
            class: None,
            body: Body::NotRun,
            faults: Vec::new(),
            arrived: Moment::default(),
            began: Moment::default(),
            landed: None,
            answered: None,
            dropped: None,
            verdict: None,
            usage: None,
        }
    }

    /// The identity of the entry at this position. A write that is no batch has one entry.
    pub fn identity_at(&self, entry: usize) -> Option<&Value> {
        self.batch
            .as_ref()
            .map_or(self.identity.as_ref(), |batch| batch.identities.get(entry).filter(|it| !it.is_null()))
    }

    /// The identities of all its entries.
    pub fn identities(&self) -> &[Value] {
        self.batch.as_ref().map_or(self.identity.as_slice(), |batch| &batch.identities)
    }

    /// The positions of the entries that the callee did not reject.
    pub fn accepted_entries(&self) -> impl Iterator<Item = usize> {
        let mut rejected: Vec<u128> =
            self.batch.iter().flat_map(|batch| &batch.rejected).map(Value::fingerprint).collect();
        (0..self.batch.as_ref().map_or(1, |batch| batch.identities.len())).filter(move |entry| {
            let identity = self.identity_at(*entry).filter(|_| !rejected.is_empty()).map(Value::fingerprint);
            rejected.iter().position(|it| Some(*it) == identity).map(|found| rejected.swap_remove(found)).is_none()
        })
    }

    /// Whether a fault of this kind fired here.
    pub fn suffered(&self, kind: FaultKind) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind)
    }
}

/// How a delivery ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "harness",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case", tag = "how", content = "message")
)]
pub enum Ending {
    /// The target returned `Ok`, or something that is no `Result`.
    Acknowledged,
    /// The target, or its `boot`, returned this error.
    Failed(String),
    /// The target, or its `boot`, panicked with this message.
    Panicked(String),
    /// A `crash` fault killed the worker.
    Crashed,
    /// A `cancellation` fault dropped the future.
    Cancelled,
}

impl Ending {
    /// The text of its error or panic, if it has one.
    pub fn text(&self) -> Option<&str> {
        if let Self::Failed(text) | Self::Panicked(text) = self { Some(text) } else { None }
    }
}

/// One arrival of a message at a worker.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct Delivery {
    /// Which message, from 1.
    pub message: u32,
    /// Which arrival of that message at this worker, from 1.
    pub attempt: u32,
    /// The worker.
    pub actor: Actor,
    /// The message faults that brought it about.
    pub faults: Vec<FaultKind>,
    /// When it arrived.
    pub began: Moment,
    /// When and how it ended. None if it hung, or the process died.
    pub ended: Option<(Moment, Ending)>,
}

impl Delivery {
    /// How it ended, if it did.
    pub fn ending(&self) -> Option<&Ending> {
        self.ended.as_ref().map(|(_, ending)| ending)
    }
}

/// Everything that happened in one run.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The target's path.
    pub target: String,
    /// The scenario, as text.
    pub scenario: String,
    /// What decided the random numbers.
    pub seed: u64,
    /// What the scenario's clock read at the start.
    pub started_at: SystemTime,
    /// How far the scenario's clock had run at the end.
    pub elapsed: Duration,
    /// How many messages the target has.
    pub messages: u32,
    /// Deliveries, in the order in which they began.
    pub deliveries: Vec<Delivery>,
    /// Calls of every kind, in the order in which they began.
    pub operations: Vec<Operation>,
    /// What the target's `state` said at the end.
    pub state: Option<Value>,
    /// Every site in the harness binary, reached or not. It is not saved with a trace.
    pub registered: Arc<[Arc<Site>]>,
}

impl Recording {
    /// The recording of a run in which nothing has happened yet.
    pub fn blank(target: &str, scenario: String, started_at: SystemTime, registered: Arc<[Arc<Site>]>) -> Self {
        let (target, deliveries, operations) = (target.to_owned(), Vec::new(), Vec::new());
        Self {
            target,
            scenario,
            seed: 0,
            started_at,
            elapsed: Duration::ZERO,
            messages: 0,
            deliveries,
            operations,
            state: None,
            registered,
        }
    }

    /// The message, from 1, that was being handled when `operation` was called.
    pub fn message_of(&self, operation: &Operation) -> Option<u32> {
        Some(self.deliveries.get(operation.delivery?)?.message)
    }

    /// Whether its two workers are one process, and so share their memory.
    pub fn is_one_process(&self) -> bool {
        self.scenario.contains(",one_process")
    }

    /// Whether any delivery acknowledged `message`.
    pub fn is_acknowledged(&self, message: u32) -> bool {
        self.deliveries
            .iter()
            .any(|delivery| delivery.message == message && delivery.ending() == Some(&Ending::Acknowledged))
    }

    /// How the latest delivery of `message` ended, if it did.
    pub fn last_ending(&self, message: u32) -> Option<&Ending> {
        self.deliveries.iter().rfind(|delivery| delivery.message == message)?.ending()
    }

    /// The messages that no delivery acknowledged.
    pub fn unacknowledged(&self) -> impl Iterator<Item = u32> {
        (1..=self.messages).filter(|message| !self.is_acknowledged(*message))
    }
}
