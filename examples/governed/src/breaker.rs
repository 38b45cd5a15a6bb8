//! A circuit breaker, which keeps the host from waiting again and again for a tool that has stopped answering.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

/// How many failures in a row open it.
pub const THRESHOLD: usize = 2;
/// How long it then stays open.
pub const COOLDOWN: Duration = Duration::from_secs(30);

/// The host makes one call at a time, so the first call after the cooldown is the only probe.
#[derive(Default)]
pub struct Breaker(Mutex<Option<Failures>>);

/// The failures since the last success.
#[derive(Clone, Copy)]
struct Failures {
    count: usize,
    latest: Instant,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.0
            .lock()
            .unwrap()
            .is_some_and(|Failures { count, latest }| count >= THRESHOLD && latest.elapsed() < COOLDOWN)
    }

    pub fn record(&self, succeeded: bool) {
        let mut failures = self.0.lock().unwrap();
        let count = failures.map_or(0, |failures| failures.count) + 1;
        *failures = (!succeeded).then(|| Failures { count, latest: Instant::now() });
    }
}
