//! How a thread dies in a simulated crash, and how real panics are caught.
//!
//! A crash unwinds, so that locks are released and transactions roll back as they would when a
//! process dies. The `Drop` guards that run on the way must not reach a site.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::task::Poll;

use super::{caller, sync};

/// A dead thread that keeps calling sites is in a retry loop that will never end.
const MAX_CALLS_WHILE_DEAD: u32 = 1_000;

thread_local! {
    /// Set once this thread has begun to die, and then counts its calls.
    static DYING: Cell<Option<u32>> = const { Cell::new(None) };
    static SHIELDED: Cell<bool> = const { Cell::new(false) };
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// The payload of a simulated crash.
struct Crash;

/// Stops this thread for good, as a dead process would.
pub fn freeze() -> ! {
    // Waiting in the engine tells the conductor that nothing more will come from here.
    loop {
        sync::block_on(caller::home(), |_, _| Poll::<()>::Pending);
    }
}

/// Unwinds a thread whose worker has crashed. If it is unwinding already, when a second unwind
/// would abort the process, this returns and the caller must carry on harmlessly.
pub(super) fn die() {
    match DYING.replace(Some(DYING.get().map_or(0, |calls| calls + 1))) {
        _ if cfg!(panic = "abort") => freeze(),
        None if !is_panicking() => {
            if caller::home().is_none() && tokio::runtime::Handle::try_current().is_err() {
                eprintln!(
                    "retrial: a thread died with its worker. If a static keeps it as a pool, start it in `setup` or `boot`"
                );
            }
            panic::resume_unwind(Box::new(Crash))
        }
        Some(MAX_CALLS_WHILE_DEAD..) => freeze(),
        _ => {}
    }
}

/// Says whether this thread is dropping what a dead worker left behind.
pub(super) fn set_dying(is_dying: bool) {
    DYING.set(is_dying.then_some(0));
}

/// Notes that any earlier panic on this thread has been caught, as it is running futures again.
pub(super) fn note_recovered() {
    PANICKED.set(false);
}

/// Whether a real panic may be unwinding this thread.
pub(super) fn is_panicking() -> bool {
    if SHIELDED.get() { PANICKED.get() } else { std::thread::panicking() }
}

/// Runs `body` so that a crash in it poisons no `Mutex`. A dead process poisons nothing either.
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

/// Runs the user's code, and gives the message of its panic, if any.
pub(super) fn catch<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    note_recovered();
    result.map_err(|payload| message_of(&*payload).to_owned())
}

fn message_of(payload: &dyn Any) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("a panic with no message")
}

/// Replaces the panic hook, in a scenario's own process.
pub(super) fn install_hook() {
    panic::set_hook(Box::new(|panic| {
        // A guard of a dead worker has unwrapped the error that it got. Unwinding from there would abort.
        if DYING.get().is_some() {
            freeze();
        }
        PANICKED.set(true);
        // The default hook would print thread ids, which differ between runs, and slow backtraces.
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        eprintln!("panicked{place}: {}", message_of(panic.payload()));
    }));
}
