//! Ctrl-C and the like, after which a search winds down and reports what it has found.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};

/// Set by Ctrl-C. Scenarios then skip ahead to their tear-down, and no new one starts.
pub(crate) static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// From now on these signals wind down, however often they come.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn wind_down_on(signals: &[std::ffi::c_int]) {
    signals.iter().for_each(|signal| drop(signal_hook::flag::register(*signal, INTERRUPTED.clone())));
}

pub(crate) fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

/// From now on Ctrl-C winds down, and a second one ends the process.
pub(crate) fn catch_interrupts() {
    let _ = signal_hook::flag::register_conditional_shutdown(SIGINT, 130, INTERRUPTED.clone());
    for signal in [SIGINT, SIGTERM] {
        let _ = signal_hook::flag::register(signal, INTERRUPTED.clone());
    }
}
