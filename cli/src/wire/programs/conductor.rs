//! The loop that moves a scenario on: whenever the processes are at rest, it makes the simulation's next move.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use tokio::sync::mpsc;

use super::shared_state::{Presence, SharedState};
use super::threads::Members;
use super::worker::Worker;
use super::world::{Servers, World};
use crate::interrupts::is_interrupted;
use crate::model::{Gap, HangCause, Stop};
use crate::simulation::{Command, Incarnation, Move, Rest};
use crate::wire::protocols::listener::{Task, hear_out};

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

pub(super) struct Conductor<'a> {
    world: Arc<World>,
    shared: Arc<SharedState>,
    servers: &'a Servers,
    workers: BTreeMap<Incarnation, (mpsc::UnboundedSender<Option<u32>>, Task)>,
    /// The real time that each delivery gets.
    time_limit: Duration,
    /// When the latest delivery began, and how much waiting the scenario had imposed by then.
    delivered: (Instant, Duration),
    /// How many turns have been given since then.
    turns: u32,
    /// When a worker was last at work.
    worked_at: Instant,
    /// The simulation's count of news, and when that last changed.
    news: (u32, Instant),
    /// Whether to wait out the whole of `quiet` at the end.
    pub is_patient: bool,
    /// Whether a process was left at the end, which might have done more.
    pub has_left_process: bool,
}

impl<'a> Conductor<'a> {
    pub fn new(
        world: Arc<World>,
        shared: Arc<SharedState>,
        servers: &'a Servers,
        time_limit: Duration,
        is_patient: bool,
    ) -> Self {
        let (now, workers) = (Instant::now(), BTreeMap::new());
        let (delivered, news) = ((now, Duration::ZERO), (0, now));
        Self {
            world,
            shared,
            servers,
            workers,
            time_limit,
            delivered,
            turns: 0,
            worked_at: now,
            news,
            is_patient,
            has_left_process: false,
        }
    }

    /// Drives the deliveries to their end.
    pub async fn deliver(&mut self) -> Result<(), Stop> {
        self.shared.lock().simulation.begin_deliveries(self.world.program().messages.len() as u32);
        loop {
            self.carry_out_commands().await;
            self.check()?;
            match self.step().await {
                None => return Ok(()),
                Some(Duration::ZERO) => tokio::task::yield_now().await,
                Some(pause) => drop(tokio::time::timeout(pause, self.shared.changed.notified()).await),
            }
        }
    }

    /// Waits until `settle` is to run, and gives as which incarnation. None once it need not run again.
    pub async fn await_settling(shared: &SharedState) -> Option<Incarnation> {
        loop {
            if let Some(Command::Settle(incarnation)) = shared.lock().commands.pop_front() {
                return Some(incarnation);
            }
            match Self::make_turn(shared) {
                Move::Finish => return None,
                Move::Turn(_) => tokio::task::yield_now().await,
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Gives their turns to the calls that are made while `settle` runs, until that is to be killed.
    pub async fn attend(shared: &SharedState) {
        while !matches!(shared.lock().commands.pop_front(), Some(Command::Kill(_))) {
            Self::make_turn(shared);
            drop(tokio::time::timeout(POLL, shared.changed.notified()).await);
        }
    }

    /// Lets a call go on or `settle` start, if that is the next move, which it gives.
    fn make_turn(shared: &SharedState) -> Move {
        let (rest, simulation) = (Rest::default(), &mut shared.lock().simulation);
        let next = if simulation.end_stall() { Move::Deadlock } else { simulation.plan(&rest) };
        if let Move::Turn(_) = next {
            simulation.make(next, &rest);
        }
        next
    }

    /// Kills every worker.
    pub async fn stop_workers(&mut self) {
        while let Some(incarnation) = self.workers.keys().next().copied() {
            self.kill(incarnation).await;
        }
    }

    async fn kill(&mut self, incarnation: Incarnation) {
        if let Some((_, mut task)) = self.workers.remove(&incarnation) {
            self.shared.lock().touch(incarnation).program.upgrade().inspect(|process| process.group.kill());
            task.0.abort();
            let _ = (&mut task.0).await;
        }
        self.shared.lock().touch(incarnation).port = None;
    }

    async fn carry_out_commands(&mut self) {
        loop {
            let Some(command) = self.shared.lock().commands.pop_front() else { return };
            match command {
                Command::Deliver(incarnation, message) => {
                    let (orders, _) = self.workers.entry(incarnation).or_insert_with(|| {
                        let (orders, received) = mpsc::unbounded_channel();
                        let worker = Worker::new(self.world.clone(), self.shared.clone(), incarnation);
                        (orders, Task::spawn(worker.run(received)))
                    });
                    let _ = orders.send(message);
                    let mut state = self.shared.lock();
                    state.touch(incarnation).is_working = true;
                    // A service that keeps ending and starting must not renew its time for ever.
                    if message.is_some() || state.workers.len() <= 8 {
                        (self.delivered, self.turns) = ((Instant::now(), state.simulation.imposed()), 0);
                    }
                }
                Command::Shutdown(incarnation) => {
                    let mut state = self.shared.lock();
                    let worker = state.touch(incarnation);
                    (worker.is_stopping, worker.is_signalled) = (true, true);
                    worker.program.upgrade().inspect(|process| process.group.terminate());
                }
                Command::Kill(incarnation) | Command::Stop(incarnation) => self.kill(incarnation).await,
                // No call on a wire is offered these, and `settle` comes after the deliveries.
                Command::Resume(_) | Command::Cancel(_) | Command::Skew(_) | Command::Settle(_) => {}
            }
        }
    }

    /// Fails if the scenario must not go on.
    fn check(&mut self) -> Result<(), Stop> {
        let state = self.shared.lock();
        let simulation = &state.simulation;
        if simulation.news() != self.news.0 {
            self.news = (simulation.news(), Instant::now());
        }
        if let Some(stop) = simulation.stop() {
            return Err(stop.clone());
        } else if is_interrupted() {
            return Err(Stop::Interrupted);
        } else if simulation.busy_workers() == 0 {
            return Ok(());
        }
        self.worked_at = Instant::now();
        if self.delivered.0.elapsed() <= self.time_limit + (simulation.imposed() - self.delivered.1) {
            return Ok(());
        }
        let program = self.world.program();
        let is_down = state.workers.len() == 1 && state.workers.values().all(|worker| worker.port.is_none());
        let is_unfaulted = state.workers.values().all(|worker| !worker.has_failed_call && !worker.is_stopping);
        let Some(command) = program.config.serve.as_ref().filter(|_| is_down && is_unfaulted) else {
            return Err(Stop::hang(HangCause::TimeLimit));
        };
        let what = if program.speaks_stdio() { "answer `initialize`" } else { "listen on `$PORT`" };
        let limit = humantime::format_duration(self.time_limit);
        Err(Stop::Failed(format!("`{command}` did not {what} within {limit}, which `--timeout` raises")))
    }

    /// Makes the next move if it is time. Gives how long to wait before another look, or none at the end.
    async fn step(&mut self) -> Option<Duration> {
        let (rest, needs_rest) = (Rest::default(), {
            let mut state = self.shared.lock();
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
                let longest = self.world.program().config.redeliver_after();
                if !state.simulation.is_stalled() && state.simulation.busy_workers() == 0 {
                    let now = state.simulation.now() + left.saturating_sub(longest);
                    state.simulation.set_now(now);
                }
                return Some(left.min(SLOW_POLL));
            }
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
        let backends: Vec<i32> = self
            .shared
            .lock()
            .workers
            .values()
            .flat_map(|worker| worker.exchanges.values().flatten().copied())
            .collect();
        let mut blocked = Vec::new();
        for server in self.servers.values().filter(|_| !backends.is_empty()) {
            blocked.extend(server.blocked(&backends).await);
        }
        let mut state = self.shared.lock();
        let state = &mut *state;
        let mut is_at_rest = state.commands.is_empty();
        for (incarnation, worker) in &mut state.workers {
            let is_held = state.held.values().any(|(caller, _)| *caller == Some(*incarnation));
            let rests = state.simulation.is_dead(*incarnation) || rests(worker, is_held, &blocked, self.time_limit / 2);
            worker.is_signalled &= !rests;
            is_at_rest &= rests;
        }
        is_at_rest
    }
}

/// The process groups of `worker` that have not ended.
fn groups(worker: &Presence) -> Vec<Pid> {
    let processes = [&worker.program, &worker.sender].into_iter().filter_map(std::sync::Weak::upgrade);
    processes.filter(|process| !process.is_gone()).map(|process| process.group.id()).collect()
}

/// Whether `worker` waits: at a site, for one of the `blocked` backends, or for something that cannot be seen.
fn rests(worker: &mut Presence, is_held: bool, blocked: &[i32], patience: Duration) -> bool {
    let since = |time: Option<Instant>| time.map_or(Duration::MAX, |time| time.elapsed());
    if !worker.exchanges.is_empty() {
        let is_blocked = |backend: &Option<i32>| backend.is_some_and(|backend| blocked.contains(&backend));
        return worker.exchanges.values().all(is_blocked) || since(worker.heard_at) > SLOW_UPSTREAM.max(patience / 2);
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
