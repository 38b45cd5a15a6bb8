//! Whose turn it is, and which calls wait for theirs or for the clock.

use std::time::Duration;

use super::CallId;
use crate::model::{Actor, SiteKind};

/// A sequence of calls within one worker, which may race the worker's others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strand {
    /// The function that the harness called.
    Main,
    /// A task, by any number that tells it from the others.
    Task(usize),
    /// A thread, likewise.
    Thread(usize),
}

/// A call that waits.
#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub call: CallId,
    pub actor: Actor,
    pub strand: Strand,
    /// Whether it is a read or a write.
    pub touches_world: bool,
    /// Whether it has let the worker's other strands go first.
    pub has_yielded: bool,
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
    /// Whether B holds the turn, and not A.
    is_with_b: bool,
    /// Set while time passes. Everyone whom it wakes must come to rest before anyone goes on.
    pub is_suspended: bool,
    preemption: Option<Preemption>,
    /// The strand that made the latest call. It goes on for as long as it can, unless the scenario says otherwise.
    latest: Option<Strand>,
    /// The calls that wait for the turn, in order of arrival.
    line: Vec<Waiter>,
    /// The calls that stall, with the time at which they go on.
    stalls: Vec<(Duration, Waiter)>,
    /// Likewise the polls that come too fast, which may go on later than that.
    pauses: Vec<(Duration, Waiter)>,
}

impl Turns {
    pub fn holder(&self) -> Actor {
        if self.is_with_b { Actor::B } else { Actor::A }
    }

    /// The worker that does not hold the turn.
    pub fn rival(&self) -> Actor {
        if self.is_with_b { Actor::A } else { Actor::B }
    }

    fn line_of(&self, actor: Actor) -> impl Iterator<Item = &Waiter> {
        self.line.iter().filter(move |waiter| waiter.actor == actor)
    }

    /// Whether a call of `actor` waits for the turn.
    pub fn is_in_line(&self, actor: Actor) -> bool {
        self.line_of(actor).next().is_some()
    }

    /// Whether a call of `actor` waits for the turn or for the clock.
    pub fn is_waiting(&self, actor: Actor) -> bool {
        self.is_in_line(actor) || self.delayed().any(|waiter| waiter.actor == actor)
    }

    /// Whether a call of `actor`'s main strand waits for the turn.
    pub fn is_main_in_line(&self, actor: Actor) -> bool {
        self.line_of(actor).any(|waiter| waiter.strand == Strand::Main)
    }

    /// Whether another of `actor`'s strands than this one could go first, and has not just let this one do so.
    pub fn has_sibling(&self, actor: Actor, strand: Strand) -> bool {
        let could_go = |waiter: &Waiter| !waiter.has_yielded || self.latest.is_some();
        self.line_of(actor).any(|waiter| waiter.strand != strand && waiter.touches_world && could_go(waiter))
    }

    /// Hands the turn to `actor`, and gives the call that is to go, if one waits.
    pub fn give(&mut self, actor: Actor) -> Option<CallId> {
        if actor == self.rival() {
            (self.is_with_b, self.preemption) = (!self.is_with_b, None);
        }
        self.is_suspended = false;
        let rank =
            |waiter: &&Waiter| (waiter.has_yielded, waiter.strand != Strand::Main, Some(waiter.strand) != self.latest);
        let call = self.line_of(actor).min_by_key(rank)?.call;
        self.withdraw(call);
        Some(call)
    }

    /// Takes the turn from its holder, which is about to make a call of this kind.
    pub fn preempt(&mut self, kind: SiteKind) {
        self.is_with_b = !self.is_with_b;
        self.preemption = Some(Preemption { at_read: kind == SiteKind::Read, calls: 0, writes: 0 });
    }

    /// Notes that the holder makes a read or a write.
    pub fn count_call(&mut self, kind: SiteKind, strand: Strand) {
        self.latest = Some(strand);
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

    pub fn line_up(&mut self, waiter: Waiter) {
        self.latest = self.latest.filter(|_| !waiter.has_yielded);
        self.line.push(waiter);
    }

    pub fn stall(&mut self, waiter: Waiter, until: Duration) {
        self.stalls.push((until, waiter));
    }

    pub fn pause(&mut self, waiter: Waiter, until: Duration) {
        self.pauses.push((until, waiter));
    }

    fn delayed(&self) -> impl Iterator<Item = &Waiter> {
        self.stalls.iter().chain(&self.pauses).map(|(_, waiter)| waiter)
    }

    /// Whether `call` waits for the turn or for the clock.
    pub fn holds(&self, call: CallId) -> bool {
        self.line.iter().chain(self.delayed()).any(|waiter| waiter.call == call)
    }

    pub fn withdraw(&mut self, call: CallId) {
        self.line.retain(|waiter| waiter.call != call);
        self.stalls.retain(|(_, waiter)| waiter.call != call);
        self.pauses.retain(|(_, waiter)| waiter.call != call);
    }

    /// The call whose stall ends first, and when.
    pub fn next_stall(&self) -> Option<(Duration, CallId)> {
        self.stalls.iter().map(|(until, waiter)| (*until, waiter.call)).min()
    }

    /// The same for a pause.
    pub fn next_pause(&self) -> Option<(Duration, CallId)> {
        self.pauses.iter().map(|(until, waiter)| (*until, waiter.call)).min()
    }
}
