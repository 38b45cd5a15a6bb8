//! How a thread dies in a simulated crash, and how real panics are caught.
//!
//! A crash unwinds, so that locks are released and transactions roll back as they would when a
//! process dies. The `Drop` guards that run on the way must not reach a site.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use super::engine::{current_thread, lock};
use crate::boundary::scheduler;
use crate::boundary::thread::{Origin, Thread, is_dying, set_dying};
use crate::model::Ending;

/// A dead thread that keeps calling sites is in a retry loop that will never end.
const MAX_CALLS_WHILE_DEAD: u32 = 1_000;

thread_local! {
    static CALLS_WHILE_DEAD: Cell<u32> = const { Cell::new(0) };
    static SHIELDED: Cell<bool> = const { Cell::new(false) };
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// The payload of a simulated crash.
struct Crash;

/// Stops this thread for good, as a dead process would.
pub(super) fn freeze() -> ! {
    scheduler::freeze(current_thread())
}

/// Unwinds a thread whose worker has crashed. If it is unwinding already, when a second unwind
/// would abort the process, this returns and the caller must carry on harmlessly.
pub(super) fn die() {
    scheduler::await_thaw(current_thread());
    if cfg!(panic = "abort") || CALLS_WHILE_DEAD.replace(CALLS_WHILE_DEAD.get() + 1) >= MAX_CALLS_WHILE_DEAD {
        freeze();
    }
    let is_helper = current_thread().origin == Origin::Spawned && !current_thread().is_in_runtime();
    if !(is_dying() || is_panicking() || (is_helper && lock().variant.spares_threads)) {
        set_dying(true);
        panic::resume_unwind(Box::new(Crash));
    }
}

/// Notes that any earlier panic on this thread has been caught, as it is running futures again.
pub(super) fn note_recovered() {
    PANICKED.set(false);
}

/// Whether a real panic may be unwinding this thread.
pub(super) fn is_panicking() -> bool {
    if SHIELDED.get() { PANICKED.get() } else { std::thread::panicking() }
}

/// Runs `body` so that a crash in it poisons no `Mutex`, where the boundary cannot see to that.
///
/// A guard poisons its lock only if the thread began to panic while holding it. So `body` runs
/// inside a `Drop` during a deliberate unwind, where the thread was panicking all along.
pub(super) fn shielded(body: impl FnOnce()) {
    struct OnDrop<F: FnOnce()>(Option<F>);

    impl<F: FnOnce()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            if let Some(body) = self.0.take() {
                body();
            }
        }
    }

    if cfg!(panic = "abort") {
        return body();
    }
    SHIELDED.set(true);
    let _ = panic::catch_unwind(AssertUnwindSafe(|| {
        let _runs_body = OnDrop(Some(body));
        panic::resume_unwind(Box::new(Crash))
    }));
}

/// Runs the user's code, and gives how it ended if it unwound.
pub(super) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, Ending> {
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    note_recovered();
    result.map_err(|payload| {
        if payload.is::<Crash>() { Ending::Crashed } else { Ending::Panicked(message_of(&*payload).to_owned()) }
    })
}

/// What a panic has said.
pub(crate) fn message_of(payload: &dyn Any) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("a panic with no message")
}

/// Replaces the panic hook, in a scenario's own process.
pub(super) fn install_hook() {
    panic::set_hook(Box::new(|panic| {
        // A guard of a dead worker has unwrapped the error that it got. Unwinding from there would abort.
        let thread = Thread::current();
        if is_dying() && thread.is_some_and(|thread| thread.process().incarnation.is_some()) {
            freeze();
        }
        PANICKED.set(true);
        // In production it would not have lived to panic.
        if thread.is_some_and(Thread::is_dead) {
            return;
        }
        // The default hook would print thread ids, which differ between runs, and slow backtraces.
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        eprintln!("panicked{place}: {}", message_of(panic.payload()));
    }));
}
