//! One arrival of a message, and the worker that got it.

use std::fmt;

use super::{Calls, Moment, Trace};
use crate::model::{self, Actor, Ending, FaultKind};

/// One life of a worker, from its boot to its crash or shutdown. Calls of equal workers share their memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Worker {
    actor: Actor,
    restarts: usize,
}

impl Worker {
    /// The life that `actor` was in at this delivery.
    pub(super) fn at(trace: &Trace, actor: Actor, delivery: Option<usize>) -> Self {
        let earlier = trace.deliveries().take(delivery.unwrap_or(0));
        let was_last = |it: &Delivery<'_>| it.crashed() || it.suffered(FaultKind::Shutdown);
        Self { actor, restarts: earlier.filter(|earlier| earlier.record().actor == actor).filter(was_last).count() }
    }
}

/// One arrival of a message at a worker.
#[derive(Clone, Copy)]
pub struct Delivery<'t> {
    trace: &'t Trace,
    index: usize,
}

impl<'t> Delivery<'t> {
    pub(super) fn new(trace: &'t Trace, index: usize) -> Self {
        Self { trace, index }
    }

    fn record(self) -> &'t model::Delivery {
        &self.trace.recording.deliveries[self.index]
    }

    /// Which message it brought, from 1.
    #[must_use]
    pub fn message(self) -> u32 {
        self.record().message
    }

    /// Which arrival of that message at this worker it is, from 1.
    #[must_use]
    pub fn attempt(self) -> u32 {
        self.record().attempt
    }

    /// The worker that got it.
    #[must_use]
    pub fn worker(self) -> Worker {
        Worker::at(self.trace, self.record().actor, Some(self.index))
    }

    /// The calls and events of that worker, from this arrival until its next one.
    #[must_use]
    pub fn calls(self) -> Calls<'t> {
        self.trace.all().during(self)
    }

    /// When it arrived.
    #[must_use]
    pub fn began(self) -> Moment {
        Moment::new(self.record().began)
    }

    /// When the target returned or was stopped. If neither happened, the end of the run.
    #[must_use]
    pub fn ended(self) -> Moment {
        self.record().ended.as_ref().map_or_else(|| self.trace.end(), |(moment, _)| Moment::new(*moment))
    }

    /// Whether the target acknowledged the message.
    #[must_use]
    pub fn acknowledged(self) -> bool {
        self.record().ending() == Some(&Ending::Acknowledged)
    }

    /// The error that the target returned.
    #[must_use]
    pub fn error(self) -> Option<&'t str> {
        if let Ending::Failed(error) = self.record().ending()? { Some(error) } else { None }
    }

    /// The message that the target panicked with.
    #[must_use]
    pub fn panic(self) -> Option<&'t str> {
        if let Ending::Panicked(message) = self.record().ending()? { Some(message) } else { None }
    }

    /// Whether a crash or a cancellation cut it short, or cut short the work that it left running.
    /// The code then had no chance to finish what it had started.
    #[must_use]
    pub fn interrupted(self) -> bool {
        self.record().ending() == Some(&Ending::Cancelled) || self.crashed()
    }

    // A crash in spawned work leaves an acknowledgement standing, so only the call shows it.
    fn crashed(self) -> bool {
        self.record().ending() == Some(&Ending::Crashed) || self.suffered(FaultKind::Crash)
    }

    fn suffered(self, kind: FaultKind) -> bool {
        self.trace.recording.operations.iter().any(|call| call.delivery == Some(self.index) && call.suffered(kind))
    }
}

impl PartialEq for Delivery<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Delivery<'_> {}

impl fmt::Display for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "delivery {} of message {}", self.attempt(), self.message())
    }
}

impl fmt::Debug for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
