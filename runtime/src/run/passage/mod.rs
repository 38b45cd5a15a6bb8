//! One call's passage through the engine: its turn, its faults and its record.

mod faults;

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::call::{Arrival, Entry, Failure, Returned};
use super::caller::Caller;
use super::nesting::{OpenBody, Provenance};
use super::outcome::{Change, Hang, HangCause, Obstacle, Stop};
use super::state::{Phase, State};
use super::turns::{Ticket, Until};
use super::{MAX_CALLS, nesting, unwind};
use crate::model::{Actor, Body, Fault, FaultKind, FaultSet, Operation, Site, SiteKind, Value};
use crate::registry::Registry;
use crate::scenario::Pick;

/// The caller's worker has crashed.
pub(super) struct Died;

/// What a call does next, once its current wait is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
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

pub(super) struct Passage {
    caller: Caller,
    provenance: Provenance,
    site: Arc<Site>,
    /// The operation, until it is in the recording, and then its index there.
    unrecorded: Option<Operation>,
    index: Option<usize>,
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
        let operation = passage.unrecorded.as_mut()?;
        (operation.identity, operation.key) = (comparable(arrival.identity), comparable(arrival.key));
        operation.args = arrival.args;
        if operation.key.is_some() {
            state.longest_key_ttl = state.longest_key_ttl.max(site.key_ttl);
        }
        if arrival.question.is_some() {
            state.obstruct(Obstacle::EventuallyConsistent(site.name.clone()));
        }
        passage.question = arrival.question.map(|question| (position, question));
        Some(passage)
    }

    pub fn of_choice(state: &mut State, name: &str, labels: Vec<String>) -> Option<Box<Self>> {
        if state.phase == Phase::Setup {
            state.obstruct(Obstacle::ChoiceInSetup(name.to_owned()));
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

    fn new(state: &State, site: Arc<Site>, counter: usize) -> Option<Box<Self>> {
        let caller = Some(Caller::identify(state)).filter(|caller| caller.is_recorded(state))?;
        if caller.host.is_none() {
            // A pool's thread may have died once, with the worker that started it.
            unwind::set_dying(false);
        }
        let mut operation = Operation::new(site.clone(), caller.actor);
        operation.began.elapsed = state.now();
        Some(Box::new(Self {
            caller,
            provenance: Provenance::current(caller.at_home),
            site,
            unrecorded: Some(operation),
            index: None,
            counter,
            occurrence: 0,
            possible: FaultSet::NONE,
            question: None,
            labels: Vec::new(),
            stage: Stage::AwaitTurn,
            ticket: None,
            pick: None,
        }))
    }

    pub fn index(&self) -> Option<usize> {
        self.index
    }

    /// The position of the answer that the scenario picked.
    pub fn answer(&self) -> usize {
        self.pick.map_or(0, |pick| pick.answer)
    }

    pub fn is_write(&self) -> bool {
        self.site.kind == SiteKind::Write
    }

    /// Only known for a write.
    pub fn is_async(&self) -> bool {
        self.possible.contains(FaultKind::Cancellation)
    }

    pub fn is_closed(&self) -> bool {
        self.stage == Stage::Closed
    }

    pub fn poll_enter(&mut self, state: &mut State, waker: &Waker) -> Poll<Result<Entry, Died>> {
        loop {
            ready!(self.poll_wait(state, waker))?;
            match self.stage {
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

    fn operation<'a>(&'a mut self, state: &'a mut State) -> &'a mut Operation {
        match (&mut self.unrecorded, self.index) {
            (Some(operation), _) => operation,
            (None, index) => &mut state.recording.operations[index.expect("a call is recorded or yet to be")],
        }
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
        let (counter, at_home) = (self.counter as u128, self.caller.at_home);
        let operation = self.operation(state);
        let arguments = || Value::fingerprint_all(operation.args.iter().map(|(_, value)| value));
        let content = || operation.identity.as_ref().map_or_else(arguments, Value::fingerprint);
        let rank = (!at_home).then(|| counter << 96 | content() >> 32);
        self.ticket = Some(state.turns.enqueue(self.caller, Until::Turn { rank }));
        state.changed();
    }

    fn record(&mut self, state: &mut State) {
        let Some(mut operation) = self.unrecorded.take() else { return };
        let is_worker = self.caller.actor != Actor::Settle;
        operation.delivery = state.turns.worker(self.caller.actor).delivery.filter(|_| is_worker);
        operation.parent = self.provenance.parent(state, self.caller.actor, state.recording.operations.len());
        let index = state.record(operation);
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
            state.open_bodies.push(OpenBody::new(operation));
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
        self.index.into_iter().for_each(|index| nesting::release_unfinished(state, index));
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
        self.ticket.take().into_iter().for_each(|ticket| state.turns.withdraw(ticket));
        if state.phase == Phase::Over {
            return;
        }
        if self.stage == Stage::Body {
            let is_forced = self.caller.host.is_some_and(|host| state.hosts[host].is_dead || state.hosts[host].cancel);
            let later = &state.recording.operations[self.index.unwrap_or(0)..];
            let is_in_nested_call = later.iter().any(|call| call.parent == self.index && call.answered.is_none());
            let gave_up = !is_forced && !is_in_nested_call && !unwind::is_panicking();
            self.land(state, if gave_up { Body::Abandoned } else { Body::Interrupted });
        } else if self.unrecorded.as_ref().is_some_and(|operation| !operation.faults.is_empty()) {
            // Only a stall has happened to it so far.
            self.operation(state).faults.retain(|fault| fault.kind == FaultKind::Latency);
            self.record(state);
        }
        if let Some(index) = self.index {
            state.recording.operations[index].dropped = Some(state.moment());
        }
    }
}
