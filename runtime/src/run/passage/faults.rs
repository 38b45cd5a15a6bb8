//! Where a call asks the script what is to happen, and what each answer does to it.

use super::{Passage, Stage};
use crate::model::{Ending, Fault, FaultKind, FaultSet, Injected};
use crate::run::outcome::Change;
use crate::run::state::{Phase, State};
use crate::run::turns::{Duty, Until};
use crate::scenario::{Pick, Point};

impl Passage {
    /// The faults that can fire here and now.
    fn faults(&self, state: &State, after: bool) -> FaultSet {
        let worker = state.turns.worker(self.caller.actor);
        let host = worker.host.map(|host| &state.hosts[host]).filter(|host| !host.is_dead);
        // A server does not die with its client, so on its thread only a crash after the body is true to life.
        let can_crash = host.is_some() && (after || self.caller.host.is_some());
        let can_cancel = worker.duty == Duty::Delivering && host.is_some_and(|host| host.is_polling && !host.cancel);
        let sided = FaultSet::of(&[FaultKind::Crash, FaultKind::Cancellation, FaultKind::Latency]);
        let ruled_out =
            FaultSet::NONE.with_if(!can_crash, FaultKind::Crash).with_if(!can_cancel, FaultKind::Cancellation);
        match state.phase {
            Phase::Deliveries if after => self.possible.intersection(sided).without(ruled_out),
            Phase::Deliveries => self.possible.without(ruled_out),
            _ => FaultSet::NONE,
        }
    }

    pub(super) fn pick_fault(&mut self, state: &mut State) {
        let has_stalled = self.occurrence != 0;
        if !has_stalled {
            state.occurrences[self.counter] += 1;
            self.occurrence = state.occurrences[self.counter];
            self.draft.arrived.tick = state.moment().tick;
        }
        if let Some(answers) = self.question.and_then(|question| state.answers.get(&question)) {
            self.labels = vec![String::new(); answers.len()];
            self.possible = self.possible.with_if(true, FaultKind::StaleRead);
        }
        let faults = self.faults(state, false).without(FaultSet::NONE.with_if(has_stalled, FaultKind::Latency));
        let point = Point { answers: &self.labels, ..Point::new(&self.site.name, self.occurrence, faults) };
        self.pick = state.script.pick(&point);
        self.stage = Stage::OfferTurn;
        if let Some(pick) = self.pick {
            self.draft.faults.push(Injected { kind: pick.kind, after: false });
            if pick.kind == FaultKind::Latency {
                self.stall(state, pick, Stage::AwaitTurn);
            }
        }
    }

    fn stall(&mut self, state: &mut State, pick: Pick, then: Stage) {
        let until = state.impose_wait(pick.delay.unwrap_or(state.options.latency));
        // Work that a delivery left behind is not cut off for having been stalled.
        state.linger_until = state.linger_until.max(until + state.options.redeliver_after);
        self.ticket = Some(state.turns.enqueue(self.caller, Until::Time(until)));
        self.stage = then;
        state.changed();
    }

    pub(super) fn offer_turn(&mut self, state: &mut State) {
        self.stage = Stage::Begin;
        let turns = &state.turns;
        let can_switch = self.site.kind.touches_world()
            && state.phase == Phase::Deliveries
            && turns.holder() == self.caller.actor
            && turns.rival_could_run(state.now());
        if can_switch {
            let redundant = state.settings.reduces_schedules && turns.is_switch_redundant();
            let switch = FaultSet::of(&[FaultKind::Switch]);
            if state.script.pick(&Point { redundant, ..Point::new(&self.site.name, self.occurrence, switch) }).is_some()
            {
                state.turns.preempt(self.site.kind);
                self.join_queue(state);
            }
        }
    }

    /// Carries out a crash or a cancellation. Other faults are no business of this function.
    pub(super) fn interrupt(&mut self, state: &mut State, kind: FaultKind) {
        let Some(host) = state.turns.worker(self.caller.actor).host else { return };
        match kind {
            FaultKind::Crash => {
                state.end_delivery(self.caller.actor, Ending::Crashed);
                state.kill(host);
            }
            FaultKind::Cancellation => {
                state.hosts[host].cancel = true;
                state.hosts[host].wake();
                // If this call is part of the delivery's future, it is dropped while it waits.
                // In a spawned task, it goes on afterwards.
                self.join_queue(state);
            }
            _ => {}
        }
    }

    /// The error for the caller, if the scenario picked one that `applies`.
    pub(super) fn fault(&mut self, state: &mut State, applies: impl Fn(FaultKind) -> bool) -> Option<Fault> {
        let pick = self.pick.filter(|pick| pick.kind.is_error() && applies(pick.kind))?;
        self.operation(state).class = Some(pick.class);
        Some(Fault::new(pick.kind, pick.class))
    }

    pub(super) fn pick_fault_after(&mut self, state: &mut State) {
        self.stage = Stage::Answer;
        let point = Point { after: true, ..Point::new(&self.site.name, self.occurrence, self.faults(state, true)) };
        let Some(pick) = state.script.pick(&point) else { return };
        self.operation(state).faults.push(Injected { kind: pick.kind, after: true });
        if let Some(index) = self.index {
            state.note(Change::Operation(index));
        }
        match pick.kind {
            FaultKind::Latency => self.stall(state, pick, Stage::AwaitTurnAfter),
            kind => self.interrupt(state, kind),
        }
    }
}
