//! A host is a thread that runs the user's functions: the world's, or one incarnation of a worker's.
//!
//! If any of them is async, the host has a tokio runtime of its own, so spawned tasks and open connections live exactly
//! as long as the host.

use std::any::Any;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Waker};

use retrial::__engine::registry::{Called, Check, Hook, Hooks, Inputs, Shared};
use tokio::runtime::Runtime;

use super::engine::{self, Host, HostId, current_thread, lock};
use super::memory::Memory;
use super::{runtime, unwind};
use crate::boundary::thread::{Origin, Process, set_dying};
use crate::boundary::{self, children, clock, scheduler};
use crate::model::{Ending, Obstacle, Stop};
use crate::simulation::{Command, Incarnation};

pub(super) type Job = Box<dyn FnOnce(&mut Local) + Send>;

/// The job that each host has yet to take. A job holds the user's values, which must not be dropped in the engine.
static JOBS: Mutex<BTreeMap<HostId, Job>> = Mutex::new(BTreeMap::new());

/// What the target's functions borrow.
pub(super) struct Scene {
    pub hooks: Arc<Hooks>,
    pub world: Shared,
    pub messages: Vec<Shared>,
}

/// Starts a host for the world, or for an incarnation of a worker.
pub(super) fn start(incarnation: Option<Incarnation>, is_async: bool) -> Result<HostId, Stop> {
    let mut engine = lock();
    let of_worker = |incarnation| Process::worker(incarnation, engine.simulation.lineage(incarnation));
    let (id, process) = (engine.hosts.len(), incarnation.map_or(Process::world(), of_worker));
    // With no boundary, nothing else keeps a crash from poisoning the locks that the host holds.
    let needs_shield = incarnation.is_some() && !boundary::is_owned() && engine.simulation.may_crash();
    let main = move || {
        let serve = || Local::serve(id, incarnation, is_async);
        if needs_shield {
            unwind::shielded(serve)
        } else {
            serve()
        }
        lock().hosts[id].is_gone = true;
    };
    let thread = scheduler::spawn(process, Origin::Main, main).map_err(cannot_start)?;
    let (runtime, has_job, is_retired, is_gone, is_polling, is_cancelled, waker, memory) = Default::default();
    engine.hosts.push(Host {
        process,
        thread,
        runtime,
        has_job,
        is_retired,
        is_gone,
        is_polling,
        is_cancelled,
        waker,
        memory,
    });
    Ok(id)
}

/// Even a sync `setup` needs a runtime if the target is async, as it may spawn a server.
pub(super) fn needs_runtime(hooks: &Hooks) -> bool {
    let is_async = |hook: &Option<Hook<()>>| hook.as_ref().is_some_and(|hook| hook.is_async);
    hooks.deliver.is_async
        || hooks.setup.as_ref().is_some_and(|setup| setup.is_async)
        || hooks.messages.as_ref().is_some_and(|messages| messages.is_async)
        || hooks.state.as_ref().is_some_and(|state| state.is_async)
        || [&hooks.prepare, &hooks.settle, &hooks.teardown].into_iter().any(is_async)
        || hooks.invariants.iter().any(|invariant| matches!(invariant.check, Check::Function { is_async: true, .. }))
}

fn cannot_start(error: std::io::Error) -> Stop {
    Stop::Failed(format!("a thread could not be started: {error}"))
}

pub(super) fn assign(host: HostId, job: Job) {
    JOBS.lock().unwrap_or_else(PoisonError::into_inner).insert(host, job);
    let mut engine = lock();
    engine.hosts[host].has_job = true;
    engine.wake(host);
}

/// Carries out a command that needs the target's functions, or the host that they start.
pub(super) fn carry_out(scene: &Arc<Scene>, command: Command) -> Result<(), Stop> {
    match command {
        Command::Deliver(incarnation, message) => deliver(scene, incarnation, message),
        Command::Settle(incarnation) => {
            let settle = |local: &mut Local, scene: &Scene| match &scene.hooks.settle {
                Some(settle) => {
                    local.complete(|| (settle.call)(Inputs { world: &*scene.world, worker: &(), message: &() }))
                }
                None => Ok(()),
            };
            employ(scene, incarnation, needs_runtime(&scene.hooks), settle)
        }
        Command::Shutdown(incarnation) => ask_to_stop(scene.hooks.clone(), incarnation),
        Command::Skew(incarnation) => {
            let engine = lock();
            engine.host_of(incarnation).into_iter().for_each(|host| clock::skew(engine.hosts[host].process));
            Ok(())
        }
        _ => unreachable!("the engine carries out the others"),
    }
}

/// Calls `shutdown` on a thread of its own, as a signal handler would, so that it can wait for the worker.
fn ask_to_stop(hooks: Arc<Hooks>, incarnation: Incarnation) -> Result<(), Stop> {
    let engine = lock();
    let Some(host) = engine.host_of(incarnation).map(|host| &engine.hosts[host]) else { return Ok(()) };
    let (memory, runtime) = (host.memory.clone(), host.runtime.clone());
    let ask = move || {
        let (Some(memory), Some(shutdown)) = (memory.upgrade(), &hooks.shutdown) else { return };
        let _context = runtime.as_ref().map(|runtime| runtime.enter());
        let asked = unwind::catch(|| match (shutdown.call)(Inputs { world: &(), worker: &*memory.0, message: &() }) {
            Called::Done(result) => result,
            Called::Future(future) => {
                runtime.as_ref().expect("a host of async functions has a runtime").block_on(future)
            }
        });
        let ending = asked.and_then(|result| result.map_err(Ending::Failed)).err();
        let simulation = &mut lock().simulation;
        if let Some(text) = ending.as_ref().and_then(Ending::text).filter(|_| !simulation.is_dead(incarnation)) {
            simulation.obstruct(Obstacle::HookFailed(format!("`shutdown` failed: {text}")));
        }
    };
    scheduler::spawn(host.process, Origin::Spawned, ask).map(drop).map_err(cannot_start)
}

/// Has an incarnation boot if it has no memory yet, and handle this message, counted from 1.
fn deliver(scene: &Arc<Scene>, incarnation: Incarnation, message: Option<u32>) -> Result<(), Stop> {
    let Hooks { deliver, boot, shutdown, .. } = &*scene.hooks;
    let is_async = deliver.is_async
        || boot.as_ref().is_some_and(|it| it.is_async)
        || shutdown.as_ref().is_some_and(|it| it.is_async);
    employ(scene, incarnation, is_async, move |local, scene| local.handle(scene, incarnation, message))
}

/// Has an incarnation do `work`, on a new host if it has none, and tells the simulation how that ends.
fn employ(
    scene: &Arc<Scene>,
    incarnation: Incarnation,
    is_async: bool,
    work: impl FnOnce(&mut Local, &Scene) -> Result<(), Ending> + Send + 'static,
) -> Result<(), Stop> {
    let host = lock().host_of(incarnation);
    let (host, scene) = (host.map_or_else(|| start(Some(incarnation), is_async), Ok)?, scene.clone());
    let job = move |local: &mut Local| {
        let ending = work(local, &scene).err().unwrap_or(Ending::Acknowledged);
        drop(scene);
        let simulation = &mut lock().simulation;
        match ending {
            // A pool that both workers use has passed the other one's crash on, and so this one dies of it too.
            Ending::Crashed if !simulation.is_dead(incarnation) => simulation.crash(incarnation),
            ending => simulation.ended(incarnation, ending),
        }
    };
    assign(host, Box::new(job));
    Ok(())
}

/// A host, as its own thread sees it.
pub(super) struct Local {
    id: HostId,
    incarnation: Option<Incarnation>,
    runtime: Option<Runtime>,
    /// What `boot` built.
    memory: Option<Arc<Memory>>,
}

impl Local {
    fn serve(id: HostId, incarnation: Option<Incarnation>, is_async: bool) {
        let (thread, is_clock_real) = (current_thread(), lock().is_clock_real);
        let is_current_thread = lock().is_current_thread;
        let runtime =
            match in_runtime(|| is_async.then(|| runtime::build(thread, is_clock_real, is_current_thread)).transpose())
            {
                Ok(runtime) => runtime,
                Err(error) => return lock().simulation.halt(cannot_start(error)),
            };
        let handle = runtime.as_ref().map(|runtime| runtime.handle().clone());
        lock().hosts[id].runtime.clone_from(&handle);
        // Even a sync function may spawn a task, and so may a value that is dropped.
        let _context = handle.as_ref().map(|handle| handle.enter());
        let mut local = Self { id, incarnation, runtime, memory: None };
        while let Some(job) = local.next_job() {
            job(&mut local);
            lock().hosts[id].has_job = false;
        }
        set_dying(true);
        let _ = unwind::catch(|| {
            drop(local.memory.take());
            // Its threads may be stuck, and are not waited for.
            local.runtime.take().map(Runtime::shutdown_background)
        });
        let _handle = lock().hosts[id].runtime.take();
    }

    fn next_job(&self) -> Option<Job> {
        let poll = |waker: &Waker| {
            let is_retired = self.listen(waker).is_some_and(|ending| ending == Ending::Crashed);
            match JOBS.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.id) {
                _ if is_retired => Poll::Ready(None),
                Some(job) => Poll::Ready(Some(job)),
                None => Poll::Pending,
            }
        };
        let runs_tasks = lock().is_current_thread;
        match &self.runtime {
            Some(runtime) if runs_tasks => in_runtime(|| runtime.block_on(poll_fn(|cx| poll(cx.waker())))),
            _ => engine::block_on(poll),
        }
    }

    fn handle(&mut self, scene: &Scene, incarnation: Incarnation, message: Option<u32>) -> Result<(), Ending> {
        let world: &dyn Any = &*scene.world;
        if self.memory.is_none() && scene.hooks.can_share_memory {
            self.memory = shared_memory(incarnation);
        }
        if let (Some(boot), None) = (&scene.hooks.boot, &self.memory) {
            let memory = Arc::new(Memory(self.complete(|| (boot.call)(Inputs { world, worker: &(), message: &() }))?));
            lock().hosts[self.id].memory = Arc::downgrade(self.memory.insert(memory));
            children::take_for_servers();
            lock().simulation.booted(incarnation);
        }
        let Some(message) = message.map(|message| &*scene.messages[message as usize - 1]) else { return Ok(()) };
        let inputs = Inputs { world, worker: self.memory.as_ref().map_or(&(), |memory| &*memory.0), message };
        self.complete(|| (scene.hooks.deliver.call)(inputs))
    }

    /// Calls one of the user's functions, and awaits it if it is async.
    ///
    /// A sync function runs outside `block_on`, so it may block or build a runtime of its own.
    pub fn complete<'a, T>(&self, call: impl FnOnce() -> Called<'a, T>) -> Result<T, Ending> {
        let finish = || match call() {
            Called::Done(result) => result.map_err(Ending::Failed),
            Called::Future(future) => {
                let runtime = self.runtime.as_ref().expect("a host of async functions has a runtime");
                let mut future = Some(future);
                self.set_polling(true);
                let poll = poll_fn(|cx| {
                    let mut interruption = self.listen(cx.waker());
                    if interruption.is_none() {
                        let future = future.as_mut().expect("a finished future is not polled again");
                        if let Poll::Ready(result) = future.as_mut().poll(cx) {
                            return Poll::Ready(result.map_err(Ending::Failed));
                        }
                        interruption = self.listen(cx.waker());
                    }
                    let Some(ending) = interruption else {
                        lock().rouse_runtimes(false);
                        return Poll::Pending;
                    };
                    set_dying(ending == Ending::Crashed);
                    future = None;
                    Poll::Ready(Err(ending))
                });
                in_runtime(|| runtime.block_on(poll))
            }
        };
        let result = unwind::catch(finish).flatten();
        self.set_polling(false);
        current_thread().set_in_runtime(false);
        if lock().hosts[self.id].is_retired { Err(Ending::Crashed) } else { result }
    }

    fn set_polling(&self, is_polling: bool) {
        let mut engine = lock();
        let host = &mut engine.hosts[self.id];
        (host.is_polling, host.is_cancelled) = (is_polling, false);
        if let Some(incarnation) = self.incarnation {
            engine.simulation.set_cancellable(incarnation, is_polling);
        }
    }

    /// How what the host is doing has to end, if it has to. Otherwise `waker` hears when it does.
    fn listen(&self, waker: &Waker) -> Option<Ending> {
        let host = &mut lock().hosts[self.id];
        host.waker = Some(waker.clone());
        if host.is_retired { Some(Ending::Crashed) } else { host.is_cancelled.then_some(Ending::Cancelled) }
    }
}

/// The first worker's memory, if this incarnation of the second is to be a part of the same process.
fn shared_memory(incarnation: Incarnation) -> Option<Arc<Memory>> {
    let mut engine = lock();
    let first = engine.simulation.first_worker_beside(incarnation).filter(|_| engine.variant.is_one_process)?;
    let memory = engine.hosts[engine.host_of(first)?].memory.upgrade()?;
    engine.simulation.booted(incarnation);
    Some(memory)
}

fn in_runtime<T>(work: impl FnOnce() -> T) -> T {
    current_thread().set_in_runtime(true);
    let outcome = work();
    current_thread().set_in_runtime(false);
    outcome
}
