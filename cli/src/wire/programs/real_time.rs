//! A scenario on the real clock, where it has to be guessed when the processes are at rest.

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::shared_state::{Presence, SharedState};
use super::threads::Members;
use super::world::World;
use crate::model::Gap;
use crate::simulation::{Move, Phase, Rest};
use crate::wire::protocols::gate::Awaited;
use crate::wire::protocols::listener::hear_out;

/// The time between two looks at the processes, and at the time limit while nothing else needs a look.
const POLL: Duration = Duration::from_millis(4);
const SLOW_POLL: Duration = Duration::from_millis(50);
/// A worker in a delivery whose threads have all slept for this long is waiting for something that is no wire.
const IDLE: Duration = Duration::from_millis(60);
/// The same, where the system does not show threads.
const BLIND_IDLE: Duration = Duration::from_millis(500);
/// The same, for a worker between deliveries.
const BRIEF: Duration = Duration::from_millis(4);
/// An upstream that takes this long may be waiting for the other worker.
const SLOW_UPSTREAM: Duration = Duration::from_secs(1);

/// With two workers the clock stands still while they work, so that which is due first does not depend on their
/// speed. After this many turns it runs on, since one may be polling for the other.
const TIMELESS_TURNS: u32 = 32;

pub(super) struct RealTime<'a> {
    world: &'a World,
    shared: &'a SharedState,
    time_limit: Duration,
    /// The usual wait for a redelivery.
    gap: Duration,
    /// How many turns have been given since the latest delivery began.
    pub turns: u32,
    /// When a worker was last at work.
    worked_at: Instant,
    /// The simulation's count of news, and when that last changed.
    news: (u32, Instant),
    /// Whether to wait out the whole of `quiet` at the end.
    pub is_patient: bool,
    /// Whether a process was left at the end, which might have done more.
    pub has_left_process: bool,
}

impl<'a> RealTime<'a> {
    pub fn new(
        world: &'a World,
        shared: &'a SharedState,
        time_limit: Duration,
        gap: Duration,
        is_patient: bool,
    ) -> Self {
        let (worked_at, news) = (Instant::now(), (0, Instant::now()));
        Self { world, shared, time_limit, gap, turns: 0, worked_at, news, is_patient, has_left_process: false }
    }

    /// Makes the next move if it is time. Gives how long to wait before another look, or none at the end.
    pub async fn step(&mut self) -> Option<Duration> {
        let (rest, needs_rest) = (Rest::default(), {
            let mut state = self.shared.lock();
            if state.simulation.news() != self.news.0 {
                self.news = (state.simulation.news(), Instant::now());
            }
            if state.simulation.busy_workers() > 0 {
                self.worked_at = Instant::now();
            }
            if state.simulation.end_stall() {
                return Some(Duration::ZERO);
            }
            let is_timeless = state.simulation.is_contended() && self.turns < TIMELESS_TURNS;
            state.horizon = if is_timeless { state.simulation.now() } else { Duration::MAX };
            state.simulation.is_contended() || state.workers.values().any(|worker| worker.is_signalled)
        });
        if needs_rest && !self.is_at_rest().await {
            return Some(POLL);
        }
        let next = self.shared.lock().simulation.plan(&rest);
        self.shared.lock().horizon = match next {
            Move::Advance(to) => to,
            Move::Turn(_) if needs_rest => Duration::ZERO,
            _ => Duration::MAX,
        };
        match next {
            Move::Deadlock => return Some(if needs_rest { POLL } else { SLOW_POLL }),
            Move::Advance(to) => {
                let mut state = self.shared.lock();
                state.simulation.make(Move::Advance(Duration::ZERO), &rest);
                let left = to.saturating_sub(state.simulation.now());
                // Nobody can wait for a key to expire, so beyond the usual wait only the ledger's clock moves.
                if !state.simulation.is_stalled() && state.simulation.busy_workers() == 0 {
                    let now = state.simulation.now() + left.saturating_sub(self.gap);
                    state.simulation.set_now(now);
                }
                return Some(left.min(SLOW_POLL));
            }
            Move::Finish if self.shared.lock().simulation.phase() == Phase::Settle => {}
            Move::NextMessage | Move::Finish => {
                if !self.has_fallen_quiet(next == Move::Finish).await {
                    return Some(POLL);
                }
                // The look at the processes may have let a call arrive.
                if self.shared.lock().simulation.plan(&rest) != next {
                    return Some(Duration::ZERO);
                }
            }
            Move::Turn(_) => self.turns += 1,
        }
        self.shared.lock().simulation.make(next, &rest);
        (next != Move::Finish).then_some(Duration::ZERO)
    }

    /// Whether the work that deliveries have left behind is done, or has had its time.
    async fn has_fallen_quiet(&mut self, is_last: bool) -> bool {
        let quiet = self.world.program().config.quiet();
        let (is_patient, has_open_call) = {
            let state = self.shared.lock();
            let living = || state.workers.iter().filter(|(incarnation, _)| !state.simulation.is_dead(**incarnation));
            self.has_left_process = living().any(|(_, worker)| !groups(worker).is_empty());
            let is_patient = self.is_patient || state.may_retry_later || !state.background.is_empty();
            (is_last && is_patient && self.has_left_process, living().any(|(_, worker)| worker.open_calls > 0))
        };
        if self.worked_at.elapsed() > (3 * quiet).max(self.time_limit / 2) {
            self.shared.lock().simulation.qualify(Gap::StillAtWork("background work that never fell quiet".to_owned()));
            return true;
        }
        self.is_patient |= is_patient;
        !has_open_call && (!is_patient || self.news.1.elapsed() >= quiet) && self.is_at_rest().await
    }

    /// Whether no worker can get on before the simulation makes a move.
    async fn is_at_rest(&self) -> bool {
        let last_heard = || self.shared.lock().workers.values().filter_map(|worker| worker.heard_at).max();
        let before = last_heard();
        if !self.looks_at_rest().await {
            return false;
        }
        // A process also sleeps on a request that this thread has had no time to read yet.
        hear_out().await;
        last_heard() == before
    }

    async fn looks_at_rest(&self) -> bool {
        let backends = self.shared.lock().backends();
        let blocked = self.world.blocked(&backends).await;
        let mut state = self.shared.lock();
        let state = &mut *state;
        let mut is_at_rest = state.commands.is_empty();
        for (incarnation, worker) in &mut state.workers {
            let is_held = state.held.values().any(|(caller, _)| caller == incarnation);
            let rests = state.simulation.is_dead(*incarnation) || rests(worker, is_held, &blocked, self.time_limit / 2);
            worker.is_signalled &= !rests;
            is_at_rest &= rests;
        }
        is_at_rest
    }
}

/// The process groups of `worker` that have not ended.
fn groups(worker: &Presence) -> Vec<Pid> {
    worker.processes().filter(|process| !process.is_gone()).map(|process| process.group.id()).collect()
}

/// Whether `worker` waits: at a site, for one of the `blocked` backends, or for something that cannot be seen.
fn rests(worker: &mut Presence, is_held: bool, blocked: &[i32], patience: Duration) -> bool {
    let since = |time: Option<Instant>| time.map_or(Duration::MAX, |time| time.elapsed());
    if worker.replies().next().is_some() {
        let is_blocked = |awaited: &Awaited| awaited.backend.is_some_and(|backend| blocked.contains(&backend));
        return worker.replies().all(is_blocked) || since(worker.heard_at) > SLOW_UPSTREAM.max(patience / 2);
    }
    let (groups, is_awaited) = (groups(worker), worker.is_working || worker.is_signalled);
    if (is_held && !worker.is_signalled) || (groups.is_empty() && !worker.is_working) {
        return true;
    }
    // A thread that computes for ever must not hold up the other worker.
    if since(worker.heard_at) > if is_awaited { patience } else { SLOW_UPSTREAM } {
        return true;
    }
    let needed = match (is_awaited, Members::are_visible()) {
        (true, false) => BLIND_IDLE,
        (false, true) => BRIEF,
        _ => IDLE,
    };
    let mut is_running = worker.members.is_running(&groups);
    if !is_running && since(worker.active_at) >= needed {
        worker.members.refresh(&groups, worker.active_at);
        is_running = worker.members.is_running(&groups);
    }
    if is_running {
        worker.active_at = Some(Instant::now());
    }
    since(worker.active_at) >= needed
}
