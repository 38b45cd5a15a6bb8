//! A scenario from end to end: set-up, deliveries, settling, invariants and tear-down.

use std::sync::{Arc, Mutex, PoisonError};

use super::conductor::{Conductor, Goal};
use super::deliveries::{Deliveries, Stage};
use super::host::{self, HostId, Job, Local};
use super::outcome::{Checked, Hang, HangCause, Obstacle, Run, Stop, Stuck};
use super::state::{Phase, State};
use super::sync::lock;
use super::turns::{Duty, WORKERS};
use super::unwind;
use crate::contracts::{Judgement, Violation};
use crate::model::{Actor, Ending, Recording};
use crate::query::Trace;
use crate::registry::{Check, Hook, Hooks, Inputs, Shared};

const NOTHING: Inputs<'static> = Inputs { world: &(), worker: &(), message: &() };

pub(super) struct Lifecycle {
    hooks: Arc<Hooks>,
    conductor: Conductor,
    world_host: Option<HostId>,
}

impl Lifecycle {
    pub fn new(hooks: Hooks) -> Self {
        Self { hooks: Arc::new(hooks), conductor: Conductor::new(), world_host: None }
    }

    /// Runs `prepare`.
    pub fn prepare(mut self) -> Run {
        let hooks = self.hooks.clone();
        let prepare = move |local: &Local| call(local, hooks.prepare.as_ref(), NOTHING).map(drop);
        let stop = self.build("prepare", prepare).err();
        conclude(take_recording(), stop, Vec::new())
    }

    /// Runs a scenario. Without `delivers`, the world is only built and torn down.
    pub fn play(mut self, delivers: bool) -> Run {
        let stage = match self.set_up() {
            Ok(stage) => Arc::new(stage),
            Err(stop) => return conclude(take_recording(), Some(stop), Vec::new()),
        };
        let mut stop = if delivers { self.deliver(&stage).and_then(|()| self.settle(&stage)).err() } else { None };
        if let Some(Stop::Hang(hang)) = &mut stop {
            hang.stuck = find_stuck(&lock());
        }
        let recording = take_recording();
        let mut invariants = Vec::new();
        if delivers && stop.is_none() && !self.hooks.invariants.is_empty() {
            match self.check_invariants(&stage, Trace::new(recording.clone())) {
                Ok(checked) => invariants = checked,
                Err(cause) => stop = Some(cause),
            }
        }
        self.tear_down(stage);
        conclude(recording, stop, invariants)
    }

    fn set_up(&mut self) -> Result<Stage, Stop> {
        let hooks = self.hooks.clone();
        let unit = || -> Shared { Box::new(()) };
        let (mut world, mut messages) = (unit(), vec![unit()]);
        // The messages come first, so that a failure there leaves no world to tear down.
        if hooks.messages.is_some() {
            let hooks = hooks.clone();
            messages =
                self.build("messages", move |local| call(local, hooks.messages.as_ref(), NOTHING))?.unwrap_or(messages);
        }
        if hooks.setup.is_some() {
            let hooks = hooks.clone();
            world = self.build("setup", move |local| call(local, hooks.setup.as_ref(), NOTHING))?.unwrap_or(world);
        }
        lock().recording.messages = messages.len() as u32;
        Ok(Stage { hooks, world, messages })
    }

    fn deliver(&mut self, stage: &Arc<Stage>) -> Result<(), Stop> {
        self.enter(Phase::Deliveries);
        let mut deliveries = Deliveries::new(stage.clone());
        let messages = 1..=stage.messages.len() as u32;
        for message in messages.clone() {
            deliveries.send(&mut lock(), message);
            self.conductor.drive(Goal::Delivered(&mut deliveries))?;
        }
        while messages.clone().any(|message| deliveries.send_duplicate(&mut lock(), message)) {
            self.conductor.drive(Goal::Delivered(&mut deliveries))?;
        }
        if stage.hooks.setup.is_some() && !messages.is_empty() {
            self.conductor.drive(Goal::Drained(&mut deliveries))?;
        }
        Ok(())
    }

    fn settle(&mut self, stage: &Arc<Stage>) -> Result<(), Stop> {
        if self.hooks.settle.is_none() {
            return Ok(());
        }
        self.enter(Phase::Settle);
        let stage = stage.clone();
        let settle = move |local: &Local| call(local, stage.hooks.settle.as_ref(), stage.inputs());
        if let Err(ending) = self.on_world(false, settle)? {
            lock().obstruct(Obstacle::HookFailed(describe_ending("settle", &ending)));
        }
        let mut state = lock();
        state.linger_until = state.now() + state.options.redeliver_after;
        drop(state);
        self.conductor.drive(Goal::Settled)
    }

    fn check_invariants(&mut self, stage: &Arc<Stage>, trace: Trace) -> Result<Vec<Checked>, Stop> {
        self.enter(Phase::Over);
        let stage = stage.clone();
        let check_all = move |local: &Local| {
            let invariants = stage.hooks.invariants.iter();
            invariants.map(|invariant| check(local, invariant.name, &invariant.check, &stage, &trace)).collect()
        };
        self.on_world(false, check_all).map_err(|stop| blame("invariants", stop))
    }

    /// Stops the workers, runs `teardown` and drops the world, whatever has gone before.
    fn tear_down(&mut self, stage: Arc<Stage>) {
        self.conductor.watch.is_interruptible = false;
        let mut state = lock();
        let was_stopped = state.stop.take().is_some();
        drop(state);
        self.enter(Phase::Over);
        let has_teardown = self.hooks.teardown.is_some();
        if has_teardown || was_stopped || self.hooks.boot.is_some() {
            state = lock();
            let workers: Vec<_> = (0..state.hosts.len()).filter(|host| state.hosts[*host].worker.is_some()).collect();
            workers.into_iter().for_each(|host| state.kill(host));
            drop(state);
            let _ = self.conductor.drive(Goal::Rested(&|_| true));
        }
        if !has_teardown && self.hooks.setup.is_none() {
            return;
        }
        // A world function that hangs keeps its thread, so tear-down needs another.
        self.world_host = self.world_host.filter(|host| !lock().hosts[*host].has_job);
        let tear_down = move |local: &Local| {
            let result = call(local, stage.hooks.teardown.as_ref(), stage.inputs());
            let _ = unwind::catch(|| drop(stage));
            result
        };
        let failure = match self.on_world(false, tear_down) {
            Ok(result) => result.err().map(|ending| describe_ending("teardown", &ending)),
            Err(_) => has_teardown.then(|| "`teardown` did not finish".to_owned()),
        };
        if let Some(failure) = failure {
            lock().obstruct(Obstacle::HookFailed(failure));
        }
    }

    fn enter(&mut self, phase: Phase) {
        let mut state = lock();
        state.phase = phase;
        self.conductor.allow(state.settings.time_limit);
    }

    /// Runs one of the functions that build the world. Its failure ends the scenario.
    fn build<T: Send + 'static>(
        &mut self,
        name: &str,
        job: impl FnOnce(&Local) -> Result<T, Ending> + Send + 'static,
    ) -> Result<T, Stop> {
        self.enter(Phase::Setup);
        let result = self.on_world(name == "setup", job).map_err(|stop| blame(name, stop))?;
        result.map_err(|ending| lock().stop.clone().unwrap_or_else(|| Stop::Failed(describe_ending(name, &ending))))
    }

    /// Runs `job` on the world's thread. With `awaits_rest`, what it starts gets to come to rest too.
    fn on_world<T: Send + 'static>(
        &mut self,
        awaits_rest: bool,
        job: impl FnOnce(&Local) -> T + Send + 'static,
    ) -> Result<T, Stop> {
        let slot = Arc::new(Mutex::new(None));
        let job: Job = Box::new({
            let slot = slot.clone();
            move |local| {
                let output = job(local);
                *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(output);
            }
        });
        let mut state = lock();
        match self.world_host {
            Some(host) => state.hosts[host].assign(job),
            None => self.world_host = Some(host::start(&mut state, None, needs_runtime(&self.hooks), job)?),
        }
        drop(state);
        let host = self.world_host.unwrap_or_default();
        let is_done = |state: &State| !state.hosts[host].has_job;
        self.conductor.drive(if awaits_rest { Goal::Rested(&is_done) } else { Goal::Returned(&is_done) })?;
        let output = slot.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(output.expect("the job has finished"))
    }
}

impl Stage {
    fn inputs(&self) -> Inputs<'_> {
        Inputs { world: &*self.world, ..NOTHING }
    }
}

/// Even a sync `setup` needs a runtime if the target is async, as it may spawn a server.
fn needs_runtime(hooks: &Hooks) -> bool {
    let is_async = |hook: &Option<Hook<()>>| hook.as_ref().is_some_and(|hook| hook.is_async);
    hooks.deliver.is_async
        || hooks.setup.as_ref().is_some_and(|setup| setup.is_async)
        || hooks.messages.as_ref().is_some_and(|messages| messages.is_async)
        || [&hooks.prepare, &hooks.settle, &hooks.teardown].into_iter().any(is_async)
        || hooks.invariants.iter().any(|invariant| matches!(invariant.check, Check::Function { is_async: true, .. }))
}

fn call<T>(local: &Local, hook: Option<&Hook<T>>, inputs: Inputs<'_>) -> Result<Option<T>, Ending> {
    hook.map(|hook| local.complete(|| (hook.call)(inputs))).transpose()
}

fn check(local: &Local, name: &str, check: &Check, stage: &Stage, trace: &Trace) -> Checked {
    match check {
        Check::Function { call, .. } => {
            trace.take_misnamed();
            let failure = local.complete(|| call(&*stage.world, trace)).err().map(|ending| match ending {
                Ending::Failed(message) | Ending::Panicked(message) => message,
                _ => String::new(),
            });
            let violations = failure.map(|message| Violation { clause: String::new(), message, calls: Vec::new() });
            let (clauses, violations) = (vec![(String::new(), true)], violations.into_iter().collect());
            // A query for a name that does not exist is a mistake in the invariant, not in the target.
            let judgement = match trace.take_misnamed() {
                Some(why) => Judgement { invalid: Some(why), ..Judgement::default() },
                None => Judgement { clauses, violations, ..Judgement::default() },
            };
            Checked { name: name.to_owned(), judgement }
        }
        Check::Contract(contract) => {
            let broken =
                |message| Judgement { invalid: Some(format!("it panicked: {message}")), ..Judgement::default() };
            let judgement = unwind::catch(|| contract.check(trace)).unwrap_or_else(broken);
            Checked { name: contract.name().to_owned(), judgement }
        }
    }
}

fn describe_ending(name: &str, ending: &Ending) -> String {
    match ending {
        Ending::Failed(error) => format!("`{name}` failed: {error}"),
        Ending::Panicked(message) => format!("`{name}` panicked: {message}"),
        _ => format!("`{name}` was interrupted"),
    }
}

/// A hang in one of the world's functions is no finding about the target.
fn blame(name: &str, stop: Stop) -> Stop {
    match stop {
        Stop::Hang(Hang { cause: HangCause::Deadlock, .. }) => Stop::Failed(format!("`{name}` deadlocked")),
        Stop::Hang(_) => Stop::Failed(format!("`{name}` outran the time limit, which `--timeout` raises")),
        stop => stop,
    }
}

fn find_stuck(state: &State) -> Vec<Stuck> {
    let operations = &state.recording.operations;
    let busy =
        WORKERS.into_iter().filter(|actor| matches!(state.turns.worker(*actor).duty, Duty::Delivering | Duty::Booting));
    let locate = |actor: Actor| {
        let is_step = |index: &usize| operations[*index].actor == actor && operations[*index].site.kind.touches_world();
        let inside = state.open_bodies.iter().map(|open| open.operation).rfind(is_step);
        Stuck { actor, call: inside.or_else(|| (0..operations.len()).rfind(is_step)), is_inside: inside.is_some() }
    };
    busy.chain((state.phase == Phase::Settle).then_some(Actor::Settle)).map(locate).collect()
}

/// Ends the recording.
fn take_recording() -> Recording {
    let mut state = lock();
    state.phase = Phase::Over;
    state.recording.elapsed = state.now();
    let operations = std::mem::take(&mut state.recording.operations);
    state.open_bodies.clear();
    Recording { operations, ..state.recording.clone() }
}

fn conclude(recording: Recording, stop: Option<Stop>, invariants: Vec<Checked>) -> Run {
    let mut state = lock();
    let unfired = state.script.unfired();
    let (obstacles, caveats) = (std::mem::take(&mut state.obstacles), std::mem::take(&mut state.caveats));
    Run { recording, stop, invariants, obstacles, caveats, unfired, offers: state.script.take_offers() }
}
