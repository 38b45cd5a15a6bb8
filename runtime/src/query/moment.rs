//! Points in a run, for questions of order and of timing.

use std::ops::Sub;
use std::time::Duration;

use crate::model;

/// A point in a run.
///
/// Comparing two tells which came first, also when the clock did not move between them.
/// Subtracting gives the time between them on the scenario's clock, and never less than zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(model::Moment);

impl Moment {
    pub(super) fn new(moment: model::Moment) -> Self {
        Self(moment)
    }

    pub(super) fn last(elapsed: Duration) -> Self {
        Self(model::Moment { tick: u32::MAX, elapsed })
    }

    /// The time since the scenario started.
    #[must_use]
    pub fn elapsed(self) -> Duration {
        self.0.elapsed
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.elapsed().saturating_sub(earlier.elapsed())
    }
}
