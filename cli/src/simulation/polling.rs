//! Tells a scenario that gets on from one that only polls.
//!
//! A loop that wakes ten times a second runs 1,200 times while a message waits for its redelivery. Nothing new comes of
//! those rounds, so after the first ones they get no faults, and then the clock moves in growing strides.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Simulation, Strand};
use crate::model::{Body, Premise, SiteKind};

/// How many repeats of a call still get faults.
const FAULTED_REPEATS: u32 = 1;
/// After this many rounds with no news, the timers of the world, and of the workers, fire less and less often.
const WORLD_ROUNDS: u32 = 256;
const WORKER_ROUNDS: u32 = 4_096;
/// A round that calls a site or another process counts as this many.
const COSTLY_ROUND: u32 = 128;

#[derive(Default)]
pub(super) struct Polling {
    /// Counts the things that were new: deliveries, faults, and calls that are no repeats.
    news: u32,
    /// What the clock read at the latest of those, and how many rounds there have been since.
    quiet_since: Duration,
    rounds: u32,
    is_round_costly: bool,
    /// For each site's name: its latest answered call.
    latest: BTreeMap<String, Latest>,
}

#[derive(Clone, Copy)]
struct Latest {
    index: usize,
    /// The count of news at the time, and how often the call had repeated since that last changed.
    news: u32,
    repeats: u32,
}

impl Polling {
    pub fn note_news(&mut self, now: Duration) {
        (self.news, self.quiet_since, self.rounds) = (self.news + 1, now, 0);
    }

    /// Notes that the clock moves.
    pub fn note_round(&mut self, has_traffic: bool) {
        let is_costly = std::mem::take(&mut self.is_round_costly) || has_traffic;
        self.rounds = self.rounds.saturating_add(if is_costly { COSTLY_ROUND } else { 1 });
    }

    /// How far the clock may move past a timer: a sixteenth of the time for which there has been no news.
    pub fn stride(&self, now: Duration) -> Duration {
        Duration::from_millis(((now - self.quiet_since).as_millis() as u64 / 16).max(1))
    }

    /// When to fire a timer of the world or of a worker that is set for `at`, if being late does no harm.
    pub fn thin(&self, at: Duration, is_world: bool, now: Duration) -> Duration {
        let is_ticker = self.rounds > if is_world { WORLD_ROUNDS } else { WORKER_ROUNDS };
        if is_ticker { at.max(now + self.stride(now)) } else { at }
    }
}

impl Simulation {
    /// A number that changes whenever something new happens.
    pub fn news(&self) -> u32 {
        self.polling.news
    }

    /// How far to move the clock, for a back end that cannot see when the next timer is.
    pub fn stride(&self) -> Duration {
        self.polling.stride(self.now())
    }

    /// Notes that the call with this index has been answered.
    pub(super) fn note_answer(&mut self, index: usize, strand: Strand) {
        let (call, now) = (&self.recording.operations[index], self.now());
        if !call.site.kind.touches_world() {
            return;
        }
        let changes_nothing =
            call.site.kind == SiteKind::Read || call.site.is_incidental() || call.body == Body::Declined;
        let is_repeat_of = |latest: &Latest| {
            let before = &self.recording.operations[latest.index];
            before.began.elapsed < call.began.elapsed
                && call.faults.is_empty()
                && (&before.identity, &before.result, &before.error) == (&call.identity, &call.result, &call.error)
                // A loop in the background tends to pass the time, as in "the jobs that are due by now".
                && (strand != Strand::Main || before.args == call.args)
        };
        let repeated =
            self.polling.latest.get(&call.site.name).copied().filter(|it| changes_nothing && is_repeat_of(it));
        let repeats =
            repeated.map_or(0, |latest| if latest.news == self.polling.news { latest.repeats + 1 } else { 0 });
        // The write may renew a lease that the other worker is waiting to take, and then it must not come late.
        let is_heartbeat = call.site.kind == SiteKind::Write && self.is_contended() && self.is_stalled();
        if repeated.is_none() {
            self.polling.note_news(now);
        } else if is_heartbeat && call.body == Body::Applied {
            (self.polling.quiet_since, self.polling.rounds) = (now, 0);
        }
        self.polling.is_round_costly = repeated.is_some();
        let latest = Latest { index, news: self.polling.news, repeats };
        match self.polling.latest.get_mut(&call.site.name) {
            Some(known) => *known = latest,
            None => drop(self.polling.latest.insert(call.site.name.clone(), latest)),
        }
        if repeats > FAULTED_REPEATS {
            self.script.retract(&call.site.name, call.occurrence);
            self.qualify(Premise::Poll.of(&call.site.name));
        }
    }
}
