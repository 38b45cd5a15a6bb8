//! The one global of a scenario's process: the simulation, and what carries out its commands.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, Wake, Waker};

use tokio::runtime::Handle;

use super::memory::Memory;
use super::nesting::Tasks;
use crate::boundary::thread::{Origin, Process, Thread};
use crate::boundary::{self, clock, dormant, scheduler};
use crate::model::{TargetOptions, Variant};
use crate::simulation::{CallId, Command, Incarnation, Simulation};

static ENGINE: Mutex<Option<Engine>> = Mutex::new(None);

/// An index into [`Engine::hosts`].
pub(super) type HostId = usize;

/// A host, as the other threads see it.
pub(super) struct Host {
    pub process: &'static Process,
    pub thread: &'static Thread,
    pub runtime: Option<Handle>,
    /// Whether it has a job that has not finished.
    pub has_job: bool,
    /// Whether it is to drop all that it holds, and end.
    pub is_retired: bool,
    /// Whether it has done so.
    pub is_gone: bool,
    /// Whether it is awaiting one of the user's futures, rather than in a sync function.
    pub is_polling: bool,
    /// Set to have that future dropped.
    pub is_cancelled: bool,
    pub waker: Option<Waker>,
    /// What `boot` built, for `shutdown` to be called with.
    pub memory: Weak<Memory>,
}

impl Host {
    pub fn has_tasks(&self) -> bool {
        !self.is_retired && self.runtime.as_ref().is_some_and(|runtime| runtime.metrics().num_alive_tasks() > 0)
    }
}

pub(super) struct Engine {
    pub simulation: Simulation,
    pub hosts: Vec<Host>,
    pub tasks: Tasks,
    /// Whether time passes by itself.
    pub is_clock_real: bool,
    /// Whether each host's runtime has only the host's own thread.
    pub is_current_thread: bool,
    /// The wakers of the calls that are pending.
    pub pending: BTreeMap<CallId, Waker>,
    /// Says what a crash does.
    pub variant: Variant,
    /// The hosts that a crash has stopped where they were, and whether a transaction may have been open at the time.
    pub frozen: Vec<(HostId, bool)>,
    /// The commands that need the target's functions, and so are left to the conductor.
    pub left_over: Vec<Command>,
    /// Wakers are the user's code, so they are called only once the engine is unlocked.
    woken: Vec<Waker>,
}

impl Engine {
    pub fn new(simulation: Simulation, options: &TargetOptions, variant: Variant) -> Self {
        let (is_clock_real, is_current_thread) = (options.real_clock, options.current_thread || !boundary::is_owned());
        let (hosts, tasks, pending, frozen, left_over, woken) = Default::default();
        Self { simulation, hosts, tasks, is_clock_real, is_current_thread, pending, variant, frozen, left_over, woken }
    }

    pub fn host_of(&self, incarnation: Incarnation) -> Option<HostId> {
        self.hosts.iter().position(|host| host.process.incarnation == Some(incarnation))
    }

    /// Whether a worker's runtime, or else the world's, has tasks.
    pub fn has_tasks(&self, of_worker: bool) -> bool {
        self.hosts.iter().any(|host| host.process.incarnation.is_some() == of_worker && host.has_tasks())
    }

    /// Starts the runtimes' worker threads where they could have work. False if there were none to start.
    ///
    /// `is_blocked` says that a function waits for something other than the simulation.
    pub fn rouse_runtimes(&self, is_blocked: bool) -> bool {
        let may_need_driver =
            is_blocked || clock::is_in_use() || boundary::has_reached_outside() || scheduler::has_had_other_threads();
        dormant::rouse(|process| {
            let mut own = self.hosts.iter().filter(|host| host.process.incarnation == process.incarnation);
            own.any(|host| !host.is_gone && (may_need_driver || host.has_tasks()))
        })
    }

    /// Has a host look at its job, its flags and its timers.
    pub fn wake(&mut self, host: HostId) {
        let host = &mut self.hosts[host];
        if !boundary::is_owned() {
            scheduler::expect(host.thread);
        }
        self.woken.extend(host.waker.take());
    }

    /// Has every worker drop what it holds, as the scenario is over. Unlike a crash, that may reach files and sockets.
    pub fn stop_workers(&mut self) {
        for host in 0..self.hosts.len() {
            if let Some(incarnation) = self.hosts[host].process.incarnation {
                self.simulation.retire(incarnation);
                self.retire(host);
            }
        }
    }

    /// Ends every host as the end of this process would, so that nothing more reaches the outside.
    #[cfg(has_boundary)]
    pub fn kill_all(&mut self) {
        for host in 0..self.hosts.len() {
            boundary::kill(self.hosts[host].process, true);
            self.retire(host);
        }
    }

    /// Lets the frozen hosts unwind, as what they hold may be part of the world, which is about to be torn down.
    pub fn thaw(&mut self) {
        for (host, _) in std::mem::take(&mut self.frozen) {
            self.hosts[host].is_gone = false;
            scheduler::thaw(self.hosts[host].process);
        }
    }

    fn retire(&mut self, host: HostId) {
        self.hosts[host].is_retired = true;
        self.wake(host);
    }

    fn carry_out_commands(&mut self) {
        while let Some(command) = self.simulation.next_command() {
            let host_of = |incarnation| self.host_of(incarnation).expect("an incarnation that makes calls has started");
            match command {
                Command::Deliver(..) | Command::Settle(_) | Command::Shutdown(_) | Command::Skew(_) => {
                    self.left_over.push(command);
                }
                Command::Stop(incarnation) => self.retire(host_of(incarnation)),
                Command::Resume(call) => {
                    self.woken.extend(self.pending.remove(&call));
                    if !boundary::is_owned() {
                        // Nothing else would say that a runtime has work again.
                        (0..self.hosts.len()).for_each(|host| self.wake(host));
                    }
                }
                Command::Kill(incarnation) => {
                    let host = host_of(incarnation);
                    if self.variant.drops_nothing && !self.hosts[host].is_retired {
                        self.hosts[host].process.freeze();
                        self.hosts[host].is_gone = true;
                        self.frozen.push((host, boundary::may_be_in_transaction()));
                    }
                    boundary::kill(self.hosts[host].process, self.variant.spares_connections);
                    self.retire(host);
                }
                Command::Cancel(incarnation) => {
                    let host = host_of(incarnation);
                    self.hosts[host].is_cancelled = true;
                    self.wake(host);
                }
            }
        }
    }
}

pub(super) fn install(engine: Engine) {
    *ENGINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(engine);
}

#[cfg(has_boundary)]
pub(super) fn uninstall() {
    let engine = ENGINE.lock().unwrap_or_else(PoisonError::into_inner).take();
    // With a waker may go a task of the user's, whose code must not run on this thread.
    engine.into_iter().flat_map(|engine| engine.pending.into_values()).for_each(std::mem::forget);
}

/// Access to the engine. No user code runs while it is held, and dropping it carries out the simulation's commands.
pub(super) struct Guard(Option<MutexGuard<'static, Option<Engine>>>);

pub(super) fn lock() -> Guard {
    let mut engine = Guard(Some(ENGINE.lock().unwrap_or_else(PoisonError::into_inner)));
    if engine.is_clock_real {
        engine.simulation.set_now(clock::elapsed());
    }
    engine
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.carry_out_commands();
        let woken = std::mem::take(&mut self.woken);
        self.0 = None;
        woken.into_iter().for_each(Waker::wake);
    }
}

impl Deref for Guard {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.0.as_ref().and_then(|engine| engine.as_ref()).expect("a scenario is running")
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Engine {
        self.0.as_mut().and_then(|engine| engine.as_mut()).expect("a scenario is running")
    }
}

/// The calling thread. One that nobody saw start is taken for the worker's whose turn it is.
pub(super) fn current_thread() -> &'static Thread {
    scheduler::current_or(|| {
        let engine = lock();
        let host = engine.simulation.holder().and_then(|incarnation| engine.host_of(incarnation));
        host.map_or(Process::world(), |host| engine.hosts[host].process)
    })
}

/// Notes that this thread goes back to the user's code. The scheduler must not wait for one that it cannot see wait.
pub(super) fn leave_engine(thread: &'static Thread) {
    if thread.origin == Origin::Unknown {
        scheduler::step_aside(thread);
    }
}

#[derive(Default)]
struct Signal(AtomicU32);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.store(1, Ordering::SeqCst);
        scheduler::wake(self.0.as_ptr().addr(), u32::MAX, 1);
    }
}

/// Blocks this thread until `poll` is ready.
pub(super) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    let (thread, signal) = (current_thread(), Arc::<Signal>::default());
    let waker = Waker::from(signal.clone());
    loop {
        signal.0.store(0, Ordering::SeqCst);
        if let Poll::Ready(value) = poll(&waker) {
            leave_engine(thread);
            return value;
        }
        scheduler::wait_on(thread, &signal.0, 0);
    }
}
