//! A host is a thread that runs the user's functions: the world's, or one incarnation of a worker's.
//!
//! If any of them is async, the host has a tokio runtime of its own. It keeps driving that between
//! jobs, so spawned tasks and open connections live exactly as long as the host.

use std::any::Any;
use std::future::{Future, poll_fn};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::os::{self, ThreadId};
use super::outcome::Stop;
use super::state::State;
use super::sync::{self, Signal, lock};
use super::{caller, unwind};
use crate::model::{Actor, Ending};
use crate::registry::Called;

/// As much as a main thread usually has.
const STACK_BYTES: usize = 8 << 20;
/// An idle blocking thread that waited with a short time limit would look like pending work.
const KEEP_BLOCKING_THREADS: Duration = Duration::from_secs(365 * 24 * 3600);

/// An index into [`State::hosts`].
pub(super) type HostId = usize;
pub(super) type Job = Box<dyn FnOnce(&mut Local) + Send>;

/// A host, as the other threads see it.
#[derive(Default)]
pub(super) struct Host {
    /// Which worker it is an incarnation of. None for the world.
    pub worker: Option<Actor>,
    /// Known once the thread has started.
    pub thread: Option<ThreadId>,
    pub runtime: Option<Handle>,
    pub signal: Arc<Signal>,
    /// What the clock read when the runtime ran out of work. None while it has some.
    pub parked_at: Option<Duration>,
    /// Whether it has a job that has not finished.
    pub has_job: bool,
    pub is_dead: bool,
    /// Whether its thread has nothing left to do but exit.
    pub is_gone: bool,
    /// Whether it is inside its own runtime, rather than in a sync function.
    pub is_polling: bool,
    /// Set to have the future of the current job dropped.
    pub cancel: bool,
    job: Option<Job>,
    waker: Option<Waker>,
}

impl Host {
    pub fn assign(&mut self, job: Job) {
        (self.job, self.has_job) = (Some(job), true);
        self.wake();
    }

    /// Has it look at its job, its flags and its timers.
    pub fn wake(&mut self) {
        self.parked_at = None;
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn has_tasks(&self) -> bool {
        !self.is_dead && self.runtime.as_ref().is_some_and(|runtime| runtime.metrics().num_alive_tasks() > 0)
    }

    /// Whether nothing but the conductor can make it do anything.
    pub fn is_still(&self) -> bool {
        self.signal.is_blocked() || (!self.has_job && !self.is_dead && self.runtime.is_some() && !self.has_tasks())
    }

    /// Moves its tokio clock forward. Timers fire when it is next woken.
    pub fn advance_clock(&self, by: Duration) {
        if let Some(runtime) = self.runtime.as_ref().filter(|_| !self.is_dead) {
            let _context = runtime.enter();
            // The first poll moves the clock. All that the future would do after that is yield.
            let _ = pin!(tokio::time::advance(by)).poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}

/// Runs and ends some threads. The C library keeps two stacks for the next ones, so that a forked process
/// need not map its own, and the loader binds what threads and unwinding call.
pub(super) fn warm_up() {
    let builder = || std::thread::Builder::new().stack_size(STACK_BYTES);
    let unwind = move || builder().spawn(|| unwind::shielded(|| {})).map(|inner| drop(inner.join()));
    drop(builder().spawn(move || unwind().and_then(|()| unwind())).map(JoinHandle::join));
}

/// Starts a host with its first job.
pub(super) fn start(state: &mut State, worker: Option<Actor>, is_async: bool, job: Job) -> Result<HostId, Stop> {
    let failed = |error| Stop::Failed(format!("a thread could not be started: {error}"));
    let id = state.hosts.len();
    let runtime = is_async.then(|| build_runtime(id, !state.options.real_clock)).transpose().map_err(failed)?;
    let handle = runtime.as_ref().map(|runtime| runtime.handle().clone());
    let host = Host { worker, runtime: handle.clone(), job: Some(job), has_job: true, ..Host::default() };
    if !state.options.real_clock {
        host.advance_clock(state.now());
    }
    let may_crash = worker.is_some() && state.script.may_crash();
    let main = move || {
        let serve = || Local { id, runtime, memory: None }.serve();
        if may_crash {
            unwind::shielded(serve)
        } else {
            serve()
        }
        let mut state = lock();
        state.hosts[id].is_gone = true;
        state.changed();
    };
    match handle {
        // tokio does not move a paused clock by itself while a blocking task runs. Making the host's
        // own thread that task leaves the clock to the conductor, without a thread to spare.
        Some(handle) => drop(handle.spawn_blocking(main)),
        None => drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn(main).map_err(failed)?),
    }
    state.hosts.push(host);
    Ok(id)
}

fn build_runtime(id: HostId, is_paused: bool) -> io::Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .start_paused(is_paused)
        // Looks at the job after every task, so that no other task runs once one has crashed the worker.
        .event_interval(1)
        .thread_stack_size(STACK_BYTES)
        .thread_keep_alive(KEEP_BLOCKING_THREADS)
        .on_thread_start(move || caller::descend_from(id))
        .on_thread_park(move || {
            unwind::note_recovered();
            let mut state = lock();
            state.hosts[id].parked_at = Some(state.now());
            state.changed();
        })
        .on_thread_unpark(move || {
            let mut state = lock();
            state.hosts[id].parked_at = None;
            state.epoch += 1;
        })
        .build()
}

/// A host, as its own thread sees it.
pub(super) struct Local {
    id: HostId,
    runtime: Option<Runtime>,
    /// What `boot` built.
    pub memory: Option<Box<dyn Any>>,
}

impl Local {
    fn serve(mut self) {
        caller::settle_in(self.id);
        lock().hosts[self.id].thread = Some(os::thread_id());
        while let Some(job) = self.next_job() {
            job(&mut self);
        }
        unwind::set_dying(true);
        let _ = unwind::catch(|| {
            drop(self.memory.take());
            // Waiting for the blocking pool would be waiting for this very thread.
            if let Some(runtime) = self.runtime.take() {
                runtime.shutdown_background();
            }
        });
    }

    fn next_job(&self) -> Option<Job> {
        let poll = |state: &mut State, waker: &Waker| {
            let host = &mut state.hosts[self.id];
            if host.is_dead || host.job.is_some() {
                host.is_polling = false;
                return Poll::Ready(host.job.take().filter(|_| !host.is_dead));
            }
            (host.waker, host.is_polling) = (Some(waker.clone()), host.runtime.is_some());
            if std::mem::take(&mut host.has_job) && host.runtime.is_some() {
                state.changed();
            }
            Poll::Pending
        };
        match &self.runtime {
            Some(runtime) => runtime.block_on(poll_fn(|cx| poll(&mut lock(), cx.waker()))),
            None => sync::block_on(Some(self.id), poll),
        }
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
                runtime.block_on(poll_fn(|cx| {
                    let mut interruption = self.interruption(cx.waker());
                    if interruption.is_none() {
                        let future = future.as_mut().expect("a finished future is not polled again");
                        if let Poll::Ready(result) = future.as_mut().poll(cx) {
                            return Poll::Ready(result.map_err(Ending::Failed));
                        }
                        interruption = self.interruption(cx.waker());
                    }
                    let Some(ending) = interruption else { return Poll::Pending };
                    unwind::set_dying(ending == Ending::Crashed);
                    future = None;
                    Poll::Ready(Err(ending))
                }))
            }
        };
        let result = unwind::catch(finish).unwrap_or_else(|message| Err(Ending::Panicked(message)));
        let host = &mut lock().hosts[self.id];
        (host.cancel, host.is_polling) = (false, false);
        if host.is_dead { Err(Ending::Crashed) } else { result }
    }

    fn interruption(&self, waker: &Waker) -> Option<Ending> {
        let host = &mut lock().hosts[self.id];
        (host.waker, host.is_polling) = (Some(waker.clone()), true);
        if host.is_dead { Some(Ending::Crashed) } else { host.cancel.then_some(Ending::Cancelled) }
    }
}
