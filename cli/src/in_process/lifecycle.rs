//! A scenario from end to end: set-up, deliveries, settling, invariants and tear-down.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use retrial::__engine::registry::{Check, Hook, Hooks, Inputs, Shared};
use retrial::Trace;

use super::conductor::{Conductor, Goal};
use super::engine::{Engine, HostId, lock};
use super::host::{self, Job, Local, Scene};
use super::unwind;
use crate::boundary::statics::{self, Changed};
use crate::boundary::{self, children, clock, outside, scheduler};
use crate::model::{
    Checked, Ending, Hang, HangCause, Obstacle, OwnStatics, Premise, Recording, Reliance, Run, Sealed, Sign, Stop,
    TELLS_CLASSES, Value, describe_ending,
};

const NOTHING: Inputs<'static> = Inputs { world: &(), worker: &(), message: &() };

pub(super) struct Lifecycle {
    hooks: Arc<Hooks>,
    own_statics: Option<OwnStatics>,
    conductor: Conductor,
    world: Option<HostId>,
}

impl Lifecycle {
    pub fn new(hooks: Hooks, own_statics: Option<OwnStatics>, conductor: Conductor) -> Self {
        Self { hooks: Arc::new(hooks), own_statics, conductor, world: None }
    }

    /// Runs `prepare`.
    pub fn prepare(mut self) -> Run {
        let hooks = self.hooks.clone();
        let prepare = move |local: &Local| call(local, hooks.prepare.as_ref(), NOTHING).map(drop);
        let stop = self.build("prepare", prepare).err();
        let reliance = Reliance { on_prepared_server: children::finish(true), ..Reliance::default() };
        Run { reliance, ..conclude(end_recording(), stop, Vec::new()) }
    }

    /// Runs a scenario. Without `delivers`, the world is only built and torn down.
    pub fn play(mut self, delivers: bool) -> Run {
        let scene = match self.set_up() {
            Ok(scene) => Arc::new(scene),
            Err(stop) => return conclude(end_recording(), Some(stop), Vec::new()),
        };
        let mut stop = if delivers { self.deliver(&scene).err() } else { None };
        stop = stop.or_else(|| delivers.then(|| self.settle(&scene).err()).flatten());
        let changed = statics::finish();
        let is_sealed = changed.outside.is_empty()
            && !boundary::has_reached_outside()
            && !clock::has_shown_real_time()
            && !lock().tasks.has_strands;
        note_premises(&changed);
        // A server's handler is async, and shares what it keeps.
        let could_share = self.hooks.can_share_memory && self.hooks.deliver.is_async;
        let on_two_processes = could_share && lock().simulation.is_contended();
        let reliance = Reliance { on_two_processes, ..reliance_on_one_process(changed) };
        if let Some(Stop::Hang(hang)) = &mut stop {
            hang.stuck = lock().simulation.stuck();
        }
        let (on_time, has_read_date) = (clock::is_in_use(), clock::has_read_date());
        let mut recording = end_recording();
        note_classes(&recording);
        if delivers && stop.is_none() {
            recording.state = self.read_state(&scene);
        }
        let mut invariants = Vec::new();
        if delivers && stop.is_none() && !self.hooks.invariants.is_empty() {
            match self.check_invariants(&scene, Trace::new(recording.clone())) {
                Ok(checked) => invariants = checked,
                Err(cause) => stop = Some(cause),
            }
        }
        let may_depend_on_time = clock::is_in_use() || scheduler::has_had_other_threads();
        let sealed = is_sealed.then_some(Sealed { has_memory: self.hooks.boot.is_some(), may_depend_on_time });
        self.tear_down(scene, stop.is_some());
        boundary::clear_litter();
        let run = conclude(recording, stop, invariants);
        let Reliance { on_redelivery, on_date, on_cutoff, .. } = run.reliance;
        let (on_date, on_unwinding) = (on_date.filter(|_| has_read_date), boundary::thread::has_unwound());
        Run {
            reliance: Reliance { on_time, on_redelivery, on_date, on_cutoff, on_unwinding, ..reliance },
            sealed,
            ..run
        }
    }

    fn set_up(&mut self) -> Result<Scene, Stop> {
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
            // Only a world that `setup` has returned can be torn down.
            self.conductor.is_interruptible = false;
            world = self.build("setup", move |local| call(local, hooks.setup.as_ref(), NOTHING))?.unwrap_or(world);
            self.conductor.is_interruptible = true;
        }
        children::take_for_servers();
        Ok(Scene { hooks, world, messages })
    }

    fn deliver(&mut self, scene: &Arc<Scene>) -> Result<(), Stop> {
        self.conductor.restart_time_limit();
        boundary::set_delivering(true);
        statics::begin_deliveries(self.own_statics.as_ref());
        lock().simulation.begin_deliveries(scene.messages.len() as u32);
        self.conductor.drive(Goal::Delivered(scene))
    }

    fn settle(&mut self, scene: &Arc<Scene>) -> Result<(), Stop> {
        if self.hooks.settle.is_none() {
            return Ok(());
        }
        self.conductor.restart_time_limit();
        lock().simulation.begin_settling();
        self.conductor.drive(Goal::Delivered(scene))
    }

    /// What the target's `state` says, if it has one that works.
    fn read_state(&mut self, scene: &Arc<Scene>) -> Option<Value> {
        self.hooks.state.as_ref()?;
        self.conductor.restart_time_limit();
        let scene = scene.clone();
        let state = self.on_world(false, move |local| call(local, scene.hooks.state.as_ref(), scene.inputs()));
        let failure = match state {
            Ok(Ok(state)) => return state,
            Ok(Err(ending)) => describe_ending("state", &ending),
            Err(_) => "`state` did not finish".to_owned(),
        };
        lock().simulation.obstruct(Obstacle::HookFailed(failure));
        None
    }

    fn check_invariants(&mut self, scene: &Arc<Scene>, trace: Trace) -> Result<Vec<Checked>, Stop> {
        self.conductor.restart_time_limit();
        let scene = scene.clone();
        let check_all = move |local: &Local| {
            let invariants = scene.hooks.invariants.iter();
            invariants.map(|invariant| check(local, invariant.name, &invariant.check, &scene, &trace)).collect()
        };
        self.on_world(false, check_all).map_err(|stop| blame("invariants", stop))
    }

    /// Stops the workers, runs `teardown` and drops the world, whatever has gone before.
    fn tear_down(&mut self, scene: Arc<Scene>, is_hurried: bool) {
        self.conductor.is_interruptible = false;
        let was_stopped = lock().simulation.take_stop().is_some();
        let has_teardown = self.hooks.teardown.is_some();
        let has_world = has_teardown || self.hooks.setup.is_some();
        // What a worker still holds may be part of the world, which then could not be dropped.
        let is_any_frozen = !lock().frozen.is_empty();
        if has_teardown
            || was_stopped
            || is_any_frozen
            || self.hooks.boot.is_some()
            || (has_world && lock().has_tasks(true))
        {
            self.conductor.restart_time_limit();
            lock().thaw();
            lock().stop_workers();
            let _ = self.conductor.drive(Goal::Stopped { is_hurried });
            let workers = lock().hosts.iter().filter(|it| it.is_retired).map(|it| it.process).collect::<Vec<_>>();
            workers.into_iter().for_each(boundary::close_sockets_of);
        }
        if !has_world {
            return;
        }
        self.conductor.restart_time_limit();
        // A world function that hangs keeps its thread, so tear-down needs another.
        self.world = self.world.filter(|host| !lock().hosts[*host].has_job);
        let tear_down = move |local: &Local| {
            let result = call(local, scene.hooks.teardown.as_ref(), scene.inputs());
            let _ = unwind::catch(|| drop(scene));
            result
        };
        let failure = match self.on_world(false, tear_down) {
            Ok(result) => result.err().map(|ending| describe_ending("teardown", &ending)),
            Err(_) => has_teardown.then(|| "`teardown` did not finish".to_owned()),
        };
        if let Some(failure) = failure {
            lock().simulation.obstruct(Obstacle::HookFailed(failure));
        }
    }

    /// Runs one of the functions that build the world. Its failure ends the scenario.
    fn build<T: Send + 'static>(
        &mut self,
        name: &str,
        job: impl FnOnce(&Local) -> Result<T, Ending> + Send + 'static,
    ) -> Result<T, Stop> {
        self.conductor.restart_time_limit();
        let result = self.on_world(name == "setup", job).map_err(|stop| blame(name, stop))?;
        let skipped = lock().simulation.stop().cloned();
        result.map_err(|ending| skipped.unwrap_or_else(|| Stop::Failed(describe_ending(name, &ending))))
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
            move |local: &mut Local| {
                let output = job(local);
                *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(output);
            }
        });
        let host = match self.world {
            Some(host) => host,
            None => *self.world.insert(host::start(None, host::needs_runtime(&self.hooks))?),
        };
        host::assign(host, job);
        let is_done = |engine: &Engine| !engine.hosts[host].has_job;
        self.conductor.drive(if awaits_rest { Goal::Rested(&is_done) } else { Goal::Returned(&is_done) })?;
        let output = slot.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(output.expect("the job has finished"))
    }
}

impl Scene {
    fn inputs(&self) -> Inputs<'_> {
        Inputs { world: &*self.world, ..NOTHING }
    }
}

fn call<T>(local: &Local, hook: Option<&Hook<T>>, inputs: Inputs<'_>) -> Result<Option<T>, Ending> {
    hook.map(|hook| local.complete(|| (hook.call)(inputs))).transpose()
}

fn check(local: &Local, name: &str, check: &Check, scene: &Scene, trace: &Trace) -> Checked {
    let invalid = |name: &str, why| Checked { name: name.to_owned(), invalid: Some(why), ..Checked::default() };
    match check {
        Check::Function { call, .. } => {
            trace.take_misnamed();
            let failure = local
                .complete(|| call(&*scene.world, trace))
                .err()
                .map(|ending| ending.text().unwrap_or_default().to_owned());
            let violations = failure.map(|message| (String::new(), message, Vec::new())).into_iter().collect();
            // A query for a name that does not exist is a mistake in the invariant, not in the target.
            match trace.take_misnamed() {
                Some(why) => invalid(name, why),
                None => Checked {
                    name: name.to_owned(),
                    clauses: vec![(String::new(), true)],
                    violations,
                    ..Checked::default()
                },
            }
        }
        Check::Contract(contract) => {
            let offered = || if trace.is_baseline() { contract.scenarios(trace) } else { Vec::new() };
            let ((clauses, violations, why), offered) =
                match unwind::catch(|| (contract.check(trace).into_parts(), offered())) {
                    Ok(parts) => parts,
                    Err(ending) => {
                        return invalid(contract.name(), format!("it panicked: {}", ending.text().unwrap_or_default()));
                    }
                };
            let read =
                |text: &String| text.parse().map_err(|error| format!("it offers the scenario `{text}`: {error}"));
            match offered.iter().filter(|text| !text.is_empty()).map(read).collect() {
                Ok(edges) => Checked { name: contract.name().to_owned(), clauses, violations, edges, invalid: why },
                Err(why) => invalid(contract.name(), why),
            }
        }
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

/// Tells the simulation what the boundary has seen that no check covers.
fn note_premises(changed: &Changed) {
    let simulation = &mut lock().simulation;
    if simulation.incarnations().0 > 1 {
        changed
            .inside
            .iter()
            .chain(&changed.doubtful)
            .for_each(|name| simulation.qualify(Premise::OutsideStatic.of(name)));
    }
    children::lack_of_supervisor().into_iter().for_each(|reason| simulation.lack_supervisor(&reason));
    let facts = [
        (!boundary::is_owned(), Premise::Platform.of("")),
        (boundary::has_changed_outside_bodies(), Premise::LooseFile.of("")),
        (clock::has_read_date(), Premise::Midnight.of("")),
        (clock::is_in_use(), Sign::Timed.of("")),
    ];
    facts.into_iter().filter(|(holds, _)| *holds).for_each(|(_, caveat)| simulation.qualify(caveat));
}

/// If the program has looked at the class of an injected error, and only one site has had any, that is the site.
fn note_classes(recording: &Recording) {
    let mut faulted = recording.operations.iter().filter(|call| !call.faults.is_empty()).map(|call| &call.site.name);
    let site = TELLS_CLASSES.swap(false, Relaxed).then(|| faulted.next()).flatten();
    site.filter(|site| faulted.all(|other| other == *site))
        .inspect(|site| lock().simulation.qualify(Sign::Classed.of(*site)));
}

/// What the deliveries have relied on that workers in processes of their own would not have.
fn reliance_on_one_process(changed: Changed) -> Reliance {
    let (incarnations, has_crashed) = lock().simulation.incarnations();
    let on_drop = has_crashed && boundary::is_owned();
    let on_open_transaction = lock().frozen.iter().any(|(_, may_be_open)| *may_be_open);
    let Changed { outside: on_statics, doubtful: on_doubtful_statics, .. } =
        if incarnations > 1 { changed } else { Changed::default() };
    Reliance {
        on_drop,
        on_open_transaction,
        on_statics,
        on_doubtful_statics,
        on_severed: outside::has_used_severed(),
        ..Reliance::default()
    }
}

fn end_recording() -> Recording {
    boundary::set_delivering(false);
    lock().simulation.end_recording()
}

fn conclude(recording: Recording, stop: Option<Stop>, invariants: Vec<Checked>) -> Run {
    children::finish(false);
    Run { invariants, ..lock().simulation.conclude(recording, stop) }
}
