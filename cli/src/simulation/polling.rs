//! Tells a scenario that gets on from one that only polls.
//!
//! A loop that wakes ten times a second runs 900,000 times in the day that background work gets. Nothing new comes of
//! those rounds, so after the first ones they get no faults, and then the clock moves in growing strides.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::calls::OpenCall;
use super::{Simulation, Strand};
use crate::model::{Actor, Body, Premise, SiteKind};

/// How many repeats of a call still get faults.
const FAULTED_REPEATS: u32 = 1;
/// Background work that makes a new call of one site in this many rounds, with no fault or message between, is routine.
const ROUTINE_ROUNDS: u32 = 8;
/// After this many rounds with no news, the timers of the world, and of the workers, fire less and less often.
const WORLD_ROUNDS: u32 = 512;
const WORKER_ROUNDS: u32 = 4_096;
/// A round that calls a site or another process counts as this many, and one that only reads as this many.
const COSTLY_ROUND: u32 = 128;
const READING_ROUND: u32 = 512;
/// Any other counts as this many, unless a worker is busy.
const IDLE_ROUND: u32 = 16;
/// A stride is this part of the time for which there has been no news. Celery looks for lost jobs only at every tenth
/// tick, so there must be ten strides between an hour and a day. Only where a loop is seen to do the same in every
/// round, and nothing else is left, do the strides double.
const STRIDE_DIVISOR: u32 = 4;
/// After a stride, this many timers fire on time, so that what it has set off is not overtaken by the next one.
const ROUNDS_IN_A_STRIDE: u32 = 4;
/// While a call stalls, this many rounds that may be a heartbeat come on time, and the rest at most this late.
const EXACT_BEATS: u32 = 2_048;
const LATEST_BEAT: Duration = Duration::from_secs(1);

/// Whose a timer is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Worker,
    World,
    /// A server's ticks are housekeeping.
    Server,
}

#[derive(Default)]
pub(super) struct Polling {
    /// Counts the deliveries and the faults, and those together with the calls that were new.
    events: u32,
    news: u32,
    /// What the clock read at the latest news, and how many rounds there have been since.
    quiet_since: Duration,
    rounds: u32,
    /// How many of those may have renewed a lease that a busy worker holds.
    beats: u32,
    /// The kind of the poll that has been repeated in this round. A write goes before a read.
    repeated: Option<SiteKind>,
    /// How many more timers fire on time before the next stride.
    rounds_left: u32,
    has_strode: bool,
    /// Whether background work has had the time that it gets between two messages, and nothing else is left.
    pub is_in_overtime: bool,
    /// The last moments at which the keys that have been sent are still known. No stride leaps over one.
    pub key_deadlines: BTreeSet<Duration>,
    /// For each site's name: its latest answered call.
    latest: BTreeMap<String, Latest>,
    /// The calls that merely repeated a poll, by their indices.
    idle_calls: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Latest {
    index: usize,
    /// The count of news at the time, and how often the call had repeated since that last changed.
    news: u32,
    repeats: u32,
    /// The count of events at the time, and in how many rounds since then the site has had a call that was no repeat.
    events: u32,
    changes: u32,
    /// If the site is polled: the time between two rounds, and how many calls each has.
    rhythm: Option<(Duration, u32)>,
    calls_in_round: u32,
}

impl Polling {
    pub fn note_event(&mut self, now: Duration) {
        self.events += 1;
        self.note_news(now);
    }

    fn note_news(&mut self, now: Duration) {
        (self.news, self.quiet_since, self.rounds, self.beats) = (self.news + 1, now, 0, 0);
    }

    /// Notes that the clock moves, perhaps past a worker's timer.
    pub fn note_round(&mut self, has_traffic: bool, is_busy: bool, is_stride: bool) {
        let repeated = self.repeated.take();
        self.rounds = self.rounds.saturating_add(match repeated {
            Some(SiteKind::Read) => READING_ROUND,
            _ if repeated.is_some() || has_traffic => COSTLY_ROUND,
            _ if is_busy => 1,
            _ => IDLE_ROUND,
        });
        let is_beat = repeated.map_or(has_traffic, |kind| kind == SiteKind::Write);
        self.beats = if is_busy { self.beats + u32::from(is_beat) } else { 0 };
        self.rounds_left = if is_stride { ROUNDS_IN_A_STRIDE } else { self.rounds_left.saturating_sub(1) };
        self.has_strode |= is_stride;
    }

    pub fn stride(&self, now: Duration) -> Duration {
        Duration::from_millis(((now - self.quiet_since) / STRIDE_DIVISOR).as_millis().max(1) as u64)
    }

    /// Whether all that is polled comes equally often, so that every round is the same.
    fn has_one_rhythm(&self) -> bool {
        let mut periods = self.latest.values().filter_map(|latest| latest.rhythm).map(|(period, _)| period);
        periods.next().is_none_or(|first| periods.all(|period| period == first))
    }

    /// When to fire a timer that is set for `at`, if being late does no harm.
    pub fn thin(&self, at: Duration, owner: Owner, now: Duration) -> Duration {
        let lateness = match owner {
            Owner::World if self.rounds <= WORLD_ROUNDS => Duration::ZERO,
            Owner::Worker if self.rounds <= WORKER_ROUNDS || (1..=EXACT_BEATS).contains(&self.beats) => Duration::ZERO,
            Owner::Worker if self.beats > 0 => LATEST_BEAT,
            // A poll that has come round has done all that it was going to.
            Owner::Worker if self.rounds_left > 0 && self.repeated.is_none() => Duration::ZERO,
            _ if self.is_in_overtime && self.repeated.is_some() && self.has_one_rhythm() => now - self.quiet_since,
            _ => self.stride(now),
        };
        let deadline = self.key_deadlines.range(now + Duration::from_nanos(1)..).next().copied();
        at.max((now + lateness).min(deadline.unwrap_or(Duration::MAX)))
    }
}

impl Simulation {
    /// A number that changes whenever something new happens.
    pub fn news(&self) -> u32 {
        self.polling.news
    }

    /// How far to move the clock, for a back end that cannot see when the next timer is.
    pub fn stride(&self) -> Duration {
        (self.polling.stride(self.now()) / 4).max(Duration::from_millis(1))
    }

    /// The indices of the calls that repeated a poll, and that no fault could have hit.
    #[cfg(all(feature = "wire", unix))]
    pub fn idle_calls(&self) -> &[usize] {
        &self.polling.idle_calls
    }

    fn is_in_background(&self, actor: Actor, strand: Strand) -> bool {
        strand != Strand::Main || !self.queue.is_busy(actor)
    }

    /// Until when `call` is to wait, if it is a poll that makes up for the rounds which a stride has skipped.
    ///
    /// tokio's `interval` does that by default, and would take back all that the stride has saved.
    pub(super) fn pause_before(&self, call: &OpenCall) -> Option<Duration> {
        let latest = self.polling.latest.get(&call.arrival.site.name).filter(|_| self.polling.has_strode)?;
        let (period, usual_calls) = latest.rhythm?;
        let is_in_burst = self.recording.operations.get(latest.index)?.began.elapsed == self.now()
            && latest.calls_in_round >= usual_calls
            && latest.news == self.polling.news
            && latest.repeats > 0;
        (is_in_burst && self.is_in_background(call.actor, call.arrival.strand)).then(|| self.now() + period)
    }

    /// Notes that the call with this index has been answered.
    pub(super) fn note_answer(&mut self, index: usize, strand: Strand) {
        let (call, now) = (&self.recording.operations[index], self.now());
        if !call.site.kind.touches_world() {
            return;
        }
        let is_in_background = self.is_in_background(call.actor, strand);
        let known = self.polling.latest.get(&call.site.name).copied();
        let (mut latest, before) = (known.unwrap_or_default(), known.map(|it| &self.recording.operations[it.index]));
        let pause = before.map(|it| call.began.elapsed.saturating_sub(it.began.elapsed)).filter(|it| !it.is_zero());
        let changes_nothing =
            call.site.kind == SiteKind::Read || call.site.is_incidental() || call.body == Body::Declined;
        let is_repeat = before.is_some_and(|before| {
            (pause.is_some() || (is_in_background && latest.rhythm.is_some()))
                && changes_nothing
                && call.faults.is_empty()
                && (&before.identity, &before.result, &before.error) == (&call.identity, &call.result, &call.error)
                // A loop in the background tends to pass the time, as in "the jobs that are due by now".
                && (is_in_background || before.args == call.args)
        });
        latest.repeats = if is_repeat && latest.news == self.polling.news { latest.repeats + 1 } else { 0 };
        latest.changes = if latest.events == self.polling.events { latest.changes } else { 0 };
        latest.changes += u32::from(!is_repeat && pause.is_some() && is_in_background);
        // What each message or fault sets off is no poll.
        let is_unprompted = is_repeat && latest.events == self.polling.events;
        if let Some(pause) = pause.filter(|_| is_unprompted && (latest.rhythm.is_none() || !self.polling.has_strode)) {
            latest.rhythm = Some((pause, latest.calls_in_round));
        }
        latest.calls_in_round = if pause.is_some() { 1 } else { latest.calls_in_round + 1 };

        let is_routine = !is_repeat && is_in_background && latest.changes > ROUTINE_ROUNDS;
        if is_repeat || is_routine {
            let kind = if call.body == Body::Applied { call.site.kind } else { SiteKind::Read };
            self.polling.repeated = self.polling.repeated.filter(|it| *it == SiteKind::Write).or(Some(kind));
        } else {
            self.polling.note_news(now);
        }
        let latest = Latest { index, news: self.polling.news, events: self.polling.events, ..latest };
        match self.polling.latest.get_mut(&call.site.name) {
            Some(known) => *known = latest,
            None => drop(self.polling.latest.insert(call.site.name.clone(), latest)),
        }
        // A write that has been declared may be a batch that is sent bit by bit, so it keeps its faults for a while.
        let is_idle = latest.repeats > FAULTED_REPEATS;
        let has_found_nothing =
            call.site.is_of_store && is_repeat && (call.site.kind == SiteKind::Read || call.body == Body::Declined);
        if is_idle
            || (has_found_nothing && is_in_background)
            || (is_routine && (call.site.location.is_none() || now > self.linger_until))
        {
            self.polling.idle_calls.extend(is_idle.then_some(index));
            self.script.retract(&call.site.name, call.occurrence);
            self.qualify(Premise::Poll.of(&call.site.name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_keeps_a_heartbeats_pace_only_while_a_worker_is_busy() {
        let (mut polling, now) = (Polling::default(), Duration::from_secs(400));
        (0..100).for_each(|_| polling.note_round(true, true, false));
        assert_eq!(polling.thin(now, Owner::Worker, now), now);
        polling.note_round(true, false, false);
        assert_eq!(polling.thin(now, Owner::Worker, now), Duration::from_secs(500));
    }
}
