//! How a scenario's threads start and end.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::{Loose, SCHEDULER, Wait};
use crate::boundary::os;
use crate::boundary::thread::{Origin, Process, Thread, inside, leave, lock};

/// As much as a main thread usually has.
pub(crate) const STACK_BYTES: usize = 8 << 20;
static HAS_HAD_OTHER_THREADS: AtomicBool = AtomicBool::new(false);
/// The id of the harness, if this process is to run several of its scenarios.
static REUSED_BY: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// It is a thread's first value with a destructor, so those of the code under test run before it.
    static EXIT: Exit = const { Exit };
}

/// Whether any thread has been started but a host's own.
pub(crate) fn has_had_other_threads() -> bool {
    HAS_HAD_OTHER_THREADS.load(Relaxed)
}

/// Notes that this process is to run several scenarios for the process `harness`.
pub(crate) fn reuse_for(harness: u32) {
    REUSED_BY.store(harness, Relaxed);
}

pub(in crate::boundary) fn reused_by() -> Option<u32> {
    Some(REUSED_BY.load(Relaxed)).filter(|harness| *harness != 0)
}

/// Whether a thread is still there that the engine has not started.
pub(crate) fn has_helpers() -> bool {
    lock(&SCHEDULER).threads.iter().any(|thread| thread.origin.is_helper())
}

/// Waits for the threads that are ending. False if any is left.
#[cfg(has_boundary)]
pub(crate) fn await_end_of_all() -> bool {
    let mut scheduler = lock(&SCHEDULER);
    let (ended, are_all) = (std::mem::take(&mut scheduler.ended), scheduler.threads.is_empty());
    drop(scheduler);
    are_all && ended.into_iter().all(os::await_end_of_thread)
}

/// Makes the record of a thread that is about to be started. It runs once it has called [`begin`].
pub(in crate::boundary) fn announce(process: &'static Process, origin: Origin) -> &'static Thread {
    HAS_HAD_OTHER_THREADS.fetch_or(origin != Origin::Main, Relaxed);
    inside(|| {
        let mut scheduler = lock(&SCHEDULER);
        scheduler.started += 1;
        let thread = Thread::new(scheduler.started, process, origin);
        scheduler.threads.push(thread);
        match origin {
            Origin::Unknown => scheduler.loose.push(Loose { thread, is_parked: true }),
            _ => scheduler.ready.push_back(thread),
        }
        thread
    })
}

/// Forgets a thread that has ended, or could not be started.
pub(in crate::boundary) fn forget(thread: &'static Thread) {
    let mut scheduler = lock(&SCHEDULER);
    scheduler.threads.retain(|other| !other.is(thread));
    scheduler.ready.retain(|other| !other.is(thread));
    scheduler.ended.push(thread.os_id.load(Relaxed));
    scheduler.end_waits(|waiter| matches!(waiter.wait, Wait::Exit(handle) if handle == thread.handle.load(Relaxed)));
    let next = scheduler.release(thread);
    drop(scheduler);
    next.inspect(|gate| gate.open());
}

/// The first thing that an announced thread does.
pub(in crate::boundary) fn begin(thread: &'static Thread) {
    thread.make_current();
    inside(|| {
        EXIT.with(|_| {});
        thread.os_id.store(os::thread_id(), Relaxed);
        if thread.origin == Origin::Main && thread.process().incarnation.is_some() {
            thread.process().id.store(os::thread_id(), Relaxed);
        }
        if thread.origin != Origin::Unknown {
            thread.gate.pass();
        }
    });
}

struct Exit;

impl Drop for Exit {
    fn drop(&mut self) {
        if let Some(thread) = Thread::current() {
            leave();
            forget(thread);
        }
    }
}

/// Starts a thread of `process`.
pub(crate) fn spawn(
    process: &'static Process,
    origin: Origin,
    main: impl FnOnce() + Send + 'static,
) -> io::Result<&'static Thread> {
    let thread = announce(process, origin);
    let main = move || {
        begin(thread);
        main();
    };
    // What `std` adds to a thread only words a stack overflow, and a process that dies is followed by a fresh one.
    let started = match reused_by() {
        #[cfg(has_boundary)]
        Some(_) => os::spawn_bare(STACK_BYTES, Box::new(main)),
        _ => std::thread::Builder::new().stack_size(STACK_BYTES).spawn(main).map(drop),
    };
    started.map(|()| thread).inspect_err(|_| inside(|| forget(thread)))
}

/// The calling thread. If nobody saw it start, it is taken for one of `process`.
pub(crate) fn current_or(process: impl FnOnce() -> &'static Process) -> &'static Thread {
    Thread::current().unwrap_or_else(|| {
        let thread = announce(process(), Origin::Unknown);
        begin(thread);
        thread
    })
}
