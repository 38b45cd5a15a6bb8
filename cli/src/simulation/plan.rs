//! What happens when all the code under test is at rest: the turn passes, the clock moves, or the phase ends.

use std::time::Duration;

use super::queue::Duty;
use super::{Command, Phase, Simulation};
use crate::model::{Actor, Premise, Stuck};

const OVERTIME: Duration = Duration::from_secs(25 * 3600);

/// What a back end knows at a rest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rest {
    /// When the next timer of any worker is set for.
    pub worker_timer: Option<Duration>,
    /// The same for the world.
    pub world_timer: Option<Duration>,
    /// Whether one of the world's functions, such as `setup`, has yet to return.
    pub is_world_busy: bool,
    /// Whether a worker has tasks or threads beside its deliveries.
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
        let over = self.turns.next_stall().filter(|(until, _)| *until <= self.now() && self.phase != Phase::Over);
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
        let is_last = !is_delivering || self.queue.is_drained;
        // Between messages the world's timers matter only if a worker's task may be waiting on them.
        let world_timer = rest.world_timer.filter(|_| !is_over || is_last || rest.has_background);
        match self.next_time(rest.worker_timer, world_timer, is_over) {
            Some(at) if !is_over || at <= self.linger_until => Move::Advance(at),
            Some(at) if is_delivering && is_last => self.cut_off(at),
            _ if is_over && is_last => Move::Finish,
            _ if is_over => Move::NextMessage,
            _ if is_expected => Move::Turn(Actor::B),
            _ => Move::Deadlock,
        }
    }

    /// The move when the time for background work is up, and its next timer is set for `at`.
    fn cut_off(&mut self, at: Duration) -> Move {
        // Each stride doubles the overtime, so that a ticker takes few of them.
        let to = at.max(self.now() + self.now().saturating_sub(self.linger_until));
        self.cutoff = Some(self.linger_until);
        if !self.rules.has_overtime {
            return Move::Finish;
        } else if at <= self.linger_until + OVERTIME {
            return Move::Advance(to);
        }
        self.qualify(Premise::Overtime.of(""));
        Move::Finish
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
                self.polling.note_round(rest.has_traffic);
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

    /// When something next happens by the clock.
    fn next_time(&self, workers: Option<Duration>, world: Option<Duration>, is_over: bool) -> Option<Duration> {
        let stall = self.turns.next_stall().map(|(until, _)| until);
        let imposed = stall.into_iter().chain(self.queue.next_due()).min().filter(|_| self.phase != Phase::Over);
        // A ticker must not hold up a scenario that only waits for another time.
        let only_waits = is_over || imposed.is_some();
        let thin =
            |at, is_world, may_be_late| if may_be_late { self.polling.thin(at, is_world, self.now()) } else { at };
        let world = world.map(|at| thin(at, true, only_waits || workers.is_some()));
        [imposed, workers.map(|at| thin(at, false, only_waits)), world].into_iter().flatten().min()
    }
}
