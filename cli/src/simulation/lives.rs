//! The lives of the workers: whose each is, how it stands, and how it ends.

use super::queue::Duty;
use super::{Command, Incarnation, Phase, Simulation};
use crate::model::{Actor, Ending, FaultKind, Moment, Operation};

impl Simulation {
    /// Which worker this is an incarnation of, and how many of that worker's came before it.
    pub fn lineage(&self, incarnation: Incarnation) -> (Actor, usize) {
        let actor = self.actor_of(incarnation);
        (actor, self.queue.lives[..incarnation].iter().filter(|life| life.actor == actor).count())
    }

    /// The incarnation whose turn it is, for a back end that cannot tell whose a thread is.
    pub fn holder(&self) -> Option<Incarnation> {
        self.queue.worker(self.turns.holder()).incarnation.filter(|_| self.phase == Phase::Deliveries)
    }

    /// The living incarnation of worker A, if this is one of worker B.
    pub fn first_worker_beside(&self, incarnation: Incarnation) -> Option<Incarnation> {
        self.queue.living(Actor::A).filter(|_| self.actor_of(incarnation) == Actor::B)
    }

    /// Whether it has crashed, or has been stopped at the end.
    pub fn is_dead(&self, incarnation: Incarnation) -> bool {
        self.queue.lives[incarnation].is_dead
    }

    /// How many incarnations the workers have had, and whether anything has crashed.
    pub fn incarnations(&self) -> (usize, bool) {
        let has_crashed = |call: &Operation| call.suffered(FaultKind::Crash);
        let lives = self.queue.lives.iter().filter(|life| life.actor != Actor::Settle);
        (lives.count(), self.recording.operations.iter().any(has_crashed))
    }

    /// How many workers are in a delivery or a restart. `settle` counts as one.
    pub fn busy_workers(&self) -> usize {
        Actor::ALL.iter().filter(|actor| self.queue.is_busy(**actor)).count()
    }

    /// Whether the sender has repeated the message that this incarnation has last been given.
    #[cfg(all(feature = "wire", unix))]
    pub fn has_duplicate(&self, incarnation: Incarnation) -> bool {
        let delivery = self.queue.worker(self.actor_of(incarnation)).delivery;
        delivery.is_some_and(|index| self.recording.deliveries[index].faults.contains(&FaultKind::DuplicateDelivery))
    }

    /// Whether a second worker has a part in this scenario.
    pub fn is_contended(&self) -> bool {
        let second = self.queue.worker(Actor::B);
        second.incarnation.is_some() || second.duty != Duty::Idle
    }

    /// The event that `boot` has succeeded.
    pub fn booted(&mut self, incarnation: Incarnation) {
        let life = &mut self.queue.lives[incarnation];
        life.has_booted = true;
        let actor = life.actor;
        self.queue.worker_mut(actor).boot_failure = None;
    }

    /// The event that an incarnation starts or stops awaiting a future that a `cancellation` could drop.
    pub fn set_cancellable(&mut self, incarnation: Incarnation, is_cancellable: bool) {
        self.queue.lives[incarnation].is_cancellable = is_cancellable;
    }

    /// Ends an incarnation. Its calls that wait learn of it when they ask again.
    pub fn retire(&mut self, incarnation: Incarnation) {
        self.queue.lives[incarnation].is_dead = true;
        for (id, _) in self.calls.iter().filter(|(_, call)| call.incarnation == Some(incarnation)) {
            self.turns.withdraw(*id);
            self.commands.push_back(Command::Resume(*id));
        }
    }

    /// The worker of which this is a life.
    pub fn actor_of(&self, incarnation: Incarnation) -> Actor {
        self.queue.lives[incarnation].actor
    }

    /// Kills an incarnation.
    pub fn crash(&mut self, incarnation: Incarnation) {
        self.ended(incarnation, Ending::Crashed);
        // It waits no longer, even if it is never unwound.
        let (actor, now) = (self.actor_of(incarnation), Moment { tick: self.ticks, elapsed: self.now() });
        // The call that has brought the crash is not among the open ones while it does so.
        let open = self.recording.operations.iter_mut().filter(|call| call.actor == actor && call.answered.is_none());
        open.filter(|call| call.site.kind.touches_world()).for_each(|call| _ = call.dropped.get_or_insert(now));
        self.commands.push_back(Command::Kill(incarnation));
        self.retire(incarnation);
    }
}
