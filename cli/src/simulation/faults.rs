//! Where a call asks the script what is to happen, and what each answer does to it.

use retrial::__engine::backend::Answer;

use super::calls::{Call, CallId, Progress};
use super::queue::Duty;
use super::script::{Pick, Point};
use super::turns::Waiter;
use super::{Command, Phase, Simulation};
use crate::model::{Caveat, Change, Fault, FaultKind, FaultSet, Injected, MAX_CRASHES_IN_A_BODY, Side};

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
                simulation.qualify(Caveat::ManyFileOperations(call.arrival.site.name.clone()));
            }
            let point = Point { side, redundant: made > MAX_CRASHES_IN_A_BODY, ..point_of(call, faults) };
            if let Some(pick) = simulation.script.pick(&point) {
                simulation.inject(call, Injected { during: true, ..Injected::new(pick.kind) });
                simulation.interrupt(call, pick.kind);
            }
        });
    }

    /// The faults that can fire here and now.
    fn faults(&self, call: &Call, side: Side) -> FaultSet {
        let life = self.queue.living(call.actor).map(|incarnation| &self.queue.lives[incarnation]);
        // A server does not die with its client, so on its thread only a crash after the body is true to life.
        let is_own = call.incarnation.is_some_and(|incarnation| !self.is_dead(incarnation));
        let can_crash = is_own || (life.is_some() && call.incarnation.is_none() && side == Side::After);
        let can_cancel = self.queue.worker(call.actor).duty == Duty::Delivering
            && life.is_some_and(|life| life.is_cancellable && !life.is_cancelled);
        let ruled_out =
            FaultSet::NONE.with_if(!can_crash, FaultKind::Crash).with_if(!can_cancel, FaultKind::Cancellation);
        let at_this_side = match side {
            _ if self.phase != Phase::Deliveries => FaultSet::NONE,
            Side::Before => FaultSet::ALL,
            Side::During(_) => FaultSet::of(&[FaultKind::Crash]),
            Side::After => FaultSet::of(&[FaultKind::Crash, FaultKind::Cancellation, FaultKind::Latency]),
        };
        call.arrival.possible.intersection(at_this_side).without(ruled_out)
    }

    /// The distinct answers so far to the question of an eventually consistent read.
    pub(super) fn earlier_answers(&self, call: &Call) -> Option<&Vec<(Answer, u128)>> {
        self.answers.get(&(call.arrival.site.clone(), call.arrival.question?))
    }

    pub(super) fn pick_fault(&mut self, call: &mut Call) {
        let has_stalled = call.occurrence != 0;
        if !has_stalled {
            call.occurrence = self.count_occurrence(&call.arrival.site.name);
            call.arrived.tick = self.moment().tick;
        }
        if let Some(answers) = self.earlier_answers(call) {
            call.arrival.labels = vec![String::new(); answers.len()];
            call.arrival.possible = call.arrival.possible.with_if(true, FaultKind::StaleRead);
        }
        let faults = self.faults(call, Side::Before).without(FaultSet::NONE.with_if(has_stalled, FaultKind::Latency));
        call.pick = self.script.pick(&Point { answers: &call.arrival.labels, ..point_of(call, faults) });
        call.progress = Progress::OfferTurn;
        if let Some(pick) = call.pick {
            self.inject(call, Injected::new(pick.kind));
            if pick.kind == FaultKind::Latency {
                self.stall(call, pick, Progress::AwaitTurn);
            }
        }
    }

    pub(super) fn pick_fault_after(&mut self, call: &mut Call) {
        call.progress = Progress::Answer;
        let point = Point { side: Side::After, ..point_of(call, self.faults(call, Side::After)) };
        let Some(pick) = self.script.pick(&point) else { return };
        self.inject(call, Injected { after: true, ..Injected::new(pick.kind) });
        match pick.kind {
            FaultKind::Latency => self.stall(call, pick, Progress::AwaitTurnAfter),
            kind => self.interrupt(call, kind),
        }
    }

    pub(super) fn offer_turn(&mut self, call: &mut Call) {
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

    /// Carries out a crash or a cancellation. Other faults are no business of this function.
    pub(super) fn interrupt(&mut self, call: &Call, kind: FaultKind) {
        let Some(incarnation) = self.queue.living(call.actor) else { return };
        match kind {
            FaultKind::Crash => self.crash(incarnation),
            FaultKind::Cancellation => {
                self.queue.lives[incarnation].is_cancelled = true;
                self.commands.push_back(Command::Cancel(incarnation));
                // If this call is part of the delivery's future, it is dropped while it waits.
                // In a spawned task, it goes on afterwards.
                self.turns.line_up(call.waiter());
            }
            _ => {}
        }
    }

    /// The error for the caller, if the scenario picked one that `applies`.
    pub(super) fn error(&mut self, call: &Call, applies: impl Fn(FaultKind) -> bool) -> Option<Fault> {
        let pick = call.pick.filter(|pick| pick.kind.is_error() && applies(pick.kind))?;
        self.recording.operations[call.index?].class = Some(pick.class);
        Some(Fault::new(pick.kind, pick.class))
    }

    fn rival_could_run(&self) -> bool {
        let rival = self.turns.rival();
        self.queue.worker(rival).duty == Duty::Expected || self.is_ready(rival)
    }

    fn count_occurrence(&mut self, name: &str) -> u32 {
        if let Some(count) = self.occurrences.get_mut(name) {
            *count += 1;
            return *count;
        }
        self.occurrences.insert(name.to_owned(), 1);
        1
    }

    fn inject(&mut self, call: &mut Call, fault: Injected) {
        self.queue.note_fault();
        self.polling.note_news(self.now());
        match call.index {
            Some(index) => {
                self.recording.operations[index].faults.push(fault);
                self.note(Change::Operation(index));
            }
            None => call.faults.push(fault),
        }
    }

    fn stall(&mut self, call: &mut Call, pick: Pick, then: Progress) {
        let until = self.impose_wait(pick.delay.unwrap_or(self.rules.latency));
        // Work that a delivery left behind is not cut off for having been stalled.
        self.linger_until = self.linger_until.max(until + self.rules.redeliver_after);
        self.turns.stall(call.waiter(), until);
        call.progress = then;
    }
}

fn point_of(call: &Call, faults: FaultSet) -> Point<'_> {
    Point::new(&call.arrival.site.name, call.occurrence, faults)
}
