//! Whose turn it is, and who waits for theirs or for the clock.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::caller::Caller;
use super::host::HostId;
use crate::model::{Actor, FaultKind, SiteKind};

/// What a worker is doing about the current message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Duty {
    #[default]
    Idle,
    /// A concurrent delivery is on its way. It arrives when the turn is passed to it, and at the
    /// latest when the other worker's delivery ends. Until then it does not hold up the clock.
    Expected,
    /// The message comes at this time, brought about by these faults.
    Due(Duration, [Option<FaultKind>; 2]),
    Delivering,
    /// Its delivery has ended, and the conductor has yet to decide what follows.
    Ended,
    /// It has crashed, and has no message to handle but a `boot` to run.
    Restart,
    /// It is running that `boot`.
    Booting,
}

#[derive(Default)]
pub(super) struct Worker {
    /// Its current incarnation, which may have crashed.
    pub host: Option<HostId>,
    pub duty: Duty,
    /// Its latest delivery, as an index into the recording.
    pub delivery: Option<usize>,
    /// How often a restart has failed.
    pub failed_boots: u32,
}

/// Identifies one wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Until {
    /// Its actor has the turn. Calls from a worker's own thread go first, in order of arrival, and
    /// have no rank. Other threads arrive in a race, so their calls are ranked by their content.
    Turn { rank: Option<u128> },
    /// The clock reads this.
    Time(Duration),
}

pub(super) struct Waiter {
    ticket: Ticket,
    pub caller: Caller,
    pub until: Until,
    waker: Waker,
}

/// What has happened since a worker was preempted at a call.
#[derive(Clone, Copy)]
struct Preemption {
    at_read: bool,
    calls: u32,
    writes: u32,
}

#[derive(Default)]
pub(super) struct Turns {
    workers: [Worker; 2],
    /// 0 for A and 1 for B.
    holder: usize,
    /// Set while time passes. Everyone whom it wakes must come to rest before anyone goes on.
    pub is_suspended: bool,
    preemption: Option<Preemption>,
    pub waiters: Vec<Waiter>,
    tickets: u64,
}

pub(super) const WORKERS: [Actor; 2] = [Actor::A, Actor::B];

/// Where a worker is in [`WORKERS`].
pub(super) fn position_of(actor: Actor) -> usize {
    usize::from(actor == Actor::B)
}

impl Turns {
    pub fn worker(&self, actor: Actor) -> &Worker {
        &self.workers[position_of(actor)]
    }

    pub fn worker_mut(&mut self, actor: Actor) -> &mut Worker {
        &mut self.workers[position_of(actor)]
    }

    pub fn holder(&self) -> Actor {
        WORKERS[self.holder]
    }

    /// The worker that does not hold the turn.
    pub fn rival(&self) -> Actor {
        WORKERS[1 - self.holder]
    }

    /// Whether a second worker has a part in this scenario.
    pub fn is_contended(&self) -> bool {
        self.workers[1].host.is_some() || self.workers[1].duty != Duty::Idle
    }

    /// How many workers are in a delivery or a restart.
    pub fn busy_workers(&self) -> usize {
        self.workers.iter().filter(|worker| matches!(worker.duty, Duty::Delivering | Duty::Booting)).count()
    }

    fn next_in_line(&self, actor: Actor) -> Option<usize> {
        let ranked = self.waiters.iter().enumerate().filter_map(|(position, waiter)| match waiter.until {
            Until::Turn { rank } if waiter.caller.actor == actor => Some((rank, waiter.ticket, position)),
            _ => None,
        });
        ranked.min().map(|(.., position)| position)
    }

    /// Whether `actor` would do something now if it had the turn.
    pub fn is_ready(&self, actor: Actor, now: Duration) -> bool {
        let is_due = match self.worker(actor).duty {
            _ if actor == Actor::Settle => false,
            Duty::Due(at, _) => at <= now,
            duty => duty == Duty::Restart,
        };
        is_due || self.next_in_line(actor).is_some()
    }

    /// Whether the holder could be preempted now.
    pub fn rival_could_run(&self, now: Duration) -> bool {
        self.worker(self.rival()).duty == Duty::Expected || self.is_ready(self.rival(), now)
    }

    /// Whether a call may go ahead without the conductor, whose decision would be the same.
    pub fn may_proceed(&self, caller: Caller, now: Duration) -> bool {
        if !caller.at_home || caller.actor == Actor::Settle {
            return caller.at_home;
        }
        let is_queued_ahead =
            |waiter: &Waiter| waiter.caller.actor == caller.actor && waiter.until == Until::Turn { rank: None };
        if caller.actor != self.holder() || self.waiters.iter().any(is_queued_ahead) {
            return false;
        }
        // A rival that waits on something unknown may have been woken just now, and be on its way here.
        let is_rival_accounted_for = || {
            !matches!(self.worker(self.rival()).duty, Duty::Delivering | Duty::Booting)
                || self.waiters.iter().any(|waiter| waiter.caller.actor == self.rival())
                || self.rival_could_run(now)
        };
        !self.is_contended() || (!self.is_suspended && is_rival_accounted_for())
    }

    /// Hands the turn to `actor`, and lets its first waiting call go. False if it has none.
    pub fn give(&mut self, actor: Actor) -> bool {
        if actor == self.rival() {
            (self.holder, self.preemption) = (1 - self.holder, None);
        }
        self.is_suspended = false;
        self.next_in_line(actor).map(|position| self.waiters.remove(position).waker.wake()).is_some()
    }

    /// Takes the turn from its holder, which is about to make a call of this kind.
    pub fn preempt(&mut self, kind: SiteKind) {
        self.holder = 1 - self.holder;
        self.preemption = Some(Preemption { at_read: kind == SiteKind::Read, calls: 0, writes: 0 });
    }

    /// Notes that the holder makes a call of this kind.
    pub fn count_call(&mut self, kind: SiteKind) {
        if let Some(preemption) = &mut self.preemption {
            preemption.calls += 1;
            preemption.writes += u32::from(kind == SiteKind::Write);
        }
    }

    /// Whether handing the turn back now gives a schedule that the search meets elsewhere: the holder
    /// has done nothing yet, or only reads that might as well come after the read that it preempted.
    pub fn is_switch_redundant(&self) -> bool {
        self.preemption.is_some_and(|since| since.calls == 0 || (since.at_read && since.writes == 0))
    }

    pub fn enqueue(&mut self, caller: Caller, until: Until) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.waiters.push(Waiter { ticket, caller, until, waker: Waker::noop().clone() });
        ticket
    }

    /// Ready once the wait is over.
    pub fn poll(&mut self, ticket: Ticket, waker: &Waker) -> Poll<()> {
        let Some(waiter) = self.waiters.iter_mut().find(|waiter| waiter.ticket == ticket) else {
            return Poll::Ready(());
        };
        waiter.waker.clone_from(waker);
        Poll::Pending
    }

    pub fn withdraw(&mut self, ticket: Ticket) {
        self.waiters.retain(|waiter| waiter.ticket != ticket);
    }

    /// Those who wait for the clock, with the time that they wait for.
    pub fn sleepers(&self) -> impl Iterator<Item = (Duration, &Waiter)> {
        self.waiters
            .iter()
            .filter_map(|waiter| if let Until::Time(at) = waiter.until { Some((at, waiter)) } else { None })
    }

    /// Wakes the first sleeper whose time has come. False if there is none.
    pub fn wake_sleeper(&mut self, now: Duration) -> bool {
        let due = self.sleepers().filter(|(at, _)| *at <= now).map(|(at, waiter)| (at, waiter.ticket)).min();
        let position = self.waiters.iter().position(|waiter| due.is_some_and(|(_, ticket)| ticket == waiter.ticket));
        position.map(|position| self.waiters.remove(position).waker.wake()).is_some()
    }

    /// Ends every wait of a host that has died.
    pub fn release_all(&mut self, host: HostId) {
        self.waiters.extract_if(.., |waiter| waiter.caller.host == Some(host)).for_each(|waiter| waiter.waker.wake());
    }
}
