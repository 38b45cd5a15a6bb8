//! The threads of a process that is dead or frozen.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{SCHEDULER, Scheduler, Wait, Waiter, wait};
use crate::boundary::os;
use crate::boundary::thread::{Process, Thread, inside, lock};

impl Scheduler {
    pub(super) fn set_frozen_aside(&mut self) {
        if self.threads.iter().any(|thread| thread.is_frozen()) {
            let ready = self.ready.iter().copied().filter(|thread| thread.is_frozen());
            self.frozen.extend(ready.map(|thread| Waiter { thread, wait: Wait::Yield, deadline: None }));
            self.ready.retain(|thread| !thread.is_frozen());
            self.frozen.extend(self.waiting.extract_if(.., |waiter| waiter.thread.is_frozen()));
        }
    }

    /// The living have given work to a dead thread, so it is one of a pool that a static keeps. In production the new
    /// process would have a pool of its own. This one serves in its place, as the world's.
    pub(super) fn adopt(&mut self, thread: &'static Thread) {
        let process = thread.process();
        let has_event_loop = |waiter: &&Waiter| matches!(waiter.wait, Wait::Files(_)) && waiter.deadline.is_some();
        let kin = self.waiting.iter().filter(has_event_loop).map(|waiter| waiter.thread);
        // A runtime's timers are kept by the thread that is in its event loop.
        for thread in kin.filter(|kin| kin.is_buried() && kin.process().is(process)).chain([thread]) {
            thread.adopt();
        }
    }
}

/// Runs `nudge`, with which a living thread wakes an event loop, and adopts the dead threads that it was meant for.
pub(in crate::boundary) fn adopting<T>(nudge: impl FnOnce() -> T) -> T {
    let ready = || os::ready(lock(&SCHEDULER).interests(Thread::is_buried), Duration::ZERO);
    inside(|| {
        let (before, outcome) = (ready(), nudge());
        for woken in ready().into_iter().filter(|interest| !before.contains(interest)) {
            let mut scheduler = lock(&SCHEDULER);
            let is_woken = |waiter: &Waiter| matches!(&waiter.wait, Wait::Files(all) if all.contains(&woken));
            if let Some(thread) = scheduler.end_first_wait(is_woken) {
                scheduler.adopt(thread);
            }
        }
        outcome
    })
}

/// Lets the dead go on to where they can be unwound, as they may hold a lock.
pub(in crate::boundary) fn cut_sleeps_short() {
    inside(|| lock(&SCHEDULER).end_waits(|waiter| matches!(waiter.wait, Wait::Sleep) && waiter.thread.is_dead()));
}

/// Blocks for as long as the process of `thread` is frozen.
pub(crate) fn await_thaw(thread: &'static Thread) {
    while thread.is_frozen() {
        wait(thread, Wait::Yield, None);
    }
}

/// Lets the threads of a frozen process go on, so that they drop what they hold.
pub(crate) fn thaw(process: &Process) {
    inside(|| {
        let scheduler = &mut *lock(&SCHEDULER);
        scheduler.set_frozen_aside();
        process.is_frozen.store(false, Ordering::SeqCst);
        scheduler.waiting.extend(scheduler.frozen.extract_if(.., |waiter| waiter.thread.process().is(process)));
        // They have missed their wake-ups, and a futex may always wake without one.
        scheduler.end_waits(|it| it.thread.process().is(process) && matches!(it.wait, Wait::Futex(..) | Wait::Sleep));
    });
}

/// Stops this thread for good.
pub(crate) fn freeze(thread: &'static Thread) -> ! {
    loop {
        wait(thread, Wait::Forever, None);
    }
}
