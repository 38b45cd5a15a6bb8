//! The time, for code that is not async: real in production, and the scenario's own in a test.
//!
//! In a scenario, tokio's clock follows this one, so async code needs nothing from here but
//! [`now`]. `std::thread::sleep`, `Instant::now` and `SystemTime::now` stay real.

use std::time::{Duration, SystemTime};

/// [`SystemTime::now`], or the scenario's clock, which starts at 2030-01-01T00:00:00Z.
#[must_use]
pub fn now() -> SystemTime {
    #[cfg(feature = "harness")]
    if crate::run::call::active() {
        return crate::run::now();
    }
    SystemTime::now()
}

/// [`std::thread::sleep`], or a wait on the scenario's clock, which takes no real time
/// unless the target has `clock = "real"`.
pub fn sleep(duration: Duration) {
    #[cfg(feature = "harness")]
    if crate::run::call::active() {
        return crate::run::sleep(duration);
    }
    std::thread::sleep(duration);
}
