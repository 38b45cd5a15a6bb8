//! The `breaker` contract: a model of a circuit breaker, run beside the real one.

use std::time::Duration;

use super::edges::{Series, together};
use super::records::{self, cut_short};
use super::timing::{SLACK, had_clock_alone};
use super::{Contract, Judged, Judgement};
use crate::query::{Call, Calls, Moment};
use crate::{ErrorClass, Trace};

const OPENS: &str = "opens_after_failures";
const QUIET: &str = "quiet_while_cooling";
const PROBES: &str = "probes_after_cooldown";
const ONLY_PROBES: &str = "only_probes";
const CLOSES: &str = "success_closes";

/// Promises about the circuit breaker in front of `site`.
///
/// It needs [`opens_after`](Breaker::opens_after), [`cools_down`](Breaker::cools_down) and
/// [`rejections`](Breaker::rejections). A call that the caller stopped waiting for counts as a failure.
pub fn breaker(site: impl Into<String>) -> Breaker {
    Breaker {
        site: site.into(),
        threshold: 0,
        cooldown: None,
        probes: 1,
        closes_after: 1,
        rejections: None,
        ignored: Vec::new(),
        shared: false,
    }
}

/// The contract that [`breaker`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Breaker {
    site: String,
    threshold: usize,
    cooldown: Option<Duration>,
    probes: usize,
    closes_after: usize,
    rejections: Option<String>,
    ignored: Vec<ErrorClass>,
    shared: bool,
}

impl Breaker {
    /// Clause `opens_after_failures`: it opens after this many failures in a row, and not before.
    pub fn opens_after(self, failures: usize) -> Self {
        Self { threshold: failures, ..self }
    }

    /// Clauses `quiet_while_cooling` and `probes_after_cooldown`: it lets no call through for this
    /// long, and then lets one try. A probe that fails starts the wait again.
    pub fn cools_down(self, cooldown: Duration) -> Self {
        Self { cooldown: Some(cooldown), ..self }
    }

    /// Clause `only_probes`: this many calls may be in flight until it has closed. Default: 1.
    pub fn probes(self, at_once: usize) -> Self {
        Self { probes: at_once, ..self }
    }

    /// Clause `success_closes`: this many probes must succeed to close it. Default: 1.
    pub fn closes_after(self, successes: usize) -> Self {
        Self { closes_after: successes, ..self }
    }

    /// The channel or site that records each call that it turns away. Nothing else tells an open
    /// breaker from a program that asks for nothing.
    pub fn rejections(self, records: impl Into<String>) -> Self {
        Self { rejections: Some(records.into()), ..self }
    }

    /// Errors of this class need not count as failures.
    pub fn ignores(mut self, class: ErrorClass) -> Self {
        self.ignored.push(class);
        self
    }

    /// All workers share it and it survives a crash, as one in a static or a database does. By
    /// default each worker has its own, from its boot.
    pub fn shared(self) -> Self {
        Self { shared: true, ..self }
    }

    fn judge(&self, trace: &Trace, judgement: &mut Judgement) -> Judged {
        let Some(cooldown) = self.cooldown.filter(|_| self.threshold > 0) else {
            return Err("`breaker` needs `.opens_after(failures)`, of at least 1, and `.cools_down(duration)`".into());
        };
        if self.probes == 0 || self.closes_after == 0 {
            return Err("`probes` and `closes_after` must be at least 1".into());
        }
        let Some(rejections) = &self.rejections else {
            return Err("`breaker` needs `.rejections(channel)`, with an `event!` for each call turned away".into());
        };
        [OPENS, QUIET, PROBES, ONLY_PROBES, CLOSES].into_iter().for_each(|clause| judgement.declare(clause));
        let (calls, rejections) = (trace.try_calls(&self.site)?, records::attempted(trace, rejections)?);
        let all: Calls = calls.iter().chain(&*rejections).copied().collect();
        let is_shared = self.shared || trace.recording.is_one_process();
        for (_, own) in all.group_by(|call| (!is_shared).then(|| call.worker())) {
            let mut steps = Vec::new();
            for call in &own {
                if rejections.contains(&call) {
                    steps.push((call.began(), Step::Rejected, call));
                } else {
                    steps.extend([(call.began(), Step::Admitted, call), (call.ended(), Step::Ended, call)]);
                }
            }
            steps.sort_by_key(|(moment, ..)| *moment);
            let (state, counted) = (State::closed(), Vec::new());
            let mut model = Model { contract: self, cooldown, trace, judgement, state, counted, has_rejected: false };
            for (_, step, call) in steps {
                match step {
                    Step::Admitted => model.admitted(call),
                    Step::Rejected => model.rejected(call),
                    Step::Ended => model.ended(call),
                }
            }
        }
        Ok(())
    }
}

impl Contract for Breaker {
    fn name(&self) -> &str {
        "breaker"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| self.judge(trace, judgement))
    }

    fn scenarios(&self, baseline: &Trace) -> Vec<String> {
        let (opens, closes) = (self.threshold.max(1), self.closes_after.max(1));
        // Calls come in bursts, so what follows the last failure depends on where in one that is.
        let from = |calls: &Series, start: usize| {
            let (probe, closed) = (start + opens, start + opens + closes);
            let after_opening = |step| together([calls.fail(start..probe), step]);
            [
                calls.fail(start..probe),
                // One failure too few, twice, with a success between.
                together([calls.fail(start..probe - 1), calls.fail(probe..probe + opens - 1)]),
                // The first probe fails, or the last that it needs.
                calls.fail(start..probe + 1),
                after_opening(calls.fail(closed - 1..closed)),
                // The probes are slow, so that other requests meet them.
                after_opening(calls.stall(probe..probe + self.probes + 1, self.cooldown.unwrap_or_default())),
                // Once it has closed, it counts from zero.
                after_opening(calls.fail(closed..closed + opens - 1)),
                after_opening(calls.fail(closed..closed + opens)),
            ]
        };
        let places = Series::under(baseline, &self.site);
        places.iter().flat_map(|calls| (0..=self.probes).flat_map(|start| from(calls, start))).collect()
    }
}

enum Step {
    Admitted,
    Rejected,
    Ended,
}

enum State<'t> {
    Closed {
        failures: Vec<Call<'t>>,
        /// The probe that closed it, if it was ever open.
        by: Option<Call<'t>>,
    },
    Open {
        cause: Vec<Call<'t>>,
        /// Whether the real breaker has shown that it is open.
        seen: bool,
        /// A call from before may fail later, and a breaker may count its cooldown from there.
        latest_failure: Moment,
    },
    Probing {
        successes: usize,
        /// The probe that began or ended last.
        latest: Call<'t>,
    },
    /// After an outcome that breakers count in different ways. It may be open from `since`.
    Unsure { since: Call<'t>, failures: Vec<Call<'t>> },
    /// The model and the breaker have parted, and what follows says nothing.
    Parted,
}

impl<'t> State<'t> {
    fn closed() -> Self {
        Self::Closed { failures: Vec::new(), by: None }
    }

    fn open(cause: Vec<Call<'t>>, seen: bool) -> Self {
        Self::Open { latest_failure: cause[cause.len() - 1].ended(), cause, seen }
    }
}

struct Model<'a, 't> {
    contract: &'a Breaker,
    cooldown: Duration,
    trace: &'t Trace,
    judgement: &'a mut Judgement,
    state: State<'t>,
    /// The calls in flight that were let through since it last opened.
    counted: Vec<Call<'t>>,
    /// Until the breaker has turned a call away, one that gets through shows nothing: there may be no breaker.
    has_rejected: bool,
}

impl<'t> Model<'_, 't> {
    fn admitted(&mut self, call: Call<'t>) {
        match &self.state {
            State::Open { cause, seen, .. } => {
                let last = cause[cause.len() - 1];
                let (waited, cooldown) = (call.began() - last.ended(), self.cooldown);
                if self.admitted_earlier(call, last) {
                    return;
                }
                if waited + SLACK < cooldown && *seen {
                    let message =
                        format!("{call} got through {waited:?} after {last} failed, in a cooldown of {cooldown:?}");
                    return self.part(QUIET, vec![last, call], message);
                } else if waited + SLACK < cooldown {
                    let message = format!("{call} got through {waited:?} after {} failures in a row", cause.len());
                    return self.part(OPENS, [cause.as_slice(), &[call]].concat(), message);
                }
                if self.has_rejected {
                    self.judgement.pass_at_edge(PROBES, waited <= cooldown * 2);
                }
                self.state = State::Probing { successes: 0, latest: call };
            }
            State::Probing { .. } if self.counted.len() >= self.contract.probes => {
                let (count, limit) = (self.counted.len() + 1, self.contract.probes);
                let message = format!("{call} makes {count} probes in flight, and the limit is {limit}");
                return self.part(ONLY_PROBES, [self.counted.as_slice(), &[call]].concat(), message);
            }
            State::Closed { by: Some(_), failures } if self.has_rejected => {
                self.judgement.pass_at_edge(CLOSES, failures.len() + 1 == self.contract.threshold);
            }
            _ => {}
        }
        self.counted.push(call);
    }

    /// Another worker may have asked a shared breaker just before it opened, and be acting on that answer.
    fn admitted_earlier(&self, call: Call<'t>, opener: Call<'t>) -> bool {
        let since = self.trace.all().after(opener.ended()).before(call.began());
        call.worker() != opener.worker()
            && call.delivery().is_some_and(|delivery| delivery.began() < opener.ended())
            && since.iter().all(|other| other.worker() != call.worker())
    }

    fn rejected(&mut self, rejection: Call<'t>) {
        self.has_rejected = true;
        let (cooldown, threshold) = (self.cooldown, self.contract.threshold);
        let overdue = |since: Moment| {
            rejection.began() - since > cooldown + SLACK
                && had_clock_alone(self.trace, rejection.worker(), since, rejection.began())
        };
        let stuck = |last: Call<'t>| {
            let waited = rejection.began() - last.ended();
            let message =
                format!("{rejection} turned a call away {waited:?} after {last}, past the cooldown of {cooldown:?}");
            (PROBES, vec![last, rejection], message)
        };
        let (clause, calls, message) = match &mut self.state {
            State::Closed { by: Some(probe), failures } => {
                let message = format!("{rejection} turned a call away after the probe {probe} had succeeded");
                (CLOSES, [failures.as_slice(), &[*probe, rejection]].concat(), message)
            }
            State::Closed { failures, .. } => {
                let count = failures.len();
                let message = format!("{rejection} turned a call away after {count} of {threshold} failures in a row");
                (OPENS, [failures.as_slice(), &[rejection]].concat(), message)
            }
            State::Open { cause, latest_failure, .. } if overdue(*latest_failure) => stuck(cause[cause.len() - 1]),
            State::Unsure { since, .. } | State::Probing { latest: since, .. }
                if self.counted.is_empty() && overdue(since.ended()) =>
            {
                stuck(*since)
            }
            State::Open { seen, cause, .. } => {
                self.judgement.pass_at_edge(OPENS, !std::mem::replace(seen, true));
                let waited = rejection.began() - cause[cause.len() - 1].ended();
                return self.judgement.pass_at_edge(QUIET, waited * 2 >= cooldown);
            }
            State::Probing { .. } if !self.counted.is_empty() => {
                return self.judgement.pass_at_edge(ONLY_PROBES, self.counted.len() >= self.contract.probes);
            }
            _ => return,
        };
        self.part(clause, calls, message);
    }

    fn ended(&mut self, call: Call<'t>) {
        let counts = self.counted.contains(&call);
        self.counted.retain(|other| *other != call);
        let unclear = call.unanswered() && cut_short(call)
            || call.class().is_some_and(|class| self.contract.ignored.contains(&class));
        self.state = match std::mem::replace(&mut self.state, State::Parted) {
            State::Parted => State::Parted,
            State::Open { cause, seen, .. } if !call.succeeded() => {
                State::Open { cause, seen, latest_failure: call.ended() }
            }
            state @ State::Open { .. } => state,
            _ if unclear || !counts => State::Unsure { since: call, failures: Vec::new() },
            State::Probing { successes, .. } if call.succeeded() && successes + 1 < self.contract.closes_after => {
                State::Probing { successes: successes + 1, latest: call }
            }
            State::Probing { .. } if call.succeeded() => State::Closed { failures: Vec::new(), by: Some(call) },
            State::Probing { .. } => State::open(vec![call], true),
            State::Unsure { .. } if call.succeeded() && self.contract.closes_after > 1 => {
                State::Unsure { since: call, failures: Vec::new() }
            }
            State::Closed { by, .. } if call.succeeded() => State::Closed { failures: Vec::new(), by },
            _ if call.succeeded() => State::closed(),
            State::Closed { failures, .. } | State::Unsure { failures, .. }
                if failures.len() + 1 >= self.contract.threshold =>
            {
                State::open([failures, vec![call]].concat(), false)
            }
            State::Closed { failures, by } => State::Closed { failures: [failures, vec![call]].concat(), by },
            State::Unsure { failures, .. } => State::Unsure { since: call, failures: [failures, vec![call]].concat() },
        };
        if matches!(self.state, State::Open { .. }) {
            self.counted.clear();
        }
    }

    fn part(&mut self, clause: &str, calls: Vec<Call<'t>>, message: String) {
        self.judgement.fail(clause, calls, message);
        self.state = State::Parted;
    }
}
