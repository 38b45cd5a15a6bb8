//! The time: real in production, and the scenario's own in a test.
//!
//! On Linux, `std`'s clocks and sleeps follow the scenario too, so ordinary code needs nothing from here. [`now`]
//! starts at the same date in every run, which `SystemTime::now` does not, and both functions work on every platform.

use std::time::{Duration, SystemTime};

/// [`SystemTime::now`], or the scenario's clock, which starts at 2030-01-01T00:00:00Z.
#[must_use]
pub fn now() -> SystemTime {
    #[cfg(feature = "harness")]
    if let Some(backend) = crate::backend::installed() {
        return backend.now();
    }
    SystemTime::now()
}

/// [`std::thread::sleep`], or a wait on the scenario's clock, which takes no real time
/// unless the target has `clock = "real"`.
pub fn sleep(duration: Duration) {
    #[cfg(feature = "harness")]
    if let Some(backend) = crate::backend::installed() {
        return backend.sleep(duration);
    }
    std::thread::sleep(duration);
}
