//! What a contract may conclude from the clock.

use std::time::Duration;

use crate::Trace;
use crate::query::{Moment, Worker};

/// tokio rounds a timer up to its next millisecond, at both ends.
pub(super) const SLACK: Duration = Duration::from_millis(2);

/// Whether no other worker was active between these moments. Workers share one clock and take
/// turns, so otherwise the time may have gone to the other one.
pub(super) fn had_clock_alone(trace: &Trace, worker: Worker, from: Moment, to: Moment) -> bool {
    trace.deliveries().all(|other| other.worker() == worker || other.ended() < from || to < other.began())
}
