//! One call of a site, from its arrival to its answer: its turn and its record.

use std::borrow::Cow;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use retrial::__engine::backend::{Entry, Returned};

use super::requests::FirstRequest;
use super::script::Pick;
use super::turns::{Strand, Waiter};
use super::{Incarnation, Phase, Simulation};
use crate::model::{
    Actor, Batch, Body, Change, Fault, FaultKind, FaultSet, Gap, HangCause, Injected, MAX_CALLS, Moment, Operation,
    Sign, Site, SiteKind, Stop, Value,
};

/// Identifies a call. They are numbered in order of arrival.
pub(crate) type CallId = usize;

/// What is known about a call before its body runs.
pub(crate) struct Arrival {
    pub site: Arc<Site>,
    /// Who calls. None for the world, which acts for whoever holds the turn.
    pub incarnation: Option<Incarnation>,
    pub strand: Strand,
    pub nesting: Option<Nesting>,
    /// The faults that the back end can bring about here.
    pub possible: FaultSet,
    /// Those of them that the target does not want searched here.
    pub spared: FaultSet,
    /// Whether its body has run already, so that nothing can come before that.
    pub has_run: bool,
    pub args: Vec<(Cow<'static, str>, Value)>,
    pub identity: Option<Value>,
    pub key: Option<Value>,
    pub payload: Option<Value>,
    /// For a batch: the identity of each entry.
    pub identities: Option<Vec<Value>>,
    /// For an eventually consistent read: a fingerprint of what it asks.
    pub question: Option<u128>,
    /// For a `choose`: its options.
    pub labels: Vec<String>,
}

impl Arrival {
    /// A call with no arguments, to which nothing can happen.
    pub fn new(site: Arc<Site>, incarnation: Option<Incarnation>, strand: Strand) -> Self {
        let (nesting, possible, args, identity, key, payload, identities, question, labels) = Default::default();
        Self {
            site,
            incarnation,
            strand,
            nesting,
            possible,
            spared: FaultSet::NONE,
            has_run: false,
            args,
            identity,
            key,
            payload,
            identities,
            question,
            labels,
        }
    }
}

/// How a call comes from another call's body.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Nesting {
    /// The body makes it.
    Direct(CallId),
    /// A task or thread that the body started makes it. It is part of a write's body only if it ends first.
    HandedOver(CallId),
}

/// The caller's worker has crashed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Crashed;

/// What a call does next, once its current wait is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// Takes the turn, at first and again after a stall.
    AwaitTurn,
    /// Takes its occurrence number, and learns its fault.
    PickFault,
    /// Lets another worker or strand go first, if the scenario says so.
    OfferTurn,
    Begin,
    Body,
    PickFaultAfter,
    AwaitTurnAfter,
    Answer,
}

pub(super) struct OpenCall {
    pub id: CallId,
    pub actor: Actor,
    pub incarnation: Option<Incarnation>,
    /// Its arguments, identity and key move to the recording when it begins.
    pub arrival: Arrival,
    pub arrived: Moment,
    /// Its index in the recording, once it is there.
    pub index: Option<usize>,
    /// 0 until it has had its first turn.
    pub occurrence: u32,
    pub progress: Progress,
    pub pick: Option<Pick>,
    /// The faults that fired before it was recorded.
    pub faults: Vec<Injected>,
    /// How many file operations its body has made. None once they are known to be a database's.
    pub file_operations: Option<usize>,
    /// Whether a `COMMIT` of its body has been answered with a rollback.
    pub is_rolled_back: bool,
    /// Whether its body has sent an HTTP request that may change something.
    pub has_sent_request: bool,
    /// What has become of its body's first HTTP request.
    pub first_request: FirstRequest,
}

impl OpenCall {
    pub fn waiter(&self) -> Waiter {
        let (strand, touches_world) = (self.arrival.strand, self.arrival.site.kind.touches_world());
        Waiter { call: self.id, actor: self.actor, strand, touches_world, has_yielded: false }
    }
}

impl Simulation {
    /// The event that a call arrives. None if it is not recorded, and simply runs.
    pub fn arrive(&mut self, arrival: Arrival) -> Option<CallId> {
        let site = &arrival.site;
        if site.kind == SiteKind::Choice && self.phase == Phase::Setup {
            self.qualify(Gap::ChoiceInSetup(site.name.clone()));
        }
        let incarnation = arrival.incarnation;
        if incarnation.is_none() && matches!(self.phase, Phase::Setup | Phase::Over) {
            return None;
        }
        if arrival.key.is_some() {
            self.longest_key_ttl = self.longest_key_ttl.max(site.key_ttl);
            let deadline = site.key_ttl.map(|ttl| (self.now() + ttl).saturating_sub(Duration::from_secs(1)));
            self.polling.key_deadlines.extend(deadline);
        }
        self.arrivals += 1;
        let call = OpenCall {
            id: self.arrivals,
            actor: incarnation.map_or(self.client(), |incarnation| self.queue.lives[incarnation].actor),
            incarnation,
            arrival,
            arrived: Moment { tick: 0, elapsed: self.now() },
            index: None,
            occurrence: 0,
            progress: Progress::AwaitTurn,
            pick: None,
            faults: Vec::new(),
            file_operations: Some(0),
            is_rolled_back: false,
            has_sent_request: false,
            first_request: FirstRequest::Unsent,
        };
        self.calls.insert(call.id, Box::new(call));
        Some(self.arrivals)
    }

    /// Takes a call up to its body. If it is pending, a [`Command::Resume`](super::Command) says when to ask again.
    ///
    /// `is_at_rest` says that all other code waits, so that the call need not wait for the next rest.
    pub fn enter(&mut self, id: CallId, is_at_rest: bool) -> Poll<Result<Entry, Crashed>> {
        self.with_call(id, |simulation, call| {
            loop {
                ready!(simulation.poll_wait(call))?;
                match call.progress {
                    Progress::AwaitTurn => simulation.await_turn(call, is_at_rest, Progress::PickFault),
                    Progress::PickFault => simulation.pick_fault(call),
                    Progress::OfferTurn => simulation.offer_turn(call),
                    Progress::Begin => simulation.begin(call),
                    _ => return Poll::Ready(Ok(simulation.entry(call))),
                }
            }
        })
    }

    /// The position of the answer that the scenario picked for a `choose`.
    pub fn answer(&self, id: CallId) -> usize {
        self.calls[&id].pick.map_or(0, |pick| pick.answer)
    }

    /// The event that a body has returned. With a fault, the caller is to get that instead.
    pub fn returned(&mut self, id: CallId, returned: Returned) -> Option<Fault> {
        self.with_call(id, |simulation, call| {
            let index = call.index.filter(|_| simulation.phase != Phase::Over)?;
            call.progress = Progress::PickFaultAfter;
            if simulation.recording.operations[index]
                .faults
                .iter()
                .any(|fault| fault.during && fault.kind == FaultKind::Crash)
            {
                simulation.land(index, Body::Interrupted);
                return None;
            }
            let applied = call.first_request.effect().unwrap_or(returned.applied && !call.is_rolled_back);
            simulation.land(index, if applied { Body::Applied } else { Body::Declined });
            simulation.release_unfinished(index);
            if let (Some(question), Some(answer)) = (call.arrival.question, returned.answer) {
                let earlier = simulation.answers.entry((call.arrival.site.clone(), question)).or_default();
                if earlier.iter().all(|(_, fingerprint)| *fingerprint != answer.1) {
                    earlier.push(answer);
                }
            }
            let operation = &mut simulation.recording.operations[index];
            (operation.result, operation.error, operation.class) = (returned.result, returned.error, returned.class);
            (operation.verdict, operation.usage) = (returned.verdict.map(Box::new), returned.usage.map(Box::new));
            operation.is_none = returned.is_none;
            if let Some((batch, rejected)) = operation.batch.as_mut().zip(returned.rejected) {
                let name = call.arrival.site.name.clone();
                let caveat =
                    if rejected.is_empty() { Gap::NeverRejected(name).into() } else { Sign::Rejected.of(name) };
                batch.rejected = rejected;
                simulation.qualify(caveat);
            }
            simulation.error(call, true)
        })
    }

    /// The event that the caller gets this in place of the body's result.
    pub fn replaced(&mut self, id: CallId, returned: Returned) {
        let Some(operation) = self.calls[&id].index.and_then(|index| self.recording.operations.get_mut(index)) else {
            return;
        };
        if operation.body == Body::NotRun {
            (operation.result, operation.is_none) = (returned.result, returned.is_none);
        } else if returned.error.is_none() {
            // The body's own result stays in `result`, so a fault that is built as an `Ok` shows here.
            operation.error = returned.result.map(|built| built.to_string());
        }
        operation.error = returned.error.or(operation.error.take());
        operation.class = returned.class.or(operation.class);
    }

    /// Takes a call from its body to its answer, as [`Self::enter`] does to its body. After `Ok` it is closed.
    pub fn leave(&mut self, id: CallId) -> Poll<Result<(), Crashed>> {
        ready!(self.with_call(id, |simulation, call| {
            loop {
                ready!(simulation.poll_wait(call))?;
                match call.progress {
                    Progress::PickFaultAfter => simulation.pick_fault_after(call),
                    Progress::AwaitTurnAfter => simulation.await_turn(call, false, Progress::Answer),
                    _ => return Poll::Ready(Ok(())),
                }
            }
        }))?;
        if let Some((index, call)) = self.calls.remove(&id).and_then(|call| Some((call.index?, call))) {
            self.recording.operations[index].answered = Some(self.moment());
            self.note(Change::Operation(index));
            self.note_answer(index, call.arrival.strand);
        }
        Poll::Ready(Ok(()))
    }

    /// The event that a call is dropped, perhaps by a panic, before its caller has an answer.
    pub fn abandon(&mut self, id: CallId, is_panicking: bool) {
        self.turns.withdraw(id);
        let Some(mut call) = self.calls.remove(&id).filter(|_| self.phase != Phase::Over) else { return };
        if let (Progress::Body, Some(index)) = (call.progress, call.index) {
            let life = call.incarnation.map(|incarnation| &self.queue.lives[incarnation]);
            let is_forced = is_panicking || life.is_some_and(|life| life.is_dead || life.is_cancelled);
            let later = &self.recording.operations[index..];
            let is_in_nested_call = later.iter().any(|later| later.parent == call.index && later.answered.is_none());
            let body = match call.first_request.effect() {
                Some(false) => Body::Declined,
                None if is_forced || is_in_nested_call => Body::Interrupted,
                _ => Body::Abandoned,
            };
            self.land(index, body);
        } else if !call.faults.is_empty() {
            // Only a stall has happened to it so far.
            call.faults.retain(|fault| fault.kind == FaultKind::Latency);
            self.record(&mut call);
        }
        if let Some(index) = call.index {
            self.recording.operations[index].dropped = Some(self.moment());
        }
    }

    /// The calls whose bodies have started and not stopped.
    pub(super) fn open_bodies(&self) -> impl DoubleEndedIterator<Item = &OpenCall> {
        self.calls.values().map(Box::as_ref).filter(|call| call.progress == Progress::Body && self.phase != Phase::Over)
    }

    pub(super) fn with_call<T>(&mut self, id: CallId, step: impl FnOnce(&mut Self, &mut OpenCall) -> T) -> T {
        let mut call = self.calls.remove(&id).expect("a call is open until it has left or is abandoned");
        let outcome = step(self, &mut call);
        self.calls.insert(id, call);
        outcome
    }

    fn poll_wait(&mut self, call: &OpenCall) -> Poll<Result<(), Crashed>> {
        if call.incarnation.is_some_and(|incarnation| self.is_dead(incarnation)) {
            return Poll::Ready(Err(Crashed));
        }
        // Once the recording has ended, what is left of a worker waits here to be stopped.
        if self.phase == Phase::Over || self.turns.holds(call.id) { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn await_turn(&mut self, call: &mut OpenCall, is_at_rest: bool, then: Progress) {
        call.progress = then;
        // A note in the trace is no step against the world, so it has no turn to wait for.
        let is_note = call.arrival.possible.is_empty() && call.incarnation.is_some();
        let is_next = || is_at_rest && call.arrival.strand == Strand::Main && self.is_next(call.actor);
        if self.stop.is_some() || !(is_note || is_next()) {
            self.turns.line_up(call.waiter());
        }
    }

    /// Whether the next rest would let a new call of `actor`'s main strand go.
    fn is_next(&self, actor: Actor) -> bool {
        let holds_turn = actor == self.turns.holder() && !self.turns.is_main_in_line(actor);
        actor == Actor::Settle || (holds_turn && !(self.is_contended() && self.turns.is_suspended))
    }

    fn record(&mut self, call: &mut OpenCall) {
        let index = self.recording.operations.len();
        let is_own_write = |open: &&OpenCall| open.actor == call.actor && open.arrival.site.kind == SiteKind::Write;
        let body_of = |id| self.open_bodies().filter(is_own_write).find(|open| open.id == id)?.index;
        let parent = match call.arrival.nesting {
            Some(Nesting::Direct(parent)) => self.calls.get(&parent).and_then(|parent| parent.index),
            Some(Nesting::HandedOver(parent)) => body_of(parent).inspect(|_| self.handed_over.push(index)),
            None => None,
        };
        let operation = Operation {
            occurrence: call.occurrence,
            delivery: self.queue.worker(call.actor).delivery.filter(|_| call.actor != Actor::Settle),
            parent,
            args: std::mem::take(&mut call.arrival.args),
            identity: call.arrival.identity.take(),
            key: call.arrival.key.take(),
            payload: call.arrival.payload.take().map(Box::new),
            batch: call
                .arrival
                .identities
                .take()
                .map(|identities| Box::new(Batch { identities, rejected: Vec::new() })),
            faults: std::mem::take(&mut call.faults),
            arrived: call.arrived,
            began: Moment { tick: self.moment().tick, ..call.arrived },
            ..Operation::new(call.arrival.site.clone(), call.actor)
        };
        self.recording.operations.push(operation);
        self.note(Change::Operation(index));
        call.index = Some(index);
        if index + 1 >= MAX_CALLS {
            self.halt(Stop::hang(HangCause::CallLimit));
        }
    }

    fn begin(&mut self, call: &mut OpenCall) {
        self.record(call);
        if call.arrival.site.kind.touches_world() {
            self.turns.count_call(call.arrival.site.kind, call.arrival.strand);
            let (index, is_by_proxy) = (self.recording.operations.len() - 1, call.arrival.site.location.is_none());
            self.traffic.note_call(index, call.incarnation.is_some(), is_by_proxy);
        }
        call.progress = Progress::Answer;
        if let Some(pick) = call.pick {
            self.interrupt(call, pick.kind);
        }
    }

    fn entry(&mut self, call: &mut OpenCall) -> Entry {
        let stale = |pick: Pick| Some(self.earlier_answers(call)?.get(pick.answer)?.0.clone());
        if let Some(answer) = call.pick.filter(|pick| pick.kind == FaultKind::StaleRead).and_then(stale) {
            return Entry::Stale(answer);
        }
        if let Some(fault) = self.error(call, false) {
            return Entry::Fail(fault);
        }
        call.progress = Progress::Body;
        if let Some(index) = call.index {
            self.recording.operations[index].body = Body::Interrupted;
            self.note(Change::Operation(index));
        }
        Entry::Run
    }

    pub(super) fn land(&mut self, index: usize, body: Body) {
        let landed = self.moment();
        let operation = &mut self.recording.operations[index];
        (operation.body, operation.landed) = (body, Some(landed));
    }

    /// What a body that has returned started, and did not wait for, is no part of it.
    fn release_unfinished(&mut self, parent: usize) {
        let operations = &mut self.recording.operations;
        self.handed_over.retain(|child| {
            let child = &mut operations[*child];
            let is_own = child.parent == Some(parent);
            if is_own && child.answered.is_none() {
                child.parent = None;
            }
            !is_own
        });
    }
}
