//! `settle`, which is a process of its own beside the workers, and runs again after a fault as the next night's would.

use super::queue::Duty;
use super::{Command, Incarnation, Phase, Simulation};
use crate::model::{Actor, Ending, FaultSet, Obstacle, describe_ending};

/// A scenario that fails every call would otherwise never end.
const MOST_RUNS: usize = 8;

impl Simulation {
    /// Begins `settle`.
    pub fn begin_settling(&mut self) {
        self.phase = Phase::Settle;
        self.queue.worker_mut(Actor::Settle).duty = Duty::Due(self.now(), FaultSet::NONE);
    }

    pub(super) fn start_settling(&mut self) {
        let incarnation = self.queue.awaken(Actor::Settle, true);
        let settler = self.queue.worker_mut(Actor::Settle);
        // Its runs are numbered as a worker's deliveries are, so that an outage lasts for one.
        (settler.duty, settler.delivery) = (Duty::Settling, Some(settler.delivery.map_or(0, |run| run + 1)));
        self.commands.push_back(Command::Settle(incarnation));
        self.polling.note_event(self.now());
    }

    /// The event that a run of `settle` has ended.
    pub(super) fn settled(&mut self, incarnation: Incarnation, ending: &Ending) {
        let run = self.queue.worker(Actor::Settle).delivery.unwrap_or_default();
        // After a fault, a failure may be what that has left behind, and then the checks tell what came of it.
        let has_failed = matches!(ending, Ending::Failed(_) | Ending::Panicked(_));
        if has_failed && run == 0 && !self.queue.lives[incarnation].has_met_fault {
            self.obstruct(Obstacle::HookFailed(describe_ending("settle", ending)));
        }
        self.queue.worker_mut(Actor::Settle).duty = Duty::Idle;
        self.linger();
    }

    /// Has `settle` run again if a fault has hit it, or work that it left behind, since it last began.
    pub(super) fn review_settling(&mut self) {
        let settler = self.queue.worker(Actor::Settle);
        let has_met_fault = settler.incarnation.is_some_and(|incarnation| self.queue.lives[incarnation].has_met_fault);
        if settler.duty == Duty::Idle && has_met_fault && settler.delivery.is_some_and(|run| run + 1 < MOST_RUNS) {
            let at = self.impose_wait(self.rules.settle_again_after);
            self.queue.worker_mut(Actor::Settle).duty = Duty::Due(at, FaultSet::NONE);
        }
    }
}
