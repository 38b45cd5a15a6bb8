//! The loop that moves a scenario on: it carries out the simulation's commands, and keeps the time limits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::real_time::RealTime;
use super::shared_state::SharedState;
use super::virtual_time::VirtualTime;
use super::worker::{Order, Worker};
use super::world::World;
use crate::interrupts::is_interrupted;
use crate::model::{Gap, HangCause, Stop};
use crate::simulation::{Command, Incarnation, LIMITS_FOR_WAITS, Phase};
use crate::wire::protocols::listener::Task;

/// What makes the simulation's moves.
pub(super) enum Time<'a> {
    Virtual(VirtualTime<'a>),
    Real(RealTime<'a>),
}

pub(super) struct Conductor<'a> {
    world: &'a Arc<World>,
    shared: &'a Arc<SharedState>,
    pub time: Time<'a>,
    workers: BTreeMap<Incarnation, (mpsc::UnboundedSender<Order>, Task)>,
    /// The real time that each delivery gets.
    time_limit: Duration,
    /// When the latest delivery began by the scenario's clock, and how much real time has counted against it since.
    delivered_at: Duration,
    used: Duration,
    checked_at: Instant,
}

impl<'a> Conductor<'a> {
    pub fn new(world: &'a Arc<World>, shared: &'a Arc<SharedState>, time: Time<'a>, time_limit: Duration) -> Self {
        let (workers, delivered_at, used) = Default::default();
        Self { world, shared, time, workers, time_limit, delivered_at, used, checked_at: Instant::now() }
    }

    /// Drives the deliveries to their end, and then `settle`.
    pub async fn play(&mut self) -> Result<(), Stop> {
        self.shared.lock().simulation.begin_deliveries(self.world.program().messages.len() as u32);
        self.drive().await?;
        if self.world.program().config.settle.is_some() {
            self.shared.lock().simulation.begin_settling();
            self.drive().await?;
        }
        Ok(())
    }

    async fn drive(&mut self) -> Result<(), Stop> {
        (self.used, self.checked_at) = (Duration::ZERO, Instant::now());
        loop {
            self.carry_out_commands().await;
            let pause = match (self.check(), &mut self.time) {
                (Ok(true), Time::Virtual(time)) => time.step().await,
                (Ok(true), Time::Real(time)) => Ok(time.step().await),
                (ended, _) => ended.map(|_| None),
            };
            match pause.map_err(|stop| self.blame(stop))? {
                None => return Ok(()),
                Some(pause) if pause < Duration::from_millis(1) => {
                    // That is less than a timer can wait, and enough for a thread of ours that has been woken.
                    std::thread::sleep(pause);
                    if let Time::Real(_) = self.time {
                        tokio::task::yield_now().await;
                    }
                }
                Some(pause) => drop(tokio::time::timeout(pause, self.shared.changed.notified()).await),
            }
        }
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
        let mut state = self.shared.lock();
        let worker = state.touch(incarnation);
        (worker.port, worker.promised_port) = (None, None);
    }

    async fn carry_out_commands(&mut self) {
        loop {
            let Some(command) = self.shared.lock().commands.pop_front() else { return };
            match command {
                Command::Deliver(incarnation, message) => self.give(incarnation, Order::Deliver(message)),
                Command::Settle(incarnation) => self.give(incarnation, Order::Settle),
                Command::Shutdown(incarnation) => {
                    let mut state = self.shared.lock();
                    let worker = state.touch(incarnation);
                    (worker.is_stopping, worker.is_signalled) = (true, true);
                    // A queue's worker stops its own pool, whose processes would drop their jobs at that signal.
                    let is_for_all = self.world.program().config.work.is_none();
                    worker.program.upgrade().inspect(|process| process.group.terminate(is_for_all));
                }
                Command::Kill(incarnation) | Command::Stop(incarnation) => self.kill(incarnation).await,
                // No call on a wire is offered these.
                Command::Resume(_) | Command::Cancel(_) | Command::Skew(_) => {}
            }
        }
    }

    fn give(&mut self, incarnation: Incarnation, order: Order) {
        let (orders, _) = self.workers.entry(incarnation).or_insert_with(|| {
            let (orders, received) = mpsc::unbounded_channel();
            (orders, Task::spawn(Worker::new(self.world.clone(), self.shared.clone(), incarnation).run(received)))
        });
        let _ = orders.send(order);
        let mut state = self.shared.lock();
        state.touch(incarnation).is_working = true;
        // On the real clock a service that keeps ending and starting must not renew its time for ever.
        if order != Order::Deliver(None) || state.workers.len() <= 8 || matches!(self.time, Time::Virtual(_)) {
            (self.delivered_at, self.used) = (state.simulation.now(), Duration::ZERO);
            if let Time::Real(time) = &mut self.time {
                time.turns = 0;
            }
        }
    }

    /// Whether the scenario is to go on. It fails if that must not count as its end.
    fn check(&mut self) -> Result<bool, Stop> {
        let simulation = &mut self.shared.lock().simulation;
        if let Some(stop) = simulation.stop() {
            return Err(stop.clone());
        } else if is_interrupted() {
            return Err(Stop::Interrupted);
        }
        let (is_virtual, passed) = (matches!(self.time, Time::Virtual(_)), self.checked_at.elapsed());
        self.checked_at += passed;
        if !simulation.is_stalled() && (is_virtual || simulation.busy_workers() > 0) {
            self.used += passed;
        }
        let waited = if is_virtual { simulation.now() - self.delivered_at } else { Duration::ZERO };
        if self.used <= self.time_limit + waited.min(self.time_limit * LIMITS_FOR_WAITS) {
            return Ok(true);
        } else if simulation.is_drained() {
            simulation.qualify(Gap::StillAtWork("background work".to_owned()));
            return Ok(false);
        }
        Err(Stop::hang(HangCause::TimeLimit))
    }

    /// A hang that no fault has had a part in, of a service that never came up or of `settle`, is no finding.
    fn blame(&self, stop: Stop) -> Stop {
        let (state, program) = (self.shared.lock(), self.world.program());
        let is_down = state.workers.len() == 1 && state.workers.values().all(|worker| worker.port.is_none());
        if !matches!(stop, Stop::Hang(_)) || state.simulation.has_had_fault() {
            return stop;
        }
        let limit = humantime::format_duration(self.time_limit);
        let what = if program.speaks_stdio() { "answer `initialize`" } else { "listen on `$PORT`" };
        match &program.config.serve {
            _ if state.simulation.phase() == Phase::Settle => {
                Stop::Failed("`settle` outran the time limit, which `--timeout` raises".to_owned())
            }
            Some(command) if is_down => {
                Stop::Failed(format!("`{command}` did not {what} within {limit}, which `--timeout` raises"))
            }
            _ => stop,
        }
    }
}
