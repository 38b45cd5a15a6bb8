//! Threads that are started only once there is work for them.
//!
//! Starting a thread is the dearest thing in a scenario, and most never give a runtime's worker threads anything to do.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::thread::{Process, inside, lock};

/// Really starts a thread.
type Start = Box<dyn FnOnce() + Send>;

static DORMANT: Mutex<Vec<(&'static Process, Start)>> = Mutex::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_DEFERRING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and leaves the threads that it starts dormant. Joining one of those does not wait for it.
pub(crate) fn deferring<T>(work: impl FnOnce() -> T) -> T {
    IS_DEFERRING.set(true);
    let outcome = work();
    IS_DEFERRING.set(false);
    outcome
}

pub(super) fn is_deferring() -> bool {
    IS_DEFERRING.get()
}

pub(super) fn add(process: &'static Process, start: Start) {
    inside(|| lock(&DORMANT).push((process, start)));
    HAS_ANY.store(true, Relaxed);
}

/// Starts the dormant threads of the processes that `has_work` picks. False if there were none.
pub(crate) fn rouse(has_work: impl Fn(&Process) -> bool) -> bool {
    HAS_ANY.load(Relaxed)
        && inside(|| {
            let mut dormant = lock(&DORMANT);
            let roused: Vec<_> = dormant.extract_if(.., |(process, _)| has_work(process)).collect();
            HAS_ANY.store(!dormant.is_empty(), Relaxed);
            drop(dormant);
            roused.into_iter().map(|(_, start)| start()).count() > 0
        })
}
