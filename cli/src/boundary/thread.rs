//! The threads of a scenario, and the simulated process that each belongs to.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::random::Random;

static WORLD: OnceLock<Process> = OnceLock::new();
static IS_INTERCEPTING: AtomicBool = AtomicBool::new(false);
static CRASH_IS_PANIC: AtomicBool = AtomicBool::new(false);
static HAS_UNWOUND: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static IS_DYING: Cell<bool> = const { Cell::new(false) };
    /// The body that this thread is in, and the one that it was started from. The engine gives them their numbers.
    pub(crate) static BODY: Cell<Option<usize>> = const { Cell::new(None) };
    pub(crate) static STARTED_FROM: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The world, or one incarnation of a worker: what would be a process of its own in production.
pub(crate) struct Process {
    /// None for the world.
    pub incarnation: Option<usize>,
    pub(super) random: Random,
    /// What `process::id` gives: the id of its main thread, which signals and `/proc` accept too.
    pub(super) id: AtomicU32,
    is_killed: AtomicBool,
    /// Whether its threads are kept from running.
    pub(super) is_frozen: AtomicBool,
    /// How long the scenario had run when its wall clock began to fall behind.
    pub(super) skewed_since: OnceLock<Duration>,
    /// Whether its threads have all ended or come to rest since it was killed.
    pub(super) is_buried: AtomicBool,
}

impl Process {
    fn new(incarnation: Option<usize>, random: Random) -> Self {
        let (id, is_killed, is_frozen, skewed_since, is_buried) = Default::default();
        Self { incarnation, random, id, is_killed, is_frozen, skewed_since, is_buried }
    }

    pub fn world() -> &'static Self {
        WORLD.get().expect("a scenario is running")
    }

    /// A worker's process. Equal `name`s get equal random numbers, from run to run.
    pub fn worker(incarnation: usize, name: impl std::hash::Hash) -> &'static Self {
        Box::leak(Box::new(Self::new(Some(incarnation), Self::world().random.fork(name))))
    }

    /// Stops its threads where they are: the running one at its next wait.
    pub fn freeze(&self) {
        self.is_frozen.store(true, SeqCst);
    }

    pub(super) fn kill(&self) {
        self.is_killed.store(true, SeqCst);
    }

    pub(super) fn is_killed(&self) -> bool {
        self.is_killed.load(Relaxed)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.incarnation == other.incarnation
    }
}

/// How a thread came to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The engine started it, to call the user's functions.
    Main,
    /// The engine started it, as a worker thread of a runtime.
    Runtime,
    /// The code under test started it, by itself or as a blocking task.
    Spawned,
    /// Nobody saw it start, and nobody sees it wait.
    Unknown,
}

impl Origin {
    /// Whether it is the code under test that has started the thread.
    pub(super) fn is_helper(self) -> bool {
        !matches!(self, Self::Main | Self::Runtime)
    }
}

/// One thread. Its record is never freed, so that it can be read without a lock.
pub(crate) struct Thread {
    /// Counts up in the order in which they were started.
    pub id: usize,
    pub origin: Origin,
    started_by: &'static Process,
    is_adopted: AtomicBool,
    /// Whether it belongs to one of the tokio runtimes that the engine builds.
    is_in_runtime: AtomicBool,
    /// Whether it is in this module's own code, where it may block without the code under test waiting for anything.
    pub(super) is_inside: AtomicBool,
    /// Whether it has slept to the end of a sleep, as a ticker does.
    pub(super) has_slept: AtomicBool,
    pub(super) has_timed_out: AtomicBool,
    /// The kernel's id, once it has begun.
    pub(super) os_id: AtomicU32,
    /// Its `pthread_t`.
    pub(super) handle: AtomicUsize,
    pub(super) gate: Gate,
}

impl Thread {
    pub(super) fn new(id: usize, started_by: &'static Process, origin: Origin) -> &'static Self {
        let (is_adopted, is_in_runtime, has_slept, has_timed_out, os_id, handle) = Default::default();
        let (is_inside, gate) = (AtomicBool::new(true), Gate::new());
        Box::leak(Box::new(Self {
            id,
            origin,
            started_by,
            is_adopted,
            is_in_runtime,
            is_inside,
            has_slept,
            has_timed_out,
            os_id,
            handle,
            gate,
        }))
    }

    /// The calling thread, if it is a scenario's.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// The same, unless its calls of the C library are to pass straight through.
    pub(super) fn intercepted() -> Option<&'static Self> {
        CURRENT.get().filter(|_| is_intercepting())
    }

    pub(super) fn make_current(&'static self) {
        CURRENT.set(Some(self));
    }

    /// The process that started it, or the world if it has outlived that.
    pub fn process(&self) -> &'static Process {
        if self.is_adopted() { Process::world() } else { self.started_by }
    }

    /// Whether it has outlived the process that started it, and serves the living.
    pub fn is_adopted(&self) -> bool {
        self.is_adopted.load(Relaxed)
    }

    pub(super) fn adopt(&self) {
        self.is_adopted.store(true, Relaxed);
    }

    /// Whether its process has been killed.
    pub fn is_dead(&self) -> bool {
        self.process().is_killed()
    }

    /// Whether it is kept from running.
    pub fn is_frozen(&self) -> bool {
        self.process().is_frozen.load(Relaxed)
    }

    pub(super) fn is_buried(&self) -> bool {
        self.origin != Origin::Main && self.process().is_buried.load(Relaxed)
    }

    pub fn is_in_runtime(&self) -> bool {
        self.is_in_runtime.load(Relaxed)
    }

    pub fn set_in_runtime(&self, is_in_runtime: bool) {
        self.is_in_runtime.store(is_in_runtime, Relaxed);
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

pub(super) fn start(seed: u64, crash_is_panic: bool, intercepts: bool) {
    WORLD.get_or_init(|| Process::new(None, Random::of_world(seed)));
    CRASH_IS_PANIC.store(crash_is_panic, Relaxed);
    set_intercepting(intercepts);
}

pub(super) fn set_intercepting(intercepts: bool) {
    IS_INTERCEPTING.store(intercepts, SeqCst);
}

/// Whether a scenario is running, and this thread is not in this module's own code.
pub(super) fn is_intercepting() -> bool {
    IS_INTERCEPTING.load(Relaxed) && !IS_INSIDE.get()
}

/// Runs `work` with the real C library, and so on the real clock.
pub(crate) fn inside<T>(work: impl FnOnce() -> T) -> T {
    let set = |is_inside| {
        CURRENT.get().inspect(|thread| thread.is_inside.store(is_inside, SeqCst));
        IS_INSIDE.replace(is_inside)
    };
    let was_inside = set(true);
    let outcome = work();
    set(was_inside);
    outcome
}

/// Has all that this thread still does pass straight through, as it is ending.
pub(super) fn leave() {
    IS_INSIDE.set(true);
    CURRENT.take().inspect(|thread| thread.is_inside.store(true, SeqCst));
}

/// Whether the code under test makes this call, in a process that has been killed.
pub(super) fn is_dead() -> bool {
    Thread::intercepted().is_some_and(Thread::is_dead)
}

/// Whether this thread is dropping what a dead worker left behind.
pub(crate) fn is_dying() -> bool {
    IS_DYING.get()
}

pub(crate) fn set_dying(is_dying: bool) {
    IS_DYING.set(is_dying);
}

/// Notes that a dead thread begins to unwind, and gives whether that is to count as a panic.
pub(super) fn begin_unwinding() -> bool {
    set_dying(true);
    HAS_UNWOUND.store(true, Relaxed);
    CRASH_IS_PANIC.load(Relaxed)
}

/// Whether a crash has unwound any thread.
pub(crate) fn has_unwound() -> bool {
    HAS_UNWOUND.load(Relaxed)
}

/// Takes one of this module's locks. No code under test runs while one is held, so none is ever poisoned by it.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Really blocks one thread until another lets it through. `thread::park` would steal the user's wake-ups.
pub(super) struct Gate {
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    pub const fn new() -> Self {
        Self { is_open: Mutex::new(false), opened: Condvar::new() }
    }

    pub fn open(&self) {
        *lock(&self.is_open) = true;
        self.opened.notify_one();
    }

    pub fn pass(&self) {
        let passed = self.opened.wait_while(lock(&self.is_open), |is_open| !*is_open);
        *passed.unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// Whether it opened within `limit`.
    pub fn pass_within(&self, limit: Duration) -> bool {
        let passed = self.opened.wait_timeout_while(lock(&self.is_open), limit, |is_open| !*is_open);
        std::mem::take(&mut passed.unwrap_or_else(PoisonError::into_inner).0)
    }
}
