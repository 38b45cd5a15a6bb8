//! What the simulation needs to know of its target, and how long things are waited for.

use std::time::Duration;

use crate::model::{Order, TargetOptions, Variant};

/// An effect is lost only if it has not come after this long, which outlasts a nightly job and most keys.
pub(crate) const RECOVERY: Duration = Duration::from_secs(25 * 3600);
/// This many redeliveries come evenly, before they back off.
const EVEN_REDELIVERIES: u32 = 5;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    /// How often an unacknowledged message comes again, and a failed restart is tried again. With no bound, they back
    /// off for as long as `recovery`.
    pub redeliveries: Option<u32>,
    /// The time between deliveries, which is also how long their background work runs before the next message comes.
    pub redeliver_after: Duration,
    pub first_redelivery: Option<Duration>,
    /// The length of a stall.
    pub latency: Duration,
    /// How long an outage lasts for background work, and at most for a delivery.
    pub outage: Duration,
    pub longest_outage: Duration,
    /// How long background work goes on at the end. It is zero on the real clock, where nobody can wait that long.
    pub recovery: Duration,
    /// The time after which `settle` runs again, if it has met a fault.
    pub settle_again_after: Duration,
    /// Whether a worker does anything when it starts. If so, it is restarted even with no message waiting.
    pub has_boot: bool,
    /// Whether a message that fails lets the later ones go first.
    pub is_unordered: bool,
    /// Whether to leave out schedules that are equivalent to others.
    pub reduces_schedules: bool,
}

impl Rules {
    pub fn of(
        options: &TargetOptions,
        variant: &Variant,
        order: Order,
        has_boot: bool,
        reduces_schedules: bool,
    ) -> Self {
        let is_real = options.real_clock;
        Self {
            redeliveries: options.redeliveries.or(is_real.then_some(EVEN_REDELIVERIES)),
            redeliver_after: options.gap(),
            first_redelivery: variant.first_redelivery,
            latency: options.stall(),
            outage: options.outage,
            longest_outage: if is_real { options.stall() } else { options.outage.max(3600 * SECOND) },
            recovery: if is_real { Duration::ZERO } else { RECOVERY },
            settle_again_after: if is_real { options.gap() } else { 24 * 3600 * SECOND },
            has_boot,
            is_unordered: order == Order::Any,
            reduces_schedules,
        }
    }

    /// How long a message waits after this many failures. None if it is given up.
    pub(super) fn gap_after(&self, failures: u32) -> Option<Duration> {
        // A redelivery that comes early must not use up one of those that would have outlasted a lease.
        let is_early = self.first_redelivery.is_some_and(|first| first < self.redeliver_after);
        let failures = if is_early && failures > 1 { failures - 1 } else { failures };
        match self.redeliveries {
            Some(bound) => (failures <= bound).then_some(self.redeliver_after),
            None if failures <= EVEN_REDELIVERIES => Some(self.redeliver_after),
            None => {
                let doubled = |times: u32| self.redeliver_after.max(SECOND).saturating_mul(1 << times.min(31));
                let earlier = (1..failures - EVEN_REDELIVERIES).map(doubled).sum::<Duration>();
                let left = RECOVERY.saturating_sub(self.redeliver_after * EVEN_REDELIVERIES + earlier);
                Some(doubled(failures - EVEN_REDELIVERIES).min(left)).filter(|gap| !gap.is_zero())
            }
        }
    }

    /// How long a worker that has been restarted this often in a row waits for the next time. None if there is none.
    pub(super) fn pause_before_restart(&self, restarts: u32) -> Option<Duration> {
        if restarts == 0 || self.recovery.is_zero() {
            return Some(Duration::ZERO);
        }
        Some(SECOND * (1 << (restarts - 1).min(31))).filter(|pause| *pause <= RECOVERY)
    }
}
