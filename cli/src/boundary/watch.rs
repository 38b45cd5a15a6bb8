//! The conductor's side of the scheduler: waits for a rest, and looks after the threads that it cannot see wait.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::os::{self, Inspector};
use super::scheduler::{CONDUCTOR, Loose, SCHEDULER, Scheduler, Wait};
use super::thread::{Thread, inside, lock};

/// The pause before the first look at a thread that has not come back, and between the later ones.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(1);
/// A thread that computes for this long may be spinning until another moves, so the others run beside it.
const LONG_TURN: Duration = Duration::from_millis(20);
/// After this long it may be spinning until the conductor moves, so that acts as if all were at rest.
const SPIN_LIMIT: Duration = Duration::from_millis(250);

/// The threads of a scenario, at an instant when none could go on by the scheduler's doing.
#[derive(Default)]
pub(crate) struct Threads {
    /// When the next timer of a worker, and of the world, is set for.
    pub worker_timer: Option<Duration>,
    pub world_timer: Option<Duration>,
    /// Whether a worker, and the world, has a thread that it started itself, such as a blocking task.
    pub has_worker_helpers: bool,
    pub has_world_helpers: bool,
    /// Whether any only waits for the conductor.
    pub has_yielders: bool,
    /// Whether any waits for a file lock, which another process may hold.
    pub awaits_file_lock: bool,
    /// Those that may go on by themselves.
    pub unseen: Vec<Unseen>,
}

/// A thread that computes, or waits for something that the scheduler cannot see.
#[derive(Clone, Copy)]
pub(crate) struct Unseen {
    pub thread: &'static Thread,
    pub is_computing: bool,
}

/// What was seen of a running thread at the last look.
struct Sighting {
    turn: u64,
    used: Duration,
    blocks: Option<u64>,
}

pub(crate) struct Watch {
    inspector: Option<Inspector>,
    started: Instant,
    pause: Duration,
    sighting: Option<Sighting>,
    /// The progress at which a loose thread was first seen running, and the time used by then.
    restless_since: Option<(u32, Duration)>,
}

impl Watch {
    pub fn new() -> Self {
        let inspector = Inspector::open().filter(|_| super::thread::is_intercepting());
        Self { inspector, started: Instant::now(), pause: FIRST_PAUSE, sighting: None, restless_since: None }
    }

    /// Lets the threads run for a moment, and gives them if they are at rest.
    ///
    /// `progress` is any number that changes when the scenario gets on.
    pub fn await_rest(&mut self, progress: u32) -> Option<Threads> {
        inside(|| {
            let mut scheduler = lock(&SCHEDULER);
            let next = scheduler.dispatch();
            if scheduler.running.is_some() {
                drop(scheduler);
                next.inspect(|thread| thread.gate.open());
                if !self.pause() {
                    self.look_at_running();
                }
                return None;
            }
            let (threads, loose) = (survey(&scheduler), scheduler.loose.clone());
            drop(scheduler);
            if loose.is_empty() {
                return Some(threads);
            }
            let unseen = self.look_at_loose(&loose, progress);
            let mut scheduler = lock(&SCHEDULER);
            // One of them may have come back meanwhile, or have woken another.
            let is_unchanged = scheduler.loose.len() == loose.len() && !scheduler.has_ready();
            let rest = unseen.filter(|_| is_unchanged).map(|unseen| Threads { unseen, ..survey(&scheduler) });
            drop(scheduler);
            if rest.is_none() && is_unchanged {
                self.pause();
            }
            rest
        })
    }

    /// Roughly how many times slower than usual this machine is.
    pub fn crowding(&self) -> u32 {
        self.inspector.as_ref().map_or(1, Inspector::crowding)
    }

    /// Whether the conductor's gate opened within the next pause.
    fn pause(&mut self) -> bool {
        let has_opened = CONDUCTOR.pass_within(self.pause);
        self.pause = if has_opened { FIRST_PAUSE } else { PAUSE };
        has_opened
    }

    /// The processor time that the scenario's threads have used, or failing that, the real time.
    fn used(&self) -> Duration {
        self.inspector.as_ref().map_or_else(|| self.started.elapsed(), Inspector::processor_time)
    }

    /// Sets the running thread loose if it has blocked, or has had a long turn.
    fn look_at_running(&mut self) {
        let running = |scheduler: &Scheduler| Some((scheduler.running?, scheduler.turns));
        let Some((thread, turn)) = running(&lock(&SCHEDULER)) else { return };
        let Some(before) = self.sighting.as_ref().filter(|before| before.turn == turn) else {
            self.sighting = Some(Sighting { turn, used: self.used(), blocks: None });
            return;
        };
        let is_outside = || !thread.is_inside.load(SeqCst);
        let blocks = self.inspector.as_ref().and_then(|inspector| inspector.blocks(thread.os_id.load(Relaxed)));
        let blocks = blocks.filter(|_| is_outside());
        let is_held_up = (blocks.is_some() && blocks == before.blocks) || self.used() > before.used + LONG_TURN;
        self.sighting = Some(Sighting { blocks, ..*before });
        let mut scheduler = lock(&SCHEDULER);
        if is_held_up && is_outside() && scheduler.turns == turn && scheduler.running.take().is_some() {
            scheduler.loose.push(Loose { thread, is_parked: false });
            drop(scheduler);
            // It may be spinning until a task has run.
            super::dormant::rouse(|_| true);
        }
    }

    /// Those of the loose threads that may go on by themselves. None if one is running, and worth waiting for.
    fn look_at_loose(&mut self, loose: &[Loose], progress: u32) -> Option<Vec<Unseen>> {
        let (mut unseen, inspector) = (Vec::new(), self.inspector.as_ref());
        for &Loose { thread, is_parked } in loose {
            let os_id = thread.os_id.load(Relaxed);
            let is_computing = inspector.map_or(!is_parked, |inspector| inspector.blocks(os_id).is_none());
            if is_computing || inspector.is_some_and(|inspector| !inspector.waits_only_for_threads(os_id)) {
                unseen.push(Unseen { thread, is_computing });
            }
        }
        // A thread may wait for a lock of the C library that one holds which is just ending.
        if unseen.iter().all(|unseen| !unseen.is_computing) && inspector.is_none_or(Inspector::are_all_blocked) {
            return Some(unseen);
        }
        let used = self.used();
        let since = self.restless_since.filter(|(at, _)| *at == progress).unwrap_or((progress, used));
        (used > self.restless_since.insert(since).1 + SPIN_LIMIT).then_some(unseen)
    }
}

fn survey(scheduler: &Scheduler) -> Threads {
    let is_worker = |thread: &Thread| thread.process().incarnation.is_some();
    let timer = |of_worker: bool| {
        let own = scheduler.waiting.iter().filter(|waiter| is_worker(waiter.thread) == of_worker);
        own.filter_map(|waiter| waiter.timer()).min()
    };
    let is_helper = |thread: &Thread| thread.origin.is_helper() && !thread.is_dead();
    for dead in scheduler.threads.iter().filter(|thread| thread.is_dead()) {
        dead.process().is_buried.store(true, Relaxed);
    }
    Threads {
        worker_timer: timer(true),
        world_timer: timer(false),
        has_worker_helpers: scheduler.threads.iter().any(|thread| is_worker(thread) && is_helper(thread)),
        has_world_helpers: scheduler.threads.iter().any(|thread| !is_worker(thread) && is_helper(thread)),
        has_yielders: scheduler.waiting.iter().any(|waiter| matches!(waiter.wait, Wait::Conductor)),
        awaits_file_lock: scheduler.waiting.iter().any(|waiter| matches!(waiter.wait, Wait::FileLock(..))),
        unseen: Vec::new(),
    }
}

/// Ends the waits whose deadlines have come, in the order of those. False if there is none.
pub(crate) fn fire_timers(now: Duration) -> bool {
    inside(|| {
        let mut scheduler = lock(&SCHEDULER);
        let first_due = |scheduler: &Scheduler| scheduler.waiting.iter().filter_map(|it| it.timer()).min();
        let mut has_fired = false;
        while let Some(due) = first_due(&scheduler).filter(|due| *due <= now) {
            has_fired = true;
            scheduler.end_waits(|waiter| {
                waiter.thread.has_timed_out.store(waiter.timer() == Some(due), Relaxed);
                waiter.timer() == Some(due)
            });
        }
        has_fired
    })
}

/// Lets the threads go on that only wait for the conductor.
pub(crate) fn resume_yielders() {
    inside(|| lock(&SCHEDULER).end_waits(|waiter| matches!(waiter.wait, Wait::Conductor)));
}

/// Really waits, for at most `limit`, until a thread can go on. False if none can.
pub(crate) fn await_input(limit: Duration) -> bool {
    inside(|| {
        let interests = lock(&SCHEDULER).interests(|thread| !thread.is_buried());
        os::ready(interests, limit);
        lock(&SCHEDULER).has_ready()
    })
}

/// The workers' threads that are in their first sleep, and so have yet to do what they were started for.
pub(crate) fn first_sleepers() -> Vec<&'static Thread> {
    inside(|| {
        let scheduler = lock(&SCHEDULER);
        let sleepers = scheduler.waiting.iter().filter(|it| matches!(it.wait, Wait::Sleep)).map(|it| it.thread);
        sleepers.filter(|thread| thread.process().incarnation.is_some() && !thread.has_slept.load(Relaxed)).collect()
    })
}

/// A thread, as a message names it.
pub(crate) fn describe(thread: &Thread) -> String {
    let name = os::thread_name(thread.os_id.load(Relaxed));
    name.map_or_else(|| "a thread with no name".to_owned(), |name| format!("the thread `{name}`"))
}
