//! Runs a scenario's threads one at a time, in an order that depends on nothing but the code.
//!
//! One thread is *running*. When it waits it says what for, and the next ready one runs. With none left the scenario
//! is at rest, and the conductor takes over. A thread that blocks or computes where this module cannot see is set
//! *loose*: the others go on beside it, and it rejoins them at its next wait.

mod crashes;
mod lives;

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub(crate) use self::crashes::*;
pub(crate) use self::lives::*;
use super::thread::{Gate, Origin, Thread, inside, lock};
use super::{clock, os, statics};

/// A dead thread that has waited this often is in a loop that will never end.
const MAX_WAITS_WHILE_DEAD: u32 = 1_000;
/// A thread that keeps yielding lets the conductor act every so often, and in the end lets time pass.
const YIELDS_BETWEEN_RESTS: u32 = 64;
const YIELDS_OF_A_SPIN: u32 = 4_096;

pub(super) static SCHEDULER: Mutex<Scheduler> = Mutex::new(Scheduler::new());
/// Opens when the scenario has come to rest.
pub(super) static CONDUCTOR: Gate = Gate::new();

thread_local! {
    static YIELDS: Cell<u32> = const { Cell::new(0) };
    static WAITS_WHILE_DEAD: Cell<u32> = const { Cell::new(0) };
}

/// What a thread waits for.
pub(super) enum Wait {
    /// A wake-up at this address that has one of these bits.
    Futex(usize, u32),
    /// Any of these files.
    Files(Vec<os::Interest>),
    /// The `flock` on this file with this operation.
    FileLock(i32, i32),
    /// The end of the thread with this `pthread_t`.
    Exit(usize),
    /// Its deadline.
    Sleep,
    /// The threads that are ready.
    Yield,
    /// Those, and the ones that only yield.
    Others,
    /// The conductor, when it has no call to let go.
    Conductor,
    Forever,
}

pub(super) struct Waiter {
    pub thread: &'static Thread,
    pub wait: Wait,
    deadline: Option<Duration>,
}

impl Waiter {
    /// Its deadline, unless that has died with its process. A main thread keeps it, as it has yet to unwind.
    pub fn timer(&self) -> Option<Duration> {
        self.deadline.filter(|_| !self.thread.is_dead() || self.thread.origin == Origin::Main)
    }
}

/// A thread that runs or blocks beside the others.
#[derive(Clone, Copy)]
pub(super) struct Loose {
    pub thread: &'static Thread,
    /// Whether it has said that it has nothing to do.
    pub is_parked: bool,
}

pub(super) struct Scheduler {
    pub threads: Vec<&'static Thread>,
    pub running: Option<&'static Thread>,
    ready: VecDeque<&'static Thread>,
    /// In the order in which they began to wait.
    pub waiting: Vec<Waiter>,
    pub loose: Vec<Loose>,
    /// The threads that are set aside until [`thaw`], each with what it waited for.
    frozen: Vec<Waiter>,
    /// Counts the times that a thread was let run.
    pub turns: u64,
    started: usize,
    /// The kernel's ids of the threads that are ending or have ended.
    ended: Vec<u32>,
    has_waited_for_files: bool,
}

impl Scheduler {
    const fn new() -> Self {
        Self {
            threads: Vec::new(),
            running: None,
            ready: VecDeque::new(),
            waiting: Vec::new(),
            loose: Vec::new(),
            frozen: Vec::new(),
            turns: 0,
            started: 0,
            ended: Vec::new(),
            has_waited_for_files: false,
        }
    }

    /// Ends the waits that `is_over` picks, and gives how many those were.
    pub fn end_waits(&mut self, is_over: impl FnMut(&mut Waiter) -> bool) -> usize {
        let before = self.ready.len();
        self.ready.extend(self.waiting.extract_if(.., is_over).map(|waiter| waiter.thread));
        self.ready.len() - before
    }

    fn end_first_wait(&mut self, is_over: impl Fn(&Waiter) -> bool) -> Option<&'static Thread> {
        let thread = self.waiting.remove(self.waiting.iter().position(is_over)?).thread;
        self.ready.push_back(thread);
        Some(thread)
    }

    /// The files that these waiters wait for.
    pub fn interests(&self, among: impl Fn(&Thread) -> bool) -> Vec<os::Interest> {
        let files = self.waiting.iter().filter(|waiter| among(waiter.thread)).filter_map(|waiter| match &waiter.wait {
            Wait::Files(interests) => Some(interests),
            _ => None,
        });
        files.flatten().copied().collect()
    }

    /// Ends the waits whose files are ready, or whose locks are free.
    fn poll_files(&mut self) -> usize {
        if !self.has_waited_for_files {
            return 0;
        }
        let ready = os::ready(self.interests(|thread| !thread.is_buried()), Duration::ZERO);
        self.end_waits(|waiter| match &waiter.wait {
            Wait::Files(interests) => !waiter.thread.is_buried() && interests.iter().any(|it| ready.contains(it)),
            Wait::FileLock(file, operation) => waiter.thread.is_dead() || os::try_lock(*file, *operation),
            _ => false,
        })
    }

    /// Whether a thread could run now.
    pub fn has_ready(&mut self) -> bool {
        let only_lets_others_go = |waiter: &Waiter| matches!(waiter.wait, Wait::Yield | Wait::Others);
        !self.ready.is_empty() || self.poll_files() > 0 || self.waiting.iter().any(only_lets_others_go)
    }

    /// Picks the thread to run, if none is running, and gives it.
    pub fn dispatch(&mut self) -> Option<&'static Thread> {
        if self.running.is_some() {
            return None;
        }
        self.set_frozen_aside();
        if self.ready.is_empty() && self.poll_files() == 0 {
            self.end_first_wait(|waiter| matches!(waiter.wait, Wait::Yield))
                .or_else(|| self.end_first_wait(|waiter| matches!(waiter.wait, Wait::Others)));
        }
        self.running = self.ready.pop_front();
        self.running.inspect(|thread| statics::switch_to(thread.process()));
        self.turns += u64::from(self.running.is_some());
        self.running
    }

    /// Takes `thread` off the processor, and gives the gate of whoever is next.
    fn release(&mut self, thread: &Thread) -> Option<&'static Gate> {
        if self.running.take_if(|running| running.is(thread)).is_some() {
            return Some(self.dispatch().map_or(&CONDUCTOR, |next| &next.gate));
        }
        self.loose.retain(|loose| !loose.thread.is(thread));
        // The conductor may be in the middle of a move, so it is the one to dispatch.
        self.running.is_none().then_some(&CONDUCTOR)
    }
}

/// Blocks `thread` unless `is_needless`, which is asked under the scheduler's lock. False if the deadline came first.
pub(super) fn wait_unless(
    thread: &'static Thread,
    mut wait: Wait,
    deadline: Option<Duration>,
    is_needless: impl FnOnce(&mut Scheduler) -> bool,
) -> bool {
    if !matches!(wait, Wait::Yield | Wait::Conductor) {
        clock::note_wait();
        YIELDS.set(0);
    }
    if thread.is_dead() && WAITS_WHILE_DEAD.replace(WAITS_WHILE_DEAD.get() + 1) >= MAX_WAITS_WHILE_DEAD {
        wait = Wait::Forever;
    } else if thread.is_dead() && matches!(wait, Wait::Sleep) {
        wait = Wait::Yield;
    }
    let deadline = deadline.filter(|_| !matches!(wait, Wait::Forever | Wait::Yield));
    inside(|| {
        let mut scheduler = lock(&SCHEDULER);
        if is_needless(&mut scheduler) && !matches!(wait, Wait::Forever) {
            return true;
        }
        scheduler.has_waited_for_files |= matches!(wait, Wait::Files(_) | Wait::FileLock(..));
        scheduler.waiting.push(Waiter { thread, wait, deadline });
        let next = scheduler.release(thread);
        drop(scheduler);
        if !next.is_some_and(|gate| std::ptr::eq(gate, &thread.gate)) {
            next.inspect(|gate| gate.open());
            thread.gate.pass();
        }
        !thread.has_timed_out.swap(false, Relaxed)
    })
}

/// Blocks `thread`. False if the deadline came first.
pub(super) fn wait(thread: &'static Thread, wait: Wait, deadline: Option<Duration>) -> bool {
    wait_unless(thread, wait, deadline, |_| false)
}

/// Blocks until [`wake`], unless `word` has changed from `expected` already.
pub(crate) fn wait_on(thread: &'static Thread, word: &AtomicU32, expected: u32) {
    let wait = Wait::Futex(word.as_ptr().addr(), u32::MAX);
    wait_unless(thread, wait, None, |_| word.load(Ordering::SeqCst) != expected);
}

/// Wakes up to `count` of the threads that wait at `address` for one of `bits`, and gives how many those were.
pub(crate) fn wake(address: usize, bits: u32, count: usize) -> usize {
    let is_by_the_living = Thread::current().is_some_and(|waker| !waker.is_dead());
    let is_meant = |waiter: &Waiter| matches!(waiter.wait, Wait::Futex(at, any) if at == address && any & bits != 0);
    inside(|| {
        let mut scheduler = lock(&SCHEDULER);
        let mut wake_one = || {
            scheduler.end_first_wait(|waiter| is_meant(waiter) && !waiter.thread.is_buried()).or_else(|| {
                let thread = scheduler.end_first_wait(is_meant)?;
                Some(thread).inspect(|_| _ = is_by_the_living.then(|| scheduler.adopt(thread)))
            })
        };
        std::iter::from_fn(&mut wake_one).take(count).count()
    })
}

/// Blocks until the scenario has run for `until`, or the thread's process is killed.
pub(crate) fn sleep_until(thread: &'static Thread, until: Duration) {
    wait(thread, Wait::Sleep, Some(until));
    thread.has_slept.store(true, Relaxed);
}

/// Lets other threads run, for one that has nothing to wait on.
pub(super) fn yield_now(thread: &'static Thread) {
    let yields = YIELDS.get() + 1;
    match yields.checked_sub(YIELDS_OF_A_SPIN) {
        Some(beyond) => wait(thread, Wait::Sleep, Some(clock::deadline(Duration::from_millis(u64::from(beyond) + 1)))),
        None if yields.is_multiple_of(YIELDS_BETWEEN_RESTS) => wait(thread, Wait::Conductor, None),
        None => wait(thread, Wait::Yield, None),
    };
    YIELDS.set(yields);
}

/// Lets every other thread run until it waits. True if they all do then, and this one alone stands before a rest.
pub(crate) fn let_others_run(thread: &'static Thread) -> bool {
    let mut is_alone = false;
    wait_unless(thread, Wait::Others, None, |scheduler| {
        is_alone = scheduler.loose.is_empty() && !scheduler.has_ready();
        is_alone
    });
    is_alone
        || inside(|| {
            let scheduler = lock(&SCHEDULER);
            let is_next = |waiter: &Waiter| matches!(waiter.wait, Wait::Others);
            scheduler.loose.iter().all(|loose| loose.is_parked) && !scheduler.waiting.iter().any(is_next)
        })
}

/// Sets this thread loose, as it is about to wait where the scheduler cannot see.
pub(crate) fn step_aside(thread: &'static Thread) {
    inside(|| {
        let mut scheduler = lock(&SCHEDULER);
        let next = scheduler.release(thread);
        scheduler.loose.push(Loose { thread, is_parked: true });
        drop(scheduler);
        next.inspect(|gate| gate.open());
    });
}

/// Says that a thread which has stepped aside has been woken, and so is to be waited for.
pub(crate) fn expect(thread: &Thread) {
    inside(|| lock(&SCHEDULER).loose.iter_mut().filter(|it| it.thread.is(thread)).for_each(|it| it.is_parked = false));
}
