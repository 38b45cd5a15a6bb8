//! The loop that moves a scenario on: at every rest it passes the turn, moves the clock, or ends.

use std::time::{Duration, Instant};

use super::deliveries::Deliveries;
use super::os::Wait;
use super::outcome::{Caveat, Hang, HangCause, Stop};
use super::patience::{Intent, Patience, real_timeout};
use super::state::{Phase, State};
use super::sync::Guard;
use super::turns::{Duty, WORKERS};
use super::watch::{Rest, Watch};
use crate::model::Actor;

/// How often to look again while waiting for something real.
const POLL: Duration = Duration::from_micros(500);
/// A thread that spins sees the clock follow real time in steps of this.
const SPIN_STEP: Duration = Duration::from_millis(20);
/// Timers that fire this often with nothing to show for it, while the scenario merely waits for a
/// time of its own, are tickers. From then on the clock moves in growing strides.
const WORLD_IDLE_STEPS: u32 = 256;
const WORKER_IDLE_STEPS: u32 = 4_096;
/// Where timers cannot be seen, a worker that has waited this long waits for ever.
const ETERNITY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What to drive the scenario towards.
pub(super) enum Goal<'a> {
    /// One of the world's functions has returned, which the closure tells.
    Returned(&'a dyn Fn(&State) -> bool),
    /// The same, and what it started has come to rest.
    Rested(&'a dyn Fn(&State) -> bool),
    /// `settle` has returned, and the work that it left is idle.
    Settled,
    /// The current message needs no more deliveries, and the work that they left is idle.
    Delivered(&'a mut Deliveries),
    /// The same, and so is the world's.
    Drained(&'a mut Deliveries),
}

enum Move {
    Turn(Actor),
    Advance(Duration),
    Finish,
    GiveUp,
}

/// The time since anything was last recorded.
#[derive(Default)]
struct Idle {
    tick: u32,
    /// What the clock read then.
    since: Duration,
    /// How often the clock has moved since.
    steps: u32,
}

pub(super) struct Conductor {
    pub watch: Watch,
    patience: Patience,
    idle: Idle,
    /// How many hosts had died at the latest rest.
    mourned: usize,
}

impl Conductor {
    pub fn new() -> Self {
        Self { watch: Watch::new(), patience: Patience::new(), idle: Idle::default(), mourned: 0 }
    }

    /// Gives what follows `limit` of real time.
    pub fn allow(&mut self, limit: Duration) {
        self.watch.deadline = Instant::now() + limit;
    }

    pub fn drive(&mut self, mut goal: Goal<'_>) -> Result<(), Stop> {
        loop {
            let Some((mut state, rest)) =
                self.watch.await_rest(|state| matches!(goal, Goal::Returned(done) if done(state)))?
            else {
                return Ok(());
            };
            self.note_survivors(&mut state, &rest);
            if let Goal::Delivered(deliveries) | Goal::Drained(deliveries) = &mut goal {
                deliveries.review(&mut state);
            }
            if wake_one_due(&mut state, &rest) {
                continue;
            }
            let next = self.plan(&goal, &state, &rest);
            let intent = match next {
                Move::Turn(_) => Intent::Turn,
                Move::Advance(to) => Intent::Advance(to - state.now().min(to)),
                Move::Finish if !matches!(goal, Goal::Returned(_) | Goal::Rested(_)) => Intent::Finish,
                Move::Finish => {
                    self.note_world(&state, &rest);
                    return Ok(());
                }
                Move::GiveUp => Intent::GiveUp,
            };
            if self.patience.holds_back(intent, &state, &rest, self.watch.inspector.as_mut()) {
                // While the scenario's own stall is waited out, the target is not the slow one.
                let (is_imposed, since) = (state.turns.sleepers().next().is_some(), Instant::now());
                let mut state = state.wait_for_change(POLL);
                state.excused += if is_imposed { since.elapsed() } else { Duration::ZERO };
                continue;
            }
            if !matches!(intent, Intent::Turn) && self.patience.leaves_reply_behind(&state, &rest) {
                state.qualify(Caveat::UnseenReply);
            }
            match (next, &mut goal) {
                (Move::Turn(actor), goal) => {
                    if let (false, Goal::Delivered(deliveries) | Goal::Drained(deliveries)) =
                        (state.turns.give(actor), goal)
                    {
                        deliveries.start(&mut state, actor)?;
                    }
                }
                (Move::Advance(to), _) => {
                    if real_timeout(intent, &state, &rest).is_some_and(|limit| limit > state.background_limit()) {
                        state.qualify(Caveat::RealTimeout);
                    }
                    self.advance(state, &rest, to);
                }
                (Move::Finish, _) => {
                    if self.patience.leaves_thread_behind(&state, &rest) {
                        state.qualify(Caveat::UnseenWork);
                    }
                    return Ok(());
                }
                (Move::GiveUp, _) => return Err(Stop::Hang(Hang { cause: HangCause::Deadlock, stuck: Vec::new() })),
            }
        }
    }

    fn plan(&mut self, goal: &Goal<'_>, state: &State, rest: &Rest) -> Move {
        let (turns, now) = (&state.turns, state.now());
        let is_expected = state.phase == Phase::Deliveries && turns.worker(Actor::B).duty == Duty::Expected;
        let has_been_passed_to = |actor: Actor| is_expected && actor == Actor::B && turns.holder() == actor;
        let mut actors = [turns.holder(), turns.rival(), Actor::Settle].into_iter();
        let ready = actors.find(|actor| has_been_passed_to(*actor) || turns.is_ready(*actor, now));
        if let Some(actor) = ready.filter(|_| state.phase != Phase::Over) {
            return Move::Turn(actor);
        }
        if is_expected && turns.worker(Actor::A).duty != Duty::Delivering {
            return Move::Turn(Actor::B);
        }

        let due = WORKERS
            .iter()
            .filter_map(|actor| if let Duty::Due(at, _) = turns.worker(*actor).duty { Some(at) } else { None })
            .min();
        let is_over = match goal {
            Goal::Returned(done) | Goal::Rested(done) if done(state) => return Move::Finish,
            Goal::Returned(_) | Goal::Rested(_) => false,
            Goal::Settled => true,
            Goal::Delivered(_) | Goal::Drained(_) => turns.busy_workers() == 0 && due.is_none(),
        };
        // Between messages the world's timers matter only if a worker's task may be waiting on them.
        let heeds_world = !is_over
            || matches!(goal, Goal::Drained(_) | Goal::Settled)
            || state.hosts.iter().any(|host| host.worker.is_some() && host.has_tasks());
        let sleepers = turns.sleepers().filter(|(_, sleeper)| heeds_world || sleeper.caller.host.is_some());
        let imposed = sleepers.map(|(at, _)| at).chain(due).min();

        // A ticker must not hold up a scenario that only waits for a time of its own.
        let timer = self.next_timer(state, rest, heeds_world, is_over || imposed.is_some());
        let spin = (rest.is_forced && !is_over).then_some(now + SPIN_STEP);
        match [imposed, timer, spin].into_iter().flatten().min() {
            Some(at) if !is_over || at <= state.linger_until => Move::Advance(at),
            _ if is_over => Move::Finish,
            _ if is_expected => Move::Turn(Actor::B),
            _ => Move::GiveUp,
        }
    }

    /// When the next of the runtimes' timers is to fire.
    fn next_timer(&mut self, state: &State, rest: &Rest, heeds_world: bool, thins_tickers: bool) -> Option<Duration> {
        let now = state.now();
        if self.idle.tick != state.ticks {
            self.idle = Idle { tick: state.ticks, since: now, steps: 0 };
        }
        let idle_for = now - self.idle.since;
        let stride = now + Duration::from_millis((idle_for.as_millis() as u64 / 16).max(1));
        if self.watch.inspector.is_none() && !rest.is_total && idle_for < ETERNITY {
            // Timers cannot be seen, so the clock feels its way.
            return Some(stride);
        }
        let timers = rest.timers.iter().filter_map(|&(host, at)| {
            let is_worker = state.hosts[host].worker.is_some();
            let is_ticker = self.idle.steps > if is_worker { WORKER_IDLE_STEPS } else { WORLD_IDLE_STEPS };
            (is_worker || heeds_world).then_some(if is_ticker && thins_tickers { stride.max(at) } else { at })
        });
        timers.min()
    }

    fn advance(&mut self, mut state: Guard, rest: &Rest, to: Duration) {
        let by = to.saturating_sub(state.now());
        state.turns.is_suspended = true;
        if state.options.real_clock {
            drop(state.wait_for_change(by.min(SPIN_STEP)));
            return;
        }
        state.recording.elapsed = to;
        state.hosts.iter().for_each(|host| host.advance_clock(by));
        self.idle.steps += 1;
        self.patience.note_clock_moved();
        if self.watch.inspector.is_none() {
            state.hosts.iter_mut().filter(|host| host.parked_at.is_some()).for_each(|host| host.wake());
        } else {
            wake_one_due(&mut state, rest);
        }
    }

    fn note_world(&mut self, state: &State, rest: &Rest) {
        if state.phase == Phase::Setup && !rest.is_total {
            self.patience.note_world(state, rest);
            if let Some(inspector) = &mut self.watch.inspector {
                inspector.adopt_children();
            }
        }
    }

    /// After a crash, the threads that merely wait for work can only be woken by the living.
    fn note_survivors(&mut self, state: &mut State, rest: &Rest) {
        let dead = state.hosts.iter().filter(|host| host.is_dead).count();
        if std::mem::replace(&mut self.mourned, dead) != dead {
            state.survivors.extend(
                rest.others.iter().filter(|other| matches!(other.wait, Wait::Lock(_, None))).map(|other| other.thread),
            );
        }
    }
}

/// Wakes one thread whose time has come. They go one at a time, so that they cannot race.
fn wake_one_due(state: &mut State, rest: &Rest) -> bool {
    let now = state.now();
    if state.turns.wake_sleeper(now) {
        return true;
    }
    let due = rest.timers.iter().filter(|(_, at)| *at <= now).map(|(host, at)| (*at, *host)).min();
    due.map(|(_, host)| state.hosts[host].wake()).is_some()
}
