//! One call or event.

use std::fmt;
use std::time::Duration;

use super::{Calls, Delivery, Moment, Trace, UnknownName, Worker};
use crate::model::{Body, ErrorClass, FaultKind, Operation, SiteKind, Usage, Value, Verdict};

/// One call of a read, write, task or gate, or one event.
///
/// It displays as scenarios name it, with its identity: `refund#2("payment-123")`.
#[derive(Clone, Copy)]
pub struct Call<'t> {
    trace: &'t Trace,
    index: usize,
}

impl<'t> Call<'t> {
    pub(super) fn new(trace: &'t Trace, index: usize) -> Self {
        Self { trace, index }
    }

    /// Its place among the recording's operations.
    pub(crate) fn index(self) -> usize {
        self.index
    }

    /// Which call of its site it is, from 1.
    pub(crate) fn occurrence(self) -> u32 {
        self.operation().occurrence
    }

    fn operation(self) -> &'t Operation {
        &self.trace.recording.operations[self.index]
    }

    /// The name of the site or channel.
    #[must_use]
    pub fn name(self) -> &'t str {
        &self.operation().site.name
    }

    /// Whether it is a `#[read]`.
    #[must_use]
    pub fn is_read(self) -> bool {
        self.operation().site.kind == SiteKind::Read
    }

    /// Whether it is a `#[write]`.
    #[must_use]
    pub fn is_write(self) -> bool {
        self.operation().site.kind == SiteKind::Write
    }

    /// Whether it is a read or a write: a step against the outside world.
    pub(crate) fn is_step(self) -> bool {
        self.operation().site.kind.touches_world()
    }

    /// Whether it is a `#[gate]`.
    #[must_use]
    pub fn is_gate(self) -> bool {
        self.operation().site.kind == SiteKind::Gate
    }

    /// Whether it is an `event!`.
    #[must_use]
    pub fn is_event(self) -> bool {
        self.operation().site.kind == SiteKind::Event
    }

    /// Whether it is a call to a model: its site declares `usage`, or its wire knows it for one.
    #[must_use]
    pub fn is_model(self) -> bool {
        self.operation().site.is_model
    }

    pub(crate) fn may_repeat(self) -> bool {
        self.operation().site.may_repeat
    }

    pub(crate) fn is_incidental(self) -> bool {
        self.operation().site.is_incidental()
    }

    /// A write's identity, a task's id or a gate's subject. Null if it declares none.
    #[must_use]
    pub fn identity(self) -> &'t Value {
        or_null(&self.operation().identity)
    }

    /// A write's idempotency key. Null if it has none.
    #[must_use]
    pub fn key(self) -> &'t Value {
        or_null(&self.operation().key)
    }

    /// The argument with this name.
    ///
    /// # Panics
    /// If the site has no such argument, or skips it.
    #[must_use]
    #[track_caller]
    pub fn arg(self, name: &str) -> &'t Value {
        let found = self.args().find(|(known, _)| *known == name).map(|(_, value)| value);
        self.trace.expect(found.ok_or_else(|| UnknownName::argument(name, self.operation())))
    }

    /// The arguments that are not skipped, in the order of the signature.
    pub fn args(self) -> impl Iterator<Item = (&'t str, &'t Value)> {
        self.operation().args.iter().map(|(name, value)| (&**name, value))
    }

    /// An event's value, or what the body returned, without its `Ok`. Null if it returned an error
    /// or nothing. After a lost acknowledgement there is a value that the caller never saw.
    #[must_use]
    pub fn value(self) -> &'t Value {
        or_null(&self.operation().result)
    }

    /// What was handed to it: an event's value, or a call's identity and arguments.
    pub fn inputs(self) -> impl Iterator<Item = &'t Value> {
        let operation = self.operation();
        let first = if self.is_event() { &operation.result } else { &operation.identity };
        first.iter().chain(self.args().map(|(_, value)| value))
    }

    /// Whether one of its [inputs](Self::inputs) [contains](Value::contains) `part`.
    #[must_use]
    pub fn carries(self, part: &Value) -> bool {
        self.inputs().any(|input| input.contains(part))
    }

    /// The text of the error that the caller got, real or injected.
    #[must_use]
    pub fn error(self) -> Option<&'t str> {
        self.operation().error.as_deref().filter(|_| !self.unanswered())
    }

    /// The class of the failure that the caller got: that of an injected fault, or what `class = ..` says.
    /// An error with neither has the class of the last call that its own body made.
    #[must_use]
    pub fn class(self) -> Option<ErrorClass> {
        let is_own = |call: Call| !call.is_event() && call.operation().parent == Some(self.index);
        let passed_on = || self.error().and_then(|_| self.inner().filter(is_own).last()?.class());
        self.operation().class.filter(|_| !self.unanswered()).or_else(passed_on)
    }

    /// A gate's verdict, if it came to one.
    #[must_use]
    pub fn verdict(self) -> Option<&'t Verdict> {
        self.operation().verdict.as_deref()
    }

    /// What a model call used, if its body returned.
    #[must_use]
    pub fn usage(self) -> Option<Usage> {
        self.operation().usage.as_deref().copied()
    }

    /// Whether the caller got an answer that is no failure. An event always succeeds.
    #[must_use]
    pub fn succeeded(self) -> bool {
        !self.unanswered() && !self.failed()
    }

    /// Whether the caller got an error, or an answer that has a [class](Self::class).
    #[must_use]
    pub fn failed(self) -> bool {
        self.error().is_some() || self.class().is_some()
    }

    /// Whether the caller got nothing: it stopped waiting, the body panicked, or the worker died.
    #[must_use]
    pub fn unanswered(self) -> bool {
        self.operation().answered.is_none() && !self.is_instant()
    }

    /// Whether its body started, or its request was out when the caller gave up.
    #[must_use]
    pub fn ran(self) -> bool {
        self.operation().body != Body::NotRun || self.is_instant()
    }

    /// Whether it is a write whose body ran, whose `applied` agrees, and whose key was new.
    /// What the caller was told does not matter. A write that only wraps another has no effect of its own.
    #[must_use]
    pub fn took_effect(self) -> bool {
        self.trace.took_effect(self.index)
    }

    /// When the caller made it.
    #[must_use]
    pub fn began(self) -> Moment {
        Moment::new(self.operation().arrived)
    }

    /// When its body stopped, which is when a write takes effect. If it never ran, when it ended.
    /// A `late_write` lands at the end of the run.
    #[must_use]
    pub fn landed(self) -> Moment {
        if self.operation().suffered(FaultKind::LateWrite) {
            return self.trace.end();
        }
        self.operation().landed.map_or_else(|| self.ended(), Moment::new)
    }

    /// When the caller got its answer or stopped waiting. If it never did, the end of the run.
    #[must_use]
    pub fn ended(self) -> Moment {
        let operation = self.operation();
        match operation.answered.or(operation.dropped).or(operation.landed) {
            _ if self.is_instant() => self.began(),
            Some(moment) => Moment::new(moment),
            None => self.trace.end(),
        }
    }

    /// How long the caller waited.
    #[must_use]
    pub fn duration(self) -> Duration {
        self.ended() - self.began()
    }

    /// The latest delivery to the worker that made it. `settle` and the first `boot` may have none.
    #[must_use]
    pub fn delivery(self) -> Option<Delivery<'t>> {
        self.operation().delivery.map(|index| Delivery::new(self.trace, index))
    }

    /// The worker that made it.
    #[must_use]
    pub fn worker(self) -> Worker {
        Worker::at(self.trace, self.operation().actor, self.operation().delivery)
    }

    /// Whether `outer`'s body made it, directly or through other calls. Only for a write does this
    /// reach into the tasks and threads that the body spawns.
    #[must_use]
    pub fn is_inside(self, outer: Call<'_>) -> bool {
        let parent = |index: &usize| self.trace.recording.operations[*index].parent;
        std::iter::successors(self.operation().parent, parent).any(|index| index == outer.index)
    }

    /// The calls and events that are [inside](Self::is_inside) it.
    #[must_use]
    pub fn inner(self) -> Calls<'t> {
        let later = (self.index + 1..self.trace.recording.operations.len()).map(|index| Self::new(self.trace, index));
        later.filter(|call| call.operation().site.kind != SiteKind::Choice && call.is_inside(self)).collect()
    }

    fn is_instant(self) -> bool {
        matches!(self.operation().site.kind, SiteKind::Event | SiteKind::Choice)
    }
}

fn or_null(value: &Option<Value>) -> &Value {
    value.as_ref().unwrap_or(&crate::model::NULL)
}

impl PartialEq for Call<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Call<'_> {}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.name(), self.operation().occurrence)?;
        self.operation().identity.iter().try_for_each(|identity| write!(f, "({identity})"))
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
