//! A worker that has ended is started again, as whatever supervises it in production would do.

use std::time::Duration;

use super::Simulation;
use super::queue::{Duty, Queue, WORKERS};
use crate::model::{Actor, Gap, Obstacle};

impl Simulation {
    /// Has `actor` start again: at once the first time, and later and later if it keeps ending.
    pub(super) fn restart(&mut self, actor: Actor) {
        let (now, worker) = (self.now(), self.queue.worker_mut(actor));
        if let Some(pause) = self.rules.pause_before_restart(worker.restarts) {
            (worker.duty, worker.restarts) = (Duty::Restart(now + pause), worker.restarts + 1);
        }
    }

    /// The event that the `boot` of a restart has ended.
    pub(super) fn restarted(&mut self, actor: Actor, has_failed: bool) {
        let worker = self.queue.worker_mut(actor);
        (worker.duty, worker.failed_restarts) = (Duty::Idle, worker.failed_restarts + u32::from(has_failed));
        if has_failed && self.rules.redeliveries.is_none_or(|bound| worker.failed_restarts <= bound) {
            self.restart(actor);
        }
    }

    /// When the next worker starts again.
    pub(super) fn next_restart(&self) -> Option<Duration> {
        let time = |actor| if let Duty::Restart(at) = self.queue.worker(actor).duty { Some(at) } else { None };
        WORKERS.into_iter().filter_map(time).min()
    }

    /// A worker that has been asked to stop, and has not been replaced.
    pub(super) fn stopping_worker(&self) -> Option<Actor> {
        WORKERS.into_iter().find(|actor| self.queue.stopping(*actor).is_some())
    }

    /// A worker that could not boot handled nothing, so that nothing went wrong says nothing.
    pub(super) fn check_boots(&mut self) {
        let is_up = |queue: &Queue, actor| queue.living(actor).is_some_and(|life| queue.lives[life].has_booted);
        // The other worker may be what is in the way, as when both want one port.
        let is_any_up = WORKERS.into_iter().any(|actor| is_up(&self.queue, actor));
        let has_crashed = self.queue.lives.iter().any(|life| life.is_dead);
        for actor in WORKERS {
            match self.queue.worker_mut(actor).boot_failure.take() {
                Some(failure) if is_any_up => self.qualify(Gap::NoSecondWorker(failure)),
                Some(failure) if has_crashed => self.obstruct(Obstacle::CannotRestart(actor, failure)),
                _ => {}
            }
        }
    }
}
