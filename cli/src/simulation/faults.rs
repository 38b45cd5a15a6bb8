//! Where a call asks the script what is to happen, and what each answer does to it.

use std::time::Duration;

use retrial::__engine::backend::Answer;

#[cfg(all(feature = "wire", unix))]
use super::Incarnation;
use super::calls::{CallId, OpenCall, Progress};
use super::queue::{Duty, position_of};
use super::script::{Pick, Point};
use super::turns::Waiter;
use super::{Command, Phase, Simulation};
use crate::model::{
    Actor, Body, Change, ERROR_REPLY, Fault, FaultKind, FaultSet, Gap, Injected, MAX_CRASHES_IN_A_BODY, Premise, Side,
};

/// An outage ends after this many calls, so that a loop which never gives up gets through in the end.
const CALLS_OF_AN_OUTAGE: u32 = 100;

/// A site that refuses one worker's calls.
pub(super) struct Outage {
    site: String,
    actor: Actor,
    /// The delivery that it lasts for, as an index into the recording.
    delivery: Option<usize>,
    began: Duration,
    calls_left: u32,
    pick: Pick,
}

impl Simulation {
    /// The event that a body is about to change a file. A crash may come first.
    pub fn change_file(&mut self, id: CallId, is_database: bool) {
        if !self.open_bodies().any(|open| open.id == id) {
            return;
        }
        self.with_call(id, |simulation, call| {
            // A database sees to its own consistency, and its transaction is the single step that a site stands for.
            call.file_operations = call.file_operations.filter(|_| !is_database).map(|made| made + 1);
            let Some(made @ 1..) = call.file_operations.map(|operations| operations - 1) else { return };
            let side = Side::During(made);
            let faults = simulation.faults(call, side);
            if made > MAX_CRASHES_IN_A_BODY && !faults.is_empty() {
                simulation.qualify(Premise::ManyFileOperations.of(&call.arrival.site.name));
            }
            let point = Point { side, redundant: made > MAX_CRASHES_IN_A_BODY, ..point_of(call, faults) };
            if let Some(pick) = simulation.script.pick(&point) {
                simulation.inject(call, Injected { during: true, ..Injected::new(pick.kind) });
                simulation.interrupt(call, pick.kind);
            }
        });
    }

    /// Whether the latest call of `caller` has failed, but for those of models and its own bookkeeping.
    #[cfg(all(feature = "wire", unix))]
    pub fn has_tool_failed(&self, caller: Option<Incarnation>) -> bool {
        let actor = caller.map_or(self.client(), |incarnation| self.actor_of(incarnation));
        let own = self.recording.operations.iter().filter(|call| call.actor == actor && call.answered.is_some());
        let mut of_tools =
            own.filter(|it| it.site.kind.touches_world() && !it.site.is_model && !it.site.is_incidental());
        of_tools.next_back().is_some_and(|call| call.error.is_some())
    }

    /// The event that a model is about to answer the open call of `caller`, and could do so in these other ways.
    /// `answers` are the options of `choose`.
    #[cfg(all(feature = "wire", unix))]
    pub fn vary(&mut self, caller: Option<Incarnation>, ways: FaultSet, answers: &[String]) -> Option<FaultKind> {
        let actor = caller.map_or(self.client(), |incarnation| self.actor_of(incarnation));
        let bodies = self.open_bodies().filter(|call| call.arrival.site.kind.touches_world());
        let id = bodies.max_by_key(|call| (call.actor == actor, call.arrival.site.is_model))?.id;
        self.with_call(id, |simulation, call| {
            let ways = if simulation.is_faulted(call) { ways } else { FaultSet::NONE };
            let pick =
                simulation.script.pick(&Point { answers, spared: call.arrival.spared, ..point_of(call, ways) })?;
            simulation.inject(call, Injected::new(pick.kind));
            Some(pick.kind).filter(|kind| *kind != FaultKind::Choose || pick.answer > 0)
        })
    }

    pub(super) fn is_faulted(&self, call: &OpenCall) -> bool {
        self.phase == if call.actor == Actor::Settle { Phase::Settle } else { Phase::Deliveries }
    }

    /// The faults that can fire here and now.
    fn faults(&self, call: &OpenCall, side: Side) -> FaultSet {
        let life = self.queue.living(call.actor).map(|incarnation| &self.queue.lives[incarnation]);
        // A server does not die with its client, so on its thread only a crash after the body is true to life.
        let is_own = call.incarnation.is_some_and(|incarnation| !self.is_dead(incarnation));
        let can_crash = is_own || (life.is_some() && call.incarnation.is_none() && side == Side::After);
        let can_cancel = self.queue.worker(call.actor).duty == Duty::Delivering
            && life.is_some_and(|life| life.is_cancellable && !life.is_cancelled);
        let is_settling = call.actor == Actor::Settle;
        let ruled_out = FaultSet::NONE
            .with_if(is_settling, FaultKind::Shutdown)
            .with_if(!can_crash, FaultKind::Crash)
            .with_if(!can_cancel, FaultKind::Cancellation)
            .with_if(!life.is_some_and(|life| life.has_booted && !life.is_stopping), FaultKind::Shutdown);
        let at_this_side = match side {
            _ if !self.is_faulted(call) => FaultSet::NONE,
            Side::Before if call.arrival.has_run => {
                FaultSet::of(&[FaultKind::LostAcknowledgement, FaultKind::Shutdown])
            }
            Side::Before => FaultSet::ALL,
            Side::During(_) => FaultSet::of(&[FaultKind::Crash]),
            Side::After => FaultSet::of(&[FaultKind::Crash, FaultKind::Cancellation, FaultKind::Latency]),
        };
        call.arrival.possible.intersection(at_this_side).without(ruled_out)
    }

    /// Whether `call` goes to a store before there is any message. Only a crash between two such changes is searched.
    fn is_start_up(&self, call: &OpenCall) -> bool {
        call.arrival.site.is_of_store
            && self.rules.has_boot
            && call.incarnation == Some(0)
            && !self.queue.lives[0].has_booted
    }

    /// The distinct answers so far to the question of an eventually consistent read.
    pub(super) fn earlier_answers(&self, call: &OpenCall) -> Option<&Vec<(Answer, u128)>> {
        self.answers.get(&(call.arrival.site.clone(), call.arrival.question?))
    }

    /// Whether the site of `call` has answered another delivery of the same message.
    fn has_answered_an_earlier_attempt(&self, call: &OpenCall) -> bool {
        let (recording, delivery) = (&self.recording, self.queue.worker(call.actor).delivery);
        let message = delivery.filter(|_| call.actor != Actor::Settle).map(|it| recording.deliveries[it].message);
        recording.operations.iter().any(|earlier| {
            (&earlier.site, earlier.body) == (&call.arrival.site, Body::Applied)
                && earlier.delivery != delivery
                && message.is_some_and(|message| recording.message_of(earlier) == Some(message))
        })
    }

    pub(super) fn pick_fault(&mut self, call: &mut OpenCall) {
        let has_stalled = call.occurrence != 0;
        if !has_stalled {
            if let Some(until) = self.pause_before(call) {
                call.progress = Progress::AwaitTurn;
                return self.turns.pause(call.waiter(), until);
            }
            self.count_occurrence(call);
            call.arrived = self.moment();
        }
        if let Some(answers) = self.earlier_answers(call) {
            call.arrival.labels = vec![String::new(); answers.len()];
            call.arrival.possible = call.arrival.possible.with_if(true, FaultKind::StaleRead);
        } else if call.arrival.question.is_some() && self.has_answered_an_earlier_attempt(call) {
            self.qualify(Gap::NeverStale(call.arrival.site.name.clone()));
        }
        let faults = self.faults(call, Side::Before).without(FaultSet::NONE.with_if(has_stalled, FaultKind::Latency));
        call.pick = self.pick_in_outage(call, faults).or_else(|| {
            let spared = if self.is_start_up(call) { FaultSet::ALL } else { call.arrival.spared };
            let pick = self.script.pick(&Point { answers: &call.arrival.labels, spared, ..point_of(call, faults) })?;
            if pick.kind == FaultKind::Outage {
                let (site, actor, began) = (call.arrival.site.name.clone(), call.actor, self.now());
                let (delivery, calls_left) = (self.queue.worker(actor).delivery, CALLS_OF_AN_OUTAGE - 1);
                self.outages.push(Outage { site, actor, delivery, began, calls_left, pick });
            }
            Some(pick)
        });
        call.progress = Progress::OfferTurn;
        if let Some(pick) = call.pick {
            self.inject(call, Injected::new(pick.kind));
            if pick.kind == FaultKind::Latency {
                self.stall(call, pick, Progress::AwaitTurn);
            }
        }
    }

    /// What an outage that has begun does to `call`, which could suffer `faults`.
    fn pick_in_outage(&mut self, call: &OpenCall, faults: FaultSet) -> Option<Pick> {
        let (delivery, now) = (self.queue.worker(call.actor).delivery, self.now());
        let is_in_delivery = matches!(self.queue.worker(call.actor).duty, Duty::Delivering | Duty::Settling);
        let length = if is_in_delivery { Duration::MAX } else { self.rules.outage }.min(self.rules.longest_outage);
        let outage = self.outages.iter_mut().find(|outage| {
            (&outage.site, outage.actor, outage.delivery) == (&call.arrival.site.name, call.actor, delivery)
                && faults.contains(FaultKind::Refusal)
                && now - outage.began < length
        })?;
        outage.calls_left = outage.calls_left.checked_sub(1)?;
        Some(outage.pick)
    }

    pub(super) fn pick_fault_after(&mut self, call: &mut OpenCall) {
        call.progress = Progress::Answer;
        let mut point =
            Point { side: Side::After, spared: call.arrival.spared, ..point_of(call, self.faults(call, Side::After)) };
        if self.is_start_up(call) {
            let has_changed = call.index.is_some_and(|index| self.recording.operations[index].body == Body::Applied);
            let kept = FaultSet::NONE.with_if(has_changed, FaultKind::Crash).without(point.spared);
            point.spared = FaultSet::ALL.without(kept);
        }
        let Some(pick) = self.script.pick(&point) else { return };
        self.inject(call, Injected { after: true, ..Injected::new(pick.kind) });
        match pick.kind {
            FaultKind::Latency => self.stall(call, pick, Progress::AwaitTurnAfter),
            kind => self.interrupt(call, kind),
        }
    }

    pub(super) fn offer_turn(&mut self, call: &mut OpenCall) {
        call.progress = Progress::Begin;
        let kind = call.arrival.site.kind;
        if !kind.touches_world() || self.phase != Phase::Deliveries || self.turns.holder() != call.actor {
            return;
        }
        if self.rival_could_run() {
            let redundant = self.rules.reduces_schedules && self.turns.is_switch_redundant();
            let point = Point { redundant, ..point_of(call, FaultSet::of(&[FaultKind::Switch])) };
            if self.script.pick(&point).is_some() {
                self.turns.preempt(kind);
                return self.turns.line_up(call.waiter());
            }
        }
        if self.turns.has_sibling(call.actor, call.arrival.strand)
            && self.script.pick(&point_of(call, FaultSet::of(&[FaultKind::Race]))).is_some()
        {
            self.turns.line_up(Waiter { has_yielded: true, ..call.waiter() });
        }
    }

    /// Carries out a crash, a cancellation or a shutdown. Other faults are no business of this function.
    pub(super) fn interrupt(&mut self, call: &OpenCall, kind: FaultKind) {
        let Some(incarnation) = self.queue.living(call.actor) else { return };
        if matches!(kind, FaultKind::Crash | FaultKind::Shutdown) {
            self.queue.worker_mut(call.actor).restarts = 0;
        }
        match kind {
            FaultKind::Crash => self.crash(incarnation),
            FaultKind::Cancellation => {
                self.queue.lives[incarnation].is_cancelled = true;
                self.commands.push_back(Command::Cancel(incarnation));
                // If this call is part of the delivery's future, it is dropped while it waits.
                // In a spawned task, it goes on afterwards.
                self.turns.line_up(call.waiter());
            }
            FaultKind::Shutdown => {
                self.queue.lives[incarnation].is_stopping = true;
                self.commands.push_back(Command::Shutdown(incarnation));
                // The call goes on once the request has been made.
                self.turns.line_up(call.waiter());
            }
            _ => {}
        }
    }

    /// The failure for the caller, if the scenario picked one that comes after the body, or else in its place.
    pub(super) fn error(&mut self, call: &OpenCall, is_after_body: bool) -> Option<Fault> {
        let is_failure =
            |pick: &Pick| pick.kind.is_error() || matches!(pick.kind, FaultKind::BadStatus | FaultKind::ErrorReply);
        let pick = call.pick.filter(|pick| is_failure(pick) && pick.hides_success() == is_after_body)?;
        self.recording.operations[call.index?].class = Some(pick.class);
        Some(match pick.kind {
            FaultKind::BadStatus => Fault::of_status(pick.status, is_after_body),
            FaultKind::ErrorReply => Fault::of_status(ERROR_REPLY, false),
            kind => Fault::new(kind, pick.class),
        })
    }

    fn rival_could_run(&self) -> bool {
        let rival = self.turns.rival();
        self.queue.is_expected(rival) || self.is_ready(rival)
    }

    fn count_occurrence(&mut self, call: &mut OpenCall) {
        let name = &call.arrival.site.name;
        let (count, deliveries) = match self.occurrences.get_mut(name) {
            Some(known) => known,
            None => self.occurrences.entry(name.clone()).or_default(),
        };
        *count += 1;
        call.occurrence = *count;
        // An outage lasts for a whole delivery and a streak may outlast it, so they begin at the site's first call in one.
        let delivery = self.queue.worker(call.actor).delivery;
        if deliveries[position_of(call.actor)].replace(delivery) == Some(delivery) {
            call.arrival.possible =
                call.arrival.possible.without(FaultSet::of(&[FaultKind::Outage, FaultKind::Streak]));
        }
    }

    pub(super) fn inject(&mut self, call: &mut OpenCall, fault: Injected) {
        self.queue.note_fault();
        self.polling.note_event(self.now());
        // Background work gets as long to recover as it has had to begin with.
        self.linger();
        match call.index {
            Some(index) => {
                self.recording.operations[index].faults.push(fault);
                self.note(Change::Operation(index));
            }
            None => call.faults.push(fault),
        }
    }

    fn stall(&mut self, call: &mut OpenCall, pick: Pick, then: Progress) {
        let until = self.impose_wait(pick.delay.unwrap_or(self.rules.latency));
        // Work that a delivery left behind is not cut off for having been stalled.
        self.linger_until = self.linger_until.max(until + self.rules.redeliver_after);
        self.turns.stall(call.waiter(), until);
        call.progress = then;
    }
}

pub(super) fn point_of(call: &OpenCall, faults: FaultSet) -> Point<'_> {
    Point::new(&call.arrival.site.name, call.occurrence, faults)
}
