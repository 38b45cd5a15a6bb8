//! The loop that moves a scenario on: at every rest it makes the simulation's next move.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::engine::{Engine, lock};
use super::host::{self, Scene};
use super::patience::{Patience, Situation};
use super::runtime;
use crate::boundary::children::{self, Kin};
use crate::boundary::watch::{self, Threads, Watch};
use crate::boundary::{self, clock, outside};
use crate::model::{Gap, HangCause, Premise, Stop};
use crate::simulation::{LIMITS_FOR_WAITS, Move, Phase, Rest};

/// The longest real wait between two looks at the threads and the time limit.
const POLL: Duration = Duration::from_millis(1);
/// Where timers cannot be seen, a worker for which the clock moves in strides of this waits for ever.
const ENDLESS_STRIDE: Duration = Duration::from_secs(200 * 24 * 3600);
/// How long, by the scenario's clock, the workers get to drop what they hold at the end.
const STOP_LIMIT: Duration = Duration::from_secs(60);

/// A stride in which the clocks are read this often, to no effect, has set off a burst of ticks.
const READS_OF_A_BURST: u64 = 16_384;
/// After a crash that ran no `Drop`, a worker that gets nowhere for this long waits for what the dead one holds in
/// another process.
const STRANDED: Duration = Duration::from_secs(1);

/// What to drive the scenario towards.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// One of the world's functions has returned, which the closure tells.
    Returned(&'a dyn Fn(&Engine) -> bool),
    /// The same, and what it started has come to rest.
    Rested(&'a dyn Fn(&Engine) -> bool),
    /// No message needs another delivery, nor `settle` another run, and the work that they left is idle.
    Delivered(&'a Arc<Scene>),
    /// The workers have ended, or are stuck. Unless it is hurried, what other processes owe them is waited for.
    Stopped { is_hurried: bool },
}

pub(super) struct Conductor {
    watch: Watch,
    patience: Patience,
    time_limit: Duration,
    /// When the time limit began, and how much real time since then the scenario itself has asked to wait.
    limited_since: Instant,
    excused: Duration,
    interrupted: &'static AtomicBool,
    /// Whether to give up when the harness is interrupted. `setup` and tear-down run to their end.
    pub is_interruptible: bool,
    /// What the count of traffic with other processes was when the clock last moved.
    traffic: u64,
    /// Likewise the count of news.
    news: u32,
    /// The counts of news and of traffic, and when either last changed.
    progress: ((u32, u64), Instant),
}

impl Conductor {
    pub fn new(time_limit: Duration, interrupted: &'static AtomicBool) -> Self {
        Self {
            watch: Watch::new(),
            patience: Patience::new(time_limit / 2),
            time_limit,
            limited_since: Instant::now(),
            excused: Duration::ZERO,
            interrupted,
            is_interruptible: true,
            traffic: 0,
            news: 0,
            progress: ((0, 0), Instant::now()),
        }
    }

    /// Gives what follows the whole time limit.
    pub fn restart_time_limit(&mut self) {
        (self.limited_since, self.excused, self.progress.1) = (Instant::now(), Duration::ZERO, Instant::now());
    }

    pub fn drive(&mut self, goal: Goal<'_>) -> Result<(), Stop> {
        let stop_by = clock::elapsed() + STOP_LIMIT;
        loop {
            let mut engine = lock();
            self.check(&engine)?;
            if matches!(goal, Goal::Returned(is_done) if is_done(&engine)) {
                return Ok(());
            }
            let (commands, news) = (std::mem::take(&mut engine.left_over), engine.simulation.news());
            drop(engine);
            if let Goal::Delivered(scene) = goal {
                commands.into_iter().try_for_each(|command| host::carry_out(scene, command))?;
            }
            let Some(threads) = self.watch.await_rest(news) else { continue };

            let mut engine = lock();
            self.check(&engine)?;
            let is_blocked = engine.hosts.iter().filter(|it| it.has_job && !it.is_gone).count() > engine.pending.len();
            if engine.rouse_runtimes(is_blocked) {
                continue;
            }
            let kin = outside::look_at_children();
            kin.refused.as_deref().map_or(Ok(()), |host| Err(super::call::refusal(host)))?;
            if kin.is_waking {
                drop(engine);
                watch::await_input(Duration::ZERO);
                continue;
            }
            if (children::has_any() && watch::await_input(Duration::ZERO)) || fire_next(&mut engine, &kin) {
                continue;
            }
            let outside = outside::standing(&kin);
            if outside.is_connected && self.is_stranded(&engine, outside.traffic) {
                return Err(Stop::hang(HangCause::Deadlock));
            }
            let rest = Rest { has_traffic: outside.traffic != self.traffic, ..describe(&engine, &threads, &kin, goal) };
            if self.time_used(&engine) > self.time_limit
                && matches!(goal, Goal::Delivered(_))
                && engine.simulation.is_drained()
            {
                engine.simulation.qualify(Gap::StillAtWork("background work".to_owned()));
                return Ok(());
            }
            let next = engine.simulation.plan(&rest);
            if threads.has_yielders && !matches!(next, Move::Turn(_)) {
                watch::resume_yielders();
                continue;
            }
            let is_done = match (goal, next) {
                (Goal::Stopped { .. }, Move::Advance(to)) => to > stop_by,
                (Goal::Stopped { is_hurried }, _) => {
                    let is_stuck = outside.owed.is_empty() && threads.unseen.iter().all(|it| it.is_computing);
                    !rest.is_world_busy || is_stuck || is_hurried
                }
                _ => next == Move::Finish && matches!(engine.simulation.phase(), Phase::Setup | Phase::Over),
            };
            if is_done {
                return Ok(());
            }
            let situation = Situation { engine: &engine, threads: &threads, outside: &outside, rest: &rest };
            let pause = self.patience.pause_before(next, &situation, &self.watch);
            if !pause.is_zero() {
                let is_imposed =
                    matches!(next, Move::Turn(_) | Move::NextMessage | Move::Finish) || engine.simulation.is_stalled();
                drop(engine);
                self.wait(pause.min(POLL), is_imposed, next == Move::Deadlock && !threads.unseen.is_empty());
                continue;
            }
            // A reply may have come since the threads were looked at, and then no longer counts as owed.
            if outside.traffic > 0 && watch::await_input(Duration::ZERO) {
                continue;
            }
            self.patience.caveats(next, &situation).into_iter().for_each(|caveat| engine.simulation.qualify(caveat));
            match next {
                Move::Finish => {
                    note_sleepers(&mut engine);
                    return Ok(());
                }
                Move::Deadlock => return Err(Stop::hang(HangCause::Deadlock)),
                Move::Advance(to) if engine.is_clock_real => {
                    let left = to.saturating_sub(engine.simulation.now());
                    engine.simulation.make(Move::Advance(Duration::ZERO), &rest);
                    drop(engine);
                    watch::await_input(left.min(20 * POLL));
                }
                Move::Advance(to) => {
                    self.traffic = outside.traffic;
                    if !self.cuts_bursts_short(&mut engine) {
                        advance(&mut engine, to, &rest);
                    }
                }
                Move::Turn(_) | Move::NextMessage => engine.simulation.make(next, &rest),
            }
            self.patience.note_move();
        }
    }

    /// Fails if the scenario must not go on.
    fn check(&self, engine: &Engine) -> Result<(), Stop> {
        // Background work that rests now and then is no hang, and the next rest ends it.
        let grace = if engine.simulation.is_drained() { self.time_limit / 4 } else { Duration::ZERO };
        if let Some(stop) = engine.simulation.stop() {
            Err(stop.clone())
        } else if self.is_interruptible && self.interrupted.load(Ordering::Relaxed) {
            Err(Stop::Interrupted)
        } else if self.time_used(engine) > self.time_limit + grace {
            Err(Stop::hang(HangCause::TimeLimit))
        } else {
            Ok(())
        }
    }

    /// The real time that counts against the limit.
    fn time_used(&self, engine: &Engine) -> Duration {
        let imposed = match engine.is_clock_real {
            true => engine.simulation.imposed(),
            false if children::has_any() => engine.simulation.now().min(self.time_limit * LIMITS_FOR_WAITS),
            false => Duration::ZERO,
        };
        self.limited_since.elapsed().saturating_sub(self.excused + imposed)
    }

    /// Ends the time for background work if a stride has only had a ticker make up for all the ticks that it skipped.
    fn cuts_bursts_short(&mut self, engine: &mut Engine) -> bool {
        let (simulation, reads) = (&mut engine.simulation, clock::take_reads());
        let has_news = std::mem::replace(&mut self.news, simulation.news()) != simulation.news();
        let is_burst = reads > READS_OF_A_BURST && !has_news && simulation.is_in_overtime();
        if is_burst {
            let minutes = Duration::from_secs(simulation.now().as_secs() / 60 * 60);
            simulation.qualify(Premise::Overtime.of(humantime::format_duration(minutes).to_string()));
            simulation.cut_background_work_short();
        }
        is_burst
    }

    /// Whether a worker has been frozen, and nothing has happened for long since.
    fn is_stranded(&mut self, engine: &Engine, traffic: u64) -> bool {
        if engine.frozen.is_empty() {
            return false;
        }
        let counts = (engine.simulation.news(), traffic);
        if counts != self.progress.0 {
            self.progress = (counts, Instant::now());
        }
        let is_awaited = engine.simulation.busy_workers() > 0 || engine.simulation.phase() == Phase::Over;
        let waited = self.progress.1.elapsed();
        is_awaited && waited > STRANDED && waited > STRANDED * self.watch.crowding()
    }

    /// Waits in real time.
    fn wait(&mut self, limit: Duration, is_imposed: bool, moves_clock: bool) {
        let since = Instant::now();
        let has_input = watch::await_input(limit);
        // While a stall or a daemon is waited out, or a call is kept from its turn, the target is not the slow one.
        self.excused += if is_imposed { since.elapsed() } else { Duration::ZERO };
        // A thread whose wait cannot be seen may be waiting for the clock, and nothing else would move that.
        let mut engine = lock();
        if moves_clock && !has_input && !engine.is_clock_real {
            let to = engine.simulation.now() + limit;
            advance(&mut engine, to, &Rest::default());
        }
    }
}

/// Ends a stall that is over, or fires the timers that have been due the longest. False if there is none.
fn fire_next(engine: &mut Engine, kin: &Kin) -> bool {
    let now = engine.simulation.now();
    let childs_timer = kin.next_timer().filter(|at| *at <= now);
    if engine.simulation.end_stall() || watch::fire_timers(childs_timer.unwrap_or(now)) {
        return true;
    }
    childs_timer.inspect(|_| children::fire_timer()).is_some()
}

fn describe(engine: &Engine, threads: &Threads, kin: &Kin, goal: Goal<'_>) -> Rest {
    let is_world_busy = match goal {
        Goal::Returned(is_done) | Goal::Rested(is_done) => !is_done(engine),
        Goal::Stopped { .. } => engine.hosts.iter().any(|host| host.is_retired && !host.is_gone),
        Goal::Delivered(_) => false,
    };
    // With no boundary a runtime's timers cannot be seen, so the clock feels its way.
    let stride = Some(engine.simulation.stride()).filter(|stride| !boundary::is_owned() && *stride < ENDLESS_STRIDE);
    let timer = |seen: Option<Duration>, of_worker: bool| {
        let mut hosts = engine.hosts.iter().filter(|host| host.process.incarnation.is_some() == of_worker);
        let unseen = stride.filter(|_| hosts.any(|host| host.is_polling || host.has_tasks()));
        seen.into_iter().chain(unseen.map(|stride| engine.simulation.now() + stride)).min()
    };
    Rest {
        worker_timer: timer(threads.worker_timer, true).into_iter().chain(kin.worker_timer).min(),
        world_timer: timer(threads.world_timer, false).into_iter().chain(kin.world_timer).min(),
        server_timer: kin.server_timer,
        is_world_busy,
        has_background: threads.has_worker_helpers || engine.has_tasks(true) || kin.has_workers,
        has_traffic: false,
    }
}

fn advance(engine: &mut Engine, to: Duration, rest: &Rest) {
    let by = to.saturating_sub(engine.simulation.now());
    engine.simulation.make(Move::Advance(to), rest);
    clock::advance(to);
    for host in (0..engine.hosts.len()).filter(|_| !boundary::is_owned()) {
        if let Some(runtime) = &engine.hosts[host].runtime {
            runtime::advance(runtime, by);
            engine.wake(host);
        }
    }
}

/// Notes the threads that have yet to wake from their first sleep, on a clock that no other run can hurry.
fn note_sleepers(engine: &mut Engine) {
    for thread in watch::first_sleepers()
        .into_iter()
        .filter(|thread| engine.is_clock_real && !thread.is_dead())
        .collect::<Vec<_>>()
    {
        engine.simulation.qualify(Gap::StillAtWork(watch::describe(thread)));
    }
}
