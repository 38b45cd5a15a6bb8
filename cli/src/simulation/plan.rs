//! What happens when all the code under test is at rest: the turn passes, the clock moves, or the phase ends.

use std::time::Duration;

use super::polling::Owner;
use super::queue::Duty;
use super::{Command, Phase, RECOVERY, Simulation};
use crate::model::{Actor, Premise, Stuck};

/// What a back end knows at a rest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rest {
    /// When the next timer of any worker is set for.
    pub worker_timer: Option<Duration>,
    /// The same for the world.
    pub world_timer: Option<Duration>,
    /// The same for the servers that have been started for the scenario.
    pub server_timer: Option<Duration>,
    /// Whether one of the world's functions, such as `setup`, has yet to return.
    pub is_world_busy: bool,
    /// Whether a worker has tasks, threads or processes beside its deliveries.
    pub has_background: bool,
    /// Whether another process has been spoken with since the clock last moved.
    pub has_traffic: bool,
}

/// What is to happen next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A call of this actor goes on, or its delivery starts.
    Turn(Actor),
    /// The clock moves to this time.
    Advance(Duration),
    /// The message is done with, and the next one is sent.
    NextMessage,
    /// The phase is over.
    Finish,
    /// Nothing that the simulation knows of can ever happen.
    Deadlock,
}

impl Simulation {
    /// Lets one call go on whose stall is over. False if there is none.
    pub fn end_stall(&mut self) -> bool {
        let first = self.turns.next_stall().into_iter().chain(self.turns.next_pause()).min();
        let over = first.filter(|(until, _)| *until <= self.now() && self.phase != Phase::Over);
        let Some((_, call)) = over else { return false };
        self.turns.withdraw(call);
        self.commands.push_back(Command::Resume(call));
        true
    }

    /// The next move. A back end may hold it back while it waits for something real, and then asks again.
    pub fn plan(&mut self, rest: &Rest) -> Move {
        let is_delivering = self.phase == Phase::Deliveries;
        match self.phase {
            Phase::Deliveries => self.review(),
            Phase::Settle => self.review_settling(),
            Phase::Setup | Phase::Over => {}
        }
        let is_expected = is_delivering && self.queue.is_expected(Actor::B);
        let has_been_passed_to = |actor: Actor| is_expected && actor == Actor::B && self.turns.holder() == actor;
        let mut actors = [self.turns.holder(), self.turns.rival(), Actor::Settle].into_iter();
        let ready = actors.find(|actor| has_been_passed_to(*actor) || self.is_ready(*actor));
        if let Some(actor) = ready.filter(|_| self.phase != Phase::Over) {
            return Move::Turn(actor);
        }
        if is_expected && self.queue.worker(Actor::A).duty != Duty::Delivering {
            return Move::Turn(Actor::B);
        }
        let is_over = match self.phase {
            Phase::Setup | Phase::Over if !rest.is_world_busy => return Move::Finish,
            Phase::Deliveries | Phase::Settle => self.busy_workers() == 0 && self.queue.next_due().is_none(),
            _ => !rest.is_world_busy,
        };
        self.polling.is_in_overtime = self.is_in_overtime();
        let is_last = !is_delivering || self.queue.is_drained;
        // Between messages the world's timers matter only if a worker's task may be waiting on them.
        let world_timer = rest.world_timer.filter(|_| !is_over || is_last || rest.has_background);
        let worker_timer = self.worker_timer(rest);
        let may_await_server = self.busy_workers() > 0 || rest.is_world_busy || rest.has_background;
        // What has waited for a server for four days waits for ever.
        let is_in_vain = !is_over && self.polling.stride(self.now()) > RECOVERY;
        let server_timer = rest.server_timer.filter(|_| may_await_server && !is_in_vain);
        let stopping = self.stopping_worker().filter(|_| is_delivering);
        let end = self.linger_until
            + if is_delivering && is_last && stopping.is_none() { self.rules.recovery } else { Duration::ZERO };
        let is_any_set =
            [worker_timer, world_timer, server_timer, self.imposed_timer()].iter().flatten().any(|at| *at <= end);
        match self.next_time([worker_timer, world_timer, server_timer], is_over) {
            Some(at) if !is_over => Move::Advance(at),
            Some(at) if is_any_set => Move::Advance(at.min(end)),
            _ if is_over && is_last && stopping.is_none() => self.finish(worker_timer.or(world_timer).is_some()),
            _ if is_over => Move::NextMessage,
            _ if is_expected => Move::Turn(Actor::B),
            _ => Move::Deadlock,
        }
    }

    fn finish(&mut self, has_timer_left: bool) -> Move {
        if self.phase == Phase::Deliveries {
            self.check_boots();
            self.is_cut_off |= has_timer_left && !self.rules.recovery.is_zero();
            if self.is_cut_off && self.rules.recovery == RECOVERY {
                self.qualify(Premise::Overtime.of("25 hours"));
            }
        }
        Move::Finish
    }

    /// Whether only background work is left.
    pub fn is_drained(&self) -> bool {
        self.phase == Phase::Deliveries && self.queue.is_drained && self.busy_workers() == 0
    }

    /// The same, and whether that has had the time which it gets between two messages.
    pub fn is_in_overtime(&self) -> bool {
        self.is_drained() && self.now() > self.linger_until
    }

    /// Ends the time for background work now, because more of it would cost too much.
    pub fn cut_background_work_short(&mut self) {
        self.linger_until = self.linger_until.min(self.now());
        self.rules.recovery = self.rules.recovery.min(Duration::from_nanos(1));
    }

    /// Makes the move that [`Self::plan`] gave for `rest`.
    pub fn make(&mut self, next: Move, rest: &Rest) {
        match next {
            Move::Turn(actor) => match self.turns.give(actor) {
                Some(call) => self.commands.push_back(Command::Resume(call)),
                None => self.start(actor),
            },
            Move::Advance(to) => {
                self.turns.is_suspended = true;
                let is_stride = self.worker_timer(rest).is_some_and(|at| at < to);
                self.polling.note_round(rest.has_traffic, self.busy_workers() > 0 || self.is_stalled(), is_stride);
                self.set_now(to.max(self.now()));
            }
            Move::NextMessage => self.send_next(),
            Move::Finish | Move::Deadlock => {}
        }
    }

    /// Whether a call stalls.
    pub fn is_stalled(&self) -> bool {
        self.turns.next_stall().is_some()
    }

    /// Whether a read or write is in its body, and not merely around a call that waits for its turn.
    pub fn is_in_body(&self) -> bool {
        self.open_bodies().any(|call| call.arrival.site.kind.touches_world() && !self.turns.is_waiting(call.actor))
    }

    /// Where each unfinished worker is.
    pub fn stuck(&self) -> Vec<Stuck> {
        let operations = &self.recording.operations;
        let locate = |actor: Actor| {
            let is_step =
                |index: &usize| operations[*index].actor == actor && operations[*index].site.kind.touches_world();
            let inside = self.open_bodies().filter_map(|open| open.index).rfind(is_step);
            Stuck { actor, call: inside.or_else(|| (0..operations.len()).rfind(is_step)), is_inside: inside.is_some() }
        };
        Actor::ALL.iter().copied().filter(|actor| self.queue.is_busy(*actor)).map(locate).collect()
    }

    /// Whether `actor` would do something now if it had the turn.
    pub(super) fn is_ready(&self, actor: Actor) -> bool {
        self.queue.is_due(actor, self.now()) || self.turns.is_in_line(actor)
    }

    /// The next timer of a worker, among which are a poll's pause and the wait for a restart.
    fn worker_timer(&self, rest: &Rest) -> Option<Duration> {
        let pause = self.turns.next_pause().map(|(until, _)| until).filter(|_| self.phase != Phase::Over);
        let restart = self.next_restart().filter(|_| matches!(self.phase, Phase::Deliveries | Phase::Settle));
        [rest.worker_timer, pause, restart].into_iter().flatten().min()
    }

    /// When the next wait ends that the scenario itself has asked for.
    fn imposed_timer(&self) -> Option<Duration> {
        let stall = self.turns.next_stall().map(|(until, _)| until);
        stall.into_iter().chain(self.queue.next_due()).min().filter(|_| self.phase != Phase::Over)
    }

    /// When something next happens by the clock.
    fn next_time(&self, [workers, world, servers]: [Option<Duration>; 3], is_over: bool) -> Option<Duration> {
        let imposed = self.imposed_timer();
        // A ticker must not hold up a scenario that only waits for another time.
        let only_waits = is_over || imposed.is_some();
        let timers = [
            (workers, Owner::Worker, only_waits),
            (world, Owner::World, only_waits || workers.is_some()),
            (servers, Owner::Server, true),
        ];
        let thin = |(at, owner, may_be_late): (Option<Duration>, _, _)| {
            at.map(|at| if may_be_late { self.polling.thin(at, owner, self.now()) } else { at })
        };
        timers.into_iter().filter_map(thin).chain(imposed).min()
    }
}
