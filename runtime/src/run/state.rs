//! The one process-wide record of the running scenario, and how threads wait on it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::host::{Host, HostId};
use super::nesting::OpenBody;
use super::os::ThreadId;
use super::outcome::{Change, Journal, Obstacle, Stop};
use super::turns::{Duty, Turns};
use super::{Settings, call::Answer};
use crate::model::{Actor, Ending, Moment, Operation, Recording, Site};
use crate::registry::{Registry, TargetOptions};
use crate::scenario::Script;

static ACTIVE: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<Option<State>> = Mutex::new(None);
/// Wakes the conductor.
static CHANGED: Condvar = Condvar::new();

/// Whether this process is running a scenario. This is all that a shim costs outside one.
#[inline]
pub fn active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

/// Which part of a scenario is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Calls are neither recorded nor faulted.
    Setup,
    Deliveries,
    /// Calls are recorded, but not faulted.
    Settle,
    /// The world's calls pass unrecorded, and the workers' never get a turn.
    Over,
}

pub(super) struct State {
    pub options: &'static TargetOptions,
    pub settings: Settings,
    pub phase: Phase,
    pub recording: Recording,
    pub script: Script,
    pub hosts: Vec<Host>,
    pub turns: Turns,
    /// Counts the times that a thread came to rest or left it. A look at the threads is good only
    /// if this did not change meanwhile.
    pub epoch: u64,
    /// Counts what is recorded, and so shows whether the scenario makes progress.
    pub ticks: u32,
    real_start: Instant,
    /// How often each name has been called, by [`Registry::namesakes`] and then by `choices`.
    pub occurrences: Vec<u32>,
    pub choices: Vec<Arc<Site>>,
    /// The distinct answers so far to each eventually consistent read, by site and arguments.
    pub answers: HashMap<(usize, u128), Vec<(Answer, u128)>>,
    pub open_bodies: Vec<OpenBody>,
    /// Calls that are nested in a body by way of a task or thread, while that body is open.
    pub handed_over: Vec<usize>,
    /// Threads of a crashed worker that outlived it idle. They can only be a pool in a static.
    pub survivors: Vec<ThreadId>,
    pub longest_key_ttl: Option<Duration>,
    /// Until when the work that deliveries left behind may run on.
    pub linger_until: Duration,
    /// Real time that the scenario itself asked to wait, which the time limit must not count.
    pub excused: Duration,
    pub obstacles: Vec<Obstacle>,
    pub stop: Option<Stop>,
    journal: Option<Journal>,
}

impl State {
    /// Makes this process a scenario's. It stays one until it exits.
    pub fn install(
        options: &'static TargetOptions,
        settings: Settings,
        recording: Recording,
        script: Script,
        journal: Option<Journal>,
    ) {
        let state = Self {
            options,
            settings,
            phase: Phase::Setup,
            recording,
            script,
            hosts: Vec::new(),
            turns: Turns::default(),
            epoch: 0,
            ticks: 0,
            real_start: Instant::now(),
            occurrences: vec![0; Registry::get().sites.len()],
            choices: Vec::new(),
            answers: HashMap::new(),
            open_bodies: Vec::new(),
            handed_over: Vec::new(),
            survivors: Vec::new(),
            longest_key_ttl: None,
            linger_until: Duration::ZERO,
            excused: Duration::ZERO,
            obstacles: Vec::new(),
            stop: None,
            journal,
        };
        assert!(lock().0.replace(state).is_none(), "a process runs only one scenario");
        ACTIVE.store(true, Ordering::SeqCst);
    }

    /// The scenario's clock.
    pub fn now(&self) -> Duration {
        if self.options.real_clock { self.real_start.elapsed() } else { self.recording.elapsed }
    }

    /// A new point in the run.
    pub fn moment(&mut self) -> Moment {
        self.ticks += 1;
        Moment { tick: self.ticks, elapsed: self.now() }
    }

    /// When a wait of `length` that the scenario imposes will be over.
    pub fn impose_wait(&mut self, length: Duration) -> Duration {
        if self.options.real_clock {
            self.excused += length;
        }
        self.now() + length
    }

    /// Adds a call to the recording, and gives its index.
    pub fn record(&mut self, mut operation: Operation) -> usize {
        operation.began.tick = self.moment().tick;
        self.recording.operations.push(operation);
        let index = self.recording.operations.len() - 1;
        self.note(Change::Operation(index));
        index
    }

    /// Tells the journal, if there is one, so that what has happened outlives this process.
    pub fn note(&mut self, change: Change) {
        if let Some(journal) = &mut self.journal {
            journal(&self.recording, change);
        }
    }

    pub fn obstruct(&mut self, obstacle: Obstacle) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }

    /// Ends the scenario early. The first reason stands.
    pub fn halt(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
        self.changed();
    }

    /// Closes `actor`'s delivery, if it is in one.
    pub fn end_delivery(&mut self, actor: Actor, ending: Ending) {
        let worker = self.turns.worker(actor);
        match (worker.duty, worker.delivery) {
            (Duty::Delivering, Some(index)) if self.phase != Phase::Over => {
                self.recording.deliveries[index].ended = Some((self.moment(), ending));
                self.linger_until = self.linger_until.max(self.now() + self.options.redeliver_after);
                self.turns.worker_mut(actor).duty = Duty::Ended;
                self.note(Change::Delivery(index));
            }
            (Duty::Booting, _) => self.turns.worker_mut(actor).duty = Duty::Idle,
            _ => {}
        }
    }

    /// Stops a host: its runtime is dropped, and its threads unwind from their next call.
    pub fn kill(&mut self, host: HostId) {
        self.hosts[host].is_dead = true;
        self.hosts[host].wake();
        self.turns.release_all(host);
        self.changed();
    }

    /// Lets the conductor know that it may have something to do.
    pub fn changed(&mut self) {
        self.epoch += 1;
        CHANGED.notify_one();
    }
}

/// Access to the state. No user code runs while it is held.
pub(super) struct Guard(MutexGuard<'static, Option<State>>);

pub(super) fn lock() -> Guard {
    Guard(STATE.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Whether the futex at this address is the one that guards the state.
pub(super) fn is_state_lock(futex: usize) -> bool {
    futex.checked_sub((&raw const STATE).addr()).is_some_and(|offset| offset < size_of_val(&STATE))
}

impl Guard {
    /// For the conductor: waits until something changes, or for `limit`.
    pub fn wait_for_change(self, limit: Duration) -> Self {
        Self(CHANGED.wait_timeout(self.0, limit).unwrap_or_else(PoisonError::into_inner).0)
    }
}

impl std::ops::Deref for Guard {
    type Target = State;

    fn deref(&self) -> &State {
        self.0.as_ref().expect("a scenario is running")
    }
}

impl std::ops::DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("a scenario is running")
    }
}

/// Blocks and wakes one thread. `thread::park` would steal wake-ups that are meant for the user's code.
#[derive(Default)]
pub(super) struct Signal {
    blocked: Mutex<bool>,
    woken: Condvar,
}

impl Signal {
    fn flag(&self) -> MutexGuard<'_, bool> {
        self.blocked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_blocked(&self) -> bool {
        *self.flag()
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.flag() = false;
        self.woken.notify_one();
    }
}

/// Blocks this thread until `poll` is ready. `home` is the host whose own thread this is, if any.
pub(super) fn block_on<T>(home: Option<HostId>, mut poll: impl FnMut(&mut State, &Waker) -> Poll<T>) -> T {
    let mut state = lock();
    if let Poll::Ready(value) = poll(&mut state, Waker::noop()) {
        return value;
    }
    let signal = home.map_or_else(Arc::default, |host| state.hosts[host].signal.clone());
    let waker = Waker::from(signal.clone());
    loop {
        if let Poll::Ready(value) = poll(&mut state, &waker) {
            return value;
        }
        *signal.flag() = true;
        state.epoch += 1;
        drop(state);
        CHANGED.notify_one();
        drop(signal.woken.wait_while(signal.flag(), |blocked| *blocked));
        state = lock();
    }
}
