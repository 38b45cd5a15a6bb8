//! One call's passage through the engine: its turn, its faults and its record.

mod faults;

use std::borrow::Cow;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::call::{Arrival, Entry, Failure, Returned};
use super::caller::Caller;
use super::nesting::{Enclosure, OpenBody, Provenance};
use super::outcome::{Caveat, Change, Hang, HangCause, Obstacle, Stop};
use super::state::{Phase, State};
use super::turns::{Ticket, Until};
use super::{MAX_CALLS, nesting, os, unwind};
use crate::model::{Actor, Body, Fault, FaultKind, FaultSet, Injected, Moment, Operation, Site, SiteKind, Value};
use crate::registry::Registry;
use crate::scenario::Pick;

/// Marking a body's threads takes a system call. After this many calls of a site it is left out, for as long
/// as no thread but the workers' own has called any site.
const CALLS_ALWAYS_MARKED: u32 = 16;

/// The caller's worker has crashed.
pub(super) struct Died;

/// What a call does next, once its current wait is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Arrive,
    /// Takes the turn again, after a stall.
    AwaitTurn,
    /// Takes its occurrence number, and learns its fault.
    PickFault,
    /// Lets the rival go first, if the scenario says so.
    OfferTurn,
    Begin,
    Body,
    PickFaultAfter,
    AwaitTurnAfter,
    Answer,
    Closed,
}

/// What is known about a call until it is in the recording.
#[derive(Default)]
struct Draft {
    args: Vec<(Cow<'static, str>, Value)>,
    identity: Option<Value>,
    key: Option<Value>,
    faults: Vec<Injected>,
    arrived: Moment,
}

impl Draft {
    /// Orders the calls that threads make in a race, so that the order is the same in every run.
    fn rank(&self, counter: usize) -> u128 {
        let arguments = || Value::fingerprint_all(self.args.iter().map(|(_, value)| value));
        (counter as u128) << 96 | self.identity.as_ref().map_or_else(arguments, Value::fingerprint) >> 32
    }
}

pub(super) struct Passage {
    caller: Caller,
    provenance: Provenance,
    site: Arc<Site>,
    draft: Draft,
    /// Its index in the recording, once it is there.
    index: Option<usize>,
    /// Its place in the queue for the turn, unless it is made by the worker's own thread.
    rank: Option<u128>,
    /// Where the calls of this name are counted.
    counter: usize,
    occurrence: u32,
    /// What this site can suffer before its body, as far as its declaration goes.
    possible: FaultSet,
    question: Option<(usize, u128)>,
    labels: Vec<String>,
    stage: Stage,
    ticket: Option<Ticket>,
    pick: Option<Pick>,
    /// Whether the threads that its body starts are marked as its own.
    marks_threads: bool,
}

impl Passage {
    pub fn of_site(state: &mut State, arrival: Arrival) -> Option<Box<Self>> {
        let registry = Registry::get();
        let Some(&position) = arrival.site.index.get() else {
            state.obstruct(Obstacle::Unregistered(format!("{}:{}", arrival.site.file, arrival.site.line)));
            return None;
        };
        let site = &registry.sites[position];
        let mut passage = Self::new(state, site.clone(), registry.namesakes[position])?;

        let (is_write, can_fail) = (site.kind == SiteKind::Write, arrival.failure == Failure::Buildable);
        if site.kind.touches_world() {
            passage.possible = FaultSet::of(&[FaultKind::Latency])
                .with_if(can_fail, FaultKind::Refusal)
                .with_if(can_fail && is_write, FaultKind::Timeout)
                .with_if(can_fail && is_write, FaultKind::LostAcknowledgement)
                .with_if(can_fail && is_write && arrival.site.may_land_late, FaultKind::LateWrite)
                .with_if(is_write, FaultKind::Crash)
                .with_if(is_write && arrival.is_async, FaultKind::Cancellation);
            if let (Failure::Unbuildable(error_type), Phase::Deliveries) = (arrival.failure, state.phase) {
                let (site, error_type) = (site.name.clone(), error_type.to_owned());
                state.obstruct(Obstacle::UnbuildableError { site, error_type, is_write });
            }
        }
        let mut comparable = |value: Option<Value>| {
            if value.as_ref().is_some_and(Value::is_opaque) {
                state.obstruct(Obstacle::OpaqueIdentity(site.name.clone()));
                return None;
            }
            value.filter(|value| !value.is_null())
        };
        let draft = &mut passage.draft;
        (draft.args, draft.identity, draft.key) = (arrival.args, comparable(arrival.identity), comparable(arrival.key));
        if draft.key.is_some() {
            state.longest_key_ttl = state.longest_key_ttl.max(site.key_ttl);
        }
        if arrival.question.is_some() {
            state.qualify(Caveat::EventuallyConsistent(site.name.clone()));
        }
        passage.question = arrival.question.map(|question| (position, question));
        Some(passage)
    }

    pub fn of_choice(state: &mut State, name: &str, labels: Vec<String>) -> Option<Box<Self>> {
        if state.phase == Phase::Setup {
            state.qualify(Caveat::ChoiceInSetup(name.to_owned()));
        }
        let position = state.choices.iter().position(|site| site.name == name).unwrap_or_else(|| {
            state.choices.push(Arc::new(Site::named(name, SiteKind::Choice)));
            state.occurrences.push(0);
            state.choices.len() - 1
        });
        let (site, counter) = (state.choices[position].clone(), Registry::get().sites.len() + position);
        let mut passage = Self::new(state, site, counter)?;
        (passage.possible, passage.labels) = (FaultSet::of(&[FaultKind::Choose]), labels);
        Some(passage)
    }

    fn new(state: &mut State, site: Arc<Site>, counter: usize) -> Option<Box<Self>> {
        let caller = Some(Caller::identify(state)).filter(|caller| caller.is_recorded(state))?;
        if caller.host.is_none() {
            // A pool's thread may have died once, with the worker that started it.
            unwind::set_dying(false);
        }
        state.threads_call_sites |= !caller.at_home;
        Some(Box::new(Self {
            caller,
            provenance: Provenance::current(caller.at_home),
            site,
            draft: Draft { arrived: Moment { tick: 0, elapsed: state.now() }, ..Draft::default() },
            index: None,
            rank: None,
            counter,
            occurrence: 0,
            possible: FaultSet::NONE,
            question: None,
            labels: Vec::new(),
            stage: Stage::Arrive,
            ticket: None,
            pick: None,
            marks_threads: false,
        }))
    }

    /// What to note about the calls that its body makes.
    pub fn enclosure(&self) -> Enclosure {
        Enclosure {
            operation: self.index,
            tracks_tasks: self.is_write(),
            marks_threads: self.marks_threads,
            // Only an async write can be cancelled.
            is_polled: self.possible.contains(FaultKind::Cancellation),
        }
    }

    /// The position of the answer that the scenario picked.
    pub fn answer(&self) -> usize {
        self.pick.map_or(0, |pick| pick.answer)
    }

    fn is_write(&self) -> bool {
        self.site.kind == SiteKind::Write
    }

    pub fn is_closed(&self) -> bool {
        self.stage == Stage::Closed
    }

    pub fn poll_enter(&mut self, state: &mut State, waker: &Waker) -> Poll<Result<Entry, Died>> {
        loop {
            ready!(self.poll_wait(state, waker))?;
            match self.stage {
                Stage::Arrive => {
                    self.rank = (!self.caller.at_home).then(|| self.draft.rank(self.counter));
                    self.await_turn(state, Stage::PickFault);
                }
                Stage::AwaitTurn => self.await_turn(state, Stage::PickFault),
                Stage::PickFault => self.pick_fault(state),
                Stage::OfferTurn => self.offer_turn(state),
                Stage::Begin => self.begin(state),
                _ => return Poll::Ready(Ok(self.entry(state))),
            }
        }
    }

    pub fn poll_leave(&mut self, state: &mut State, waker: &Waker) -> Poll<Result<(), Died>> {
        loop {
            ready!(self.poll_wait(state, waker))?;
            match self.stage {
                Stage::PickFaultAfter => self.pick_fault_after(state),
                Stage::AwaitTurnAfter => self.await_turn(state, Stage::Answer),
                _ => break,
            }
        }
        if let Some(index) = self.index {
            state.recording.operations[index].answered = Some(state.moment());
            state.note(Change::Operation(index));
            if !self.caller.at_home && self.site.kind.touches_world() {
                let (call, thread) = (&state.recording.operations[index], os::thread_id());
                let has_failed = call.error.is_some() || call.class.is_some();
                state.retrying_threads.retain(|other| *other != thread);
                state.retrying_threads.extend(has_failed.then_some(thread));
            }
        }
        self.stage = Stage::Closed;
        Poll::Ready(Ok(()))
    }

    fn poll_wait(&mut self, state: &mut State, waker: &Waker) -> Poll<Result<(), Died>> {
        if self.caller.is_dead(state) {
            return Poll::Ready(Err(Died));
        }
        // The recording has been handed over, so what is left of a worker waits here to be killed.
        if state.phase == Phase::Over && self.ticket.is_none() {
            self.ticket = Some(state.turns.enqueue(self.caller, Until::Turn { rank: None }));
        }
        if let Some(ticket) = self.ticket {
            ready!(state.turns.poll(ticket, waker));
            self.ticket = None;
            return self.poll_wait(state, waker);
        }
        Poll::Ready(Ok(()))
    }

    fn operation<'a>(&self, state: &'a mut State) -> &'a mut Operation {
        &mut state.recording.operations[self.index.expect("a call is recorded when it begins")]
    }

    fn await_turn(&mut self, state: &mut State, then: Stage) {
        self.stage = then;
        // A note in the trace is not worth blocking a worker's runtime for.
        let is_note = self.possible.is_empty() && self.caller.at_home;
        if state.stop.is_some() || !(is_note || state.turns.may_proceed(self.caller, state.now())) {
            self.join_queue(state);
        }
    }

    fn join_queue(&mut self, state: &mut State) {
        self.ticket = Some(state.turns.enqueue(self.caller, Until::Turn { rank: self.rank }));
        state.changed();
    }

    fn record(&mut self, state: &mut State) {
        let (actor, index) = (self.caller.actor, state.recording.operations.len());
        let delivery = state.turns.worker(actor).delivery.filter(|_| actor != Actor::Settle);
        let parent = self.provenance.parent(state, actor, index);
        let Draft { args, identity, key, faults, arrived } = std::mem::take(&mut self.draft);
        let began = Moment { tick: state.moment().tick, ..arrived };
        state.recording.operations.push(Operation {
            occurrence: self.occurrence,
            delivery,
            parent,
            args,
            identity,
            key,
            faults,
            arrived,
            began,
            ..Operation::new(self.site.clone(), actor)
        });
        state.note(Change::Operation(index));
        self.index = Some(index);
        if index + 1 >= MAX_CALLS {
            state.halt(Stop::Hang(Hang { cause: HangCause::CallLimit, stuck: Vec::new() }));
        }
    }

    fn begin(&mut self, state: &mut State) {
        self.record(state);
        if self.site.kind.touches_world() {
            state.turns.count_call(self.site.kind);
        }
        self.stage = Stage::Answer;
        if let Some(pick) = self.pick {
            self.interrupt(state, pick.kind);
        }
    }

    fn entry(&mut self, state: &mut State) -> Entry {
        let stale = |pick: Pick| Some(state.answers.get(&self.question?)?.get(pick.answer)?.0.clone());
        if let Some(answer) = self.pick.filter(|pick| pick.kind == FaultKind::StaleRead).and_then(stale) {
            return Entry::Stale(answer);
        }
        if let Some(fault) = self.fault(state, |kind| kind != FaultKind::LostAcknowledgement) {
            return Entry::Fail(fault);
        }
        self.operation(state).body = Body::Interrupted;
        self.stage = Stage::Body;
        if let Some(operation) = self.index {
            self.marks_threads =
                self.is_write() && (self.occurrence <= CALLS_ALWAYS_MARKED || state.threads_call_sites);
            state.open_bodies.push(OpenBody::new(operation, self.marks_threads));
            state.note(Change::Operation(operation));
        }
        Entry::Run
    }

    fn land(&mut self, state: &mut State, body: Body) {
        state.open_bodies.retain(|open| Some(open.operation) != self.index);
        let landed = state.moment();
        let operation = self.operation(state);
        (operation.body, operation.landed) = (body, Some(landed));
    }

    pub fn returned(&mut self, state: &mut State, returned: Returned) -> Option<Fault> {
        if state.phase == Phase::Over {
            return None;
        }
        self.land(state, if returned.applied { Body::Applied } else { Body::Declined });
        if let Some(index) = self.index {
            nesting::release_unfinished(state, index);
        }
        if let (Some(question), Some(answer)) = (self.question, returned.answer) {
            let earlier = state.answers.entry(question).or_default();
            if earlier.iter().all(|(_, fingerprint)| *fingerprint != answer.1) {
                earlier.push(answer);
            }
        }
        let operation = self.operation(state);
        (operation.result, operation.error, operation.class) = (returned.result, returned.error, returned.class);
        (operation.verdict, operation.usage) = (returned.verdict.map(Box::new), returned.usage.map(Box::new));
        self.stage = Stage::PickFaultAfter;
        self.fault(state, |kind| kind == FaultKind::LostAcknowledgement)
    }

    pub fn replaced(&mut self, state: &mut State, returned: Returned) {
        if state.phase == Phase::Over {
            return;
        }
        let operation = self.operation(state);
        if operation.body == Body::NotRun {
            operation.result = returned.result;
        } else if returned.error.is_none() {
            // The body's own result stays in `result`, so a fault that is built as an `Ok` shows here.
            operation.error = returned.result.map(|built| built.to_string());
        }
        operation.error = returned.error.or(operation.error.take());
        operation.class = returned.class.or(operation.class);
    }

    /// Closes the record of a call that is dropped before its caller has an answer.
    pub fn abandon(&mut self, state: &mut State) {
        if let Some(ticket) = self.ticket.take() {
            state.turns.withdraw(ticket);
        }
        if state.phase == Phase::Over {
            return;
        }
        if self.stage == Stage::Body {
            let is_forced = self.caller.host.is_some_and(|host| state.hosts[host].is_dead || state.hosts[host].cancel);
            let later = &state.recording.operations[self.index.unwrap_or(0)..];
            let is_in_nested_call = later.iter().any(|call| call.parent == self.index && call.answered.is_none());
            let gave_up = !is_forced && !is_in_nested_call && !unwind::is_panicking();
            self.land(state, if gave_up { Body::Abandoned } else { Body::Interrupted });
        } else if !self.draft.faults.is_empty() {
            // Only a stall has happened to it so far.
            self.draft.faults.retain(|fault| fault.kind == FaultKind::Latency);
            self.record(state);
        }
        if let Some(index) = self.index {
            state.recording.operations[index].dropped = Some(state.moment());
        }
    }
}
