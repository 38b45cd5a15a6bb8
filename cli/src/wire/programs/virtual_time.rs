//! A scenario on the supervisor's clock, which moves only when every process rests.
//!
//! The only waits in real time are for what the supervisor cannot see: a server that retrial has not started.

use std::time::{Duration, Instant};

use super::shared_state::{SharedState, State};
use super::world::World;
use crate::model::{Actor, Gap, HangCause, Premise, Stop, WallClock};
use crate::simulation::{Move, Rest};
use crate::supervisor::{Connection, Endpoint, Family, Sight, Supervisor};
use crate::wire::protocols::gate::Awaited;
use crate::wire::protocols::listener::run_dry;

/// How long one look waits for the processes to sleep. No request is read meanwhile.
const GLANCE: Duration = Duration::from_millis(2);
const POLL: Duration = Duration::from_millis(1);
/// How long what is not known to be owed is waited for: a name to be looked up, or a reply that may not come at all.
const GRACE: Duration = Duration::from_millis(50);
/// How long one call waits for the reply to another call of its worker, and how long a deadlock must last.
const SIBLING: Duration = Duration::from_millis(250);
const DEADLOCK: Duration = Duration::from_secs(1);
/// A queue's worker does not say when it is up. So its first message comes once it has no timer left within this time.
const WARM_UP: Duration = Duration::from_secs(3);

pub(super) struct VirtualTime<'a> {
    world: &'a World,
    shared: &'a SharedState,
    supervisor: &'a Supervisor,
    wall_clock: WallClock,
    time_limit: Duration,
    /// When anything last ran, when the latest move was made, and when the clock last moved.
    stirred_at: Instant,
    moved_at: Instant,
    advanced_at: Instant,
    /// Since when the processes have run with nothing on their wires, and whether one is taken never to stop.
    restless_since: Option<Instant>,
    is_spinning: bool,
    /// Their connections to other processes, and when anything last passed over those.
    outside: (Vec<Connection>, Instant),
    /// Whether a timer of a worker has fired since the clock last moved.
    has_woken_worker: bool,
}

impl<'a> VirtualTime<'a> {
    pub fn new(
        world: &'a World,
        shared: &'a SharedState,
        supervisor: &'a Supervisor,
        wall_clock: WallClock,
        time_limit: Duration,
    ) -> Self {
        let now = Instant::now();
        Self {
            world,
            shared,
            supervisor,
            wall_clock,
            time_limit,
            stirred_at: now,
            moved_at: now,
            advanced_at: now,
            restless_since: None,
            is_spinning: false,
            outside: (Vec::new(), now),
            has_woken_worker: false,
        }
    }

    /// Makes the next move if it is time. Gives how long to wait before another look, or none at the end.
    pub async fn step(&mut self) -> Result<Option<Duration>, Stop> {
        let sight = match self.look().await {
            Ok(sight) => sight,
            Err(pause) => {
                self.stirred_at = Instant::now();
                return Ok(Some(pause));
            }
        };
        let (backends, activity) = {
            let state = self.shared.lock();
            (state.backends(), state.activity)
        };
        let blocked = self.world.blocked(&backends).await;
        let mut state = self.shared.lock();
        // A reply that has come meanwhile has ended the rest.
        if state.activity != activity {
            return Ok(Some(Duration::ZERO));
        }
        let workers: Vec<Family> =
            state.workers.values().flat_map(|it| it.processes()).map(|it| it.group.family()).collect();
        let rest = Rest {
            worker_timer: sight.next_timer(|family| workers.contains(&family)),
            server_timer: sight.next_timer(|family| !workers.contains(&family)),
            has_background: sight.families.iter().any(|(family, _)| workers.contains(family)),
            has_traffic: self.has_woken_worker,
            ..Rest::default()
        };
        let now = state.simulation.now();
        if !state.lulls.is_empty() && self.is_owed(&state, &blocked, Move::Turn(Actor::A)) {
            return Ok(Some(POLL));
        } else if state.release_lulls() {
            return Ok(Some(Duration::ZERO));
        } else if sight.next_timer(|_| true).is_some_and(|at| at <= now) {
            // After a stride several are due, and what one sets off must be over before a timeout for that fires.
            if self.is_owed(&state, &blocked, Move::Turn(Actor::A)) {
                return Ok(Some(POLL));
            }
            self.fire_timer(&rest, now);
            return Ok(Some(Duration::ZERO));
        } else if state.simulation.end_stall() {
            return Ok(Some(Duration::ZERO));
        }
        let next = state.simulation.plan(&rest);
        if self.is_owed(&state, &blocked, next) {
            return Ok(Some(POLL));
        }
        let is_warming_up =
            matches!(next, Move::Advance(to) if to <= WARM_UP) && self.world.program().config.work.is_some();
        // A second worker must get its message before the turn goes back, or the two would never race.
        if !is_warming_up && state.release_calm_waiters(next) {
            return Ok(Some(Duration::ZERO));
        }
        match next {
            Move::Deadlock if self.stirred_at.elapsed() < DEADLOCK => return Ok(Some(POLL)),
            Move::Deadlock => return Err(Stop::hang(HangCause::Deadlock)),
            _ if self.is_spinning && (next == Move::Finish || state.simulation.is_in_overtime()) => {
                state.simulation.qualify(Gap::StillAtWork("a process that never rests".to_owned()));
                return Ok(None);
            }
            Move::Finish => {
                if awaits_other_process(&state, &blocked) {
                    // A worker that pulls its jobs may always be in a long poll.
                    state.simulation.qualify(match self.world.program().config.work {
                        Some(_) => Premise::Guess.of(Gap::AWAITS_REPLY),
                        None => Gap::StillAtWork(Gap::AWAITS_REPLY.to_owned()).into(),
                    });
                }
                return Ok(None);
            }
            _ => state.simulation.make(next, &rest),
        }
        if let Move::Advance(_) = next {
            self.advance(now, state.simulation.now());
            self.fire_timer(&rest, state.simulation.now());
        }
        self.moved_at = Instant::now();
        Ok(Some(Duration::ZERO))
    }

    /// Fires the first of the timers that `rest` has, if one is due.
    fn fire_timer(&mut self, rest: &Rest, now: Duration) {
        let is_due = |timer: Option<Duration>| timer.is_some_and(|at| at <= now);
        if is_due(rest.worker_timer) || is_due(rest.server_timer) {
            self.has_woken_worker |= is_due(rest.worker_timer);
            self.supervisor.fire_timer();
        }
    }

    /// Has the processes' clock follow the simulation's, from one time to another.
    fn advance(&mut self, from: Duration, to: Duration) {
        self.supervisor.advance(to, self.wall_clock.leap(to) - self.wall_clock.leap(from));
        (self.advanced_at, self.has_woken_worker) = (Instant::now(), false);
    }

    /// The processes, if they rest and the proxies have taken in all that they sent. Otherwise how long to wait.
    async fn look(&mut self) -> Result<Sight, Duration> {
        let (activity, is_unheard) = {
            let state = self.shared.lock();
            (state.activity, state.workers.values().flat_map(|it| it.processes()).any(|process| process.is_unheard()))
        };
        let is_dry = run_dry().await;
        let mut sight = self.supervisor.look(GLANCE, self.world.proxies());
        let mut state = self.shared.lock();
        self.take_note(&mut state, &mut sight);
        let is_active = !is_dry || state.activity != activity || !state.commands.is_empty();
        if is_active || sight.is_asleep {
            self.restless_since = None;
        }
        let is_coming_up = |port: u16| state.listeners.contains(&Endpoint::Port(port));
        if state.workers.values().any(|worker| worker.port.is_none() && worker.promised_port.is_some_and(is_coming_up))
        {
            return Err(POLL);
        } else if !sight.is_asleep && !is_active {
            return self.bear_with_restless(&mut state, sight).ok_or(Duration::ZERO);
        } else if is_active || !sight.is_at_rest {
            return Err(Duration::ZERO);
        }
        if is_unheard { Err(Duration::from_micros(1)) } else { Ok(sight) }
    }

    fn take_note(&mut self, state: &mut State, sight: &mut Sight) {
        state.listeners = std::mem::take(&mut sight.listeners);
        sight.escape.iter().for_each(|reason| state.simulation.lack_supervisor(reason));
        if sight.is_at_rest && sight.outside != self.outside.0 {
            self.outside = (std::mem::take(&mut sight.outside), Instant::now());
        }
        // A Unix socket is mostly the system's own, such as that of its cache of names. Before any worker, it is `setup`.
        let visited = sight.visited.iter().filter(|to| matches!(to, Endpoint::Port(_) | Endpoint::Remote(_)));
        for peer in visited.filter(|_| !state.workers.is_empty()).map(Endpoint::to_string).collect::<Vec<_>>() {
            state.simulation.speak_to_other_clock(&peer, false);
            state.simulation.qualify(Premise::Traffic.of(peer));
        }
    }

    /// Lets time pass while the processes compute. Gives `sight` if the scenario is to go on beside them.
    fn bear_with_restless(&mut self, state: &mut State, sight: Sight) -> Option<Sight> {
        let run = self.restless_since.get_or_insert_with(Instant::now).elapsed();
        // After this long the clock runs as the real one does, as they may be waiting for it.
        let (simulation, long_run) = (&mut state.simulation, self.time_limit / 4);
        let is_all_that_goes_on = simulation.busy_workers() > 0 && state.held.is_empty() && !simulation.is_contended();
        if !is_all_that_goes_on && run > if self.is_spinning { GRACE } else { self.time_limit / 2 } {
            simulation.qualify(Premise::Guess.of("a process that never rests"));
            (self.is_spinning, self.restless_since) = (true, None);
            return Some(sight);
        } else if run > long_run {
            let (now, passed) = (simulation.now(), self.advanced_at.elapsed().min(run - long_run));
            simulation.set_now(now + passed);
            self.advance(now, now + passed);
            self.supervisor.fire_timer();
        }
        None
    }

    /// Whether `next` has to wait for a process that the supervisor does not see. `blocked` backends wait for a lock.
    fn is_owed(&self, state: &State, blocked: &[i32], next: Move) -> bool {
        let simulation = &state.simulation;
        let (is_awaited, long) = (simulation.busy_workers() > 0, self.time_limit / 4);
        let patience = |is_sure: bool| match next {
            Move::Deadlock => Duration::MAX,
            _ if !is_sure => GRACE,
            Move::Turn(_) if !simulation.is_contended() => SIBLING,
            Move::Advance(_) if is_awaited && !simulation.is_stalled() => Duration::MAX,
            _ => long,
        };
        let is_pending = |(awaited, since): &(Awaited, Instant)| match &awaited.upstream {
            None => false,
            Some(_) if waits_for_lock(awaited, blocked) => false,
            Some(upstream) if state.listeners.contains(upstream) => awaited.is_by_name && since.elapsed() < GRACE,
            Some(_) => since.elapsed() < patience(!awaited.is_open_ended),
        };
        let (connections, since) = &self.outside;
        let is_unanswered = connections.iter().any(|connection| connection.is_unanswered);
        let may_come = !connections.is_empty() && since.elapsed() < patience(is_unanswered);
        // Once a timer's whole length has passed in real time, it would have fired in production too.
        let waited = self.moved_at.max(self.stirred_at).elapsed();
        let has_expired = matches!(next, Move::Advance(to) if waited >= to.saturating_sub(simulation.now()));
        !has_expired
            && (may_come || state.workers.values().flat_map(|worker| worker.exchanges.values()).any(is_pending))
    }
}

/// Whether a living worker's call is due a reply from a process that the supervisor does not see.
fn awaits_other_process(state: &State, blocked: &[i32]) -> bool {
    let callers =
        state.workers.iter().filter(|(life, worker)| worker.open_calls > 0 && !state.simulation.is_dead(**life));
    callers.flat_map(|(_, worker)| worker.exchanges.values()).any(|(awaited, _)| {
        awaited.upstream.as_ref().is_some_and(|upstream| !state.listeners.contains(upstream))
            && !awaited.is_open_ended
            && !waits_for_lock(awaited, blocked)
    })
}

fn waits_for_lock(awaited: &Awaited, blocked: &[i32]) -> bool {
    awaited.backend.is_some_and(|backend| blocked.contains(&backend))
}
