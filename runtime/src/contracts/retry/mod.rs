//! The `retry` contract.

mod jobs;
mod outcomes;

use std::ops::RangeInclusive;
use std::time::Duration;

use super::edges::{Series, steps_of_first_call, together};
use super::timing::{SLACK, had_clock_alone};
use super::{Contract, Judged, Judgement};
use crate::query::{Call, Calls};
use crate::{ErrorClass, Trace, Value};
use jobs::{Job, Jobs};

const TERMINAL: &str = "terminal_not_retried";
const RETRIED: &str = "retryable_retried";
const LIMIT: &str = "max_attempts";
const BACKOFF: &str = "backoff";

/// Promises about the attempts at a job, each of which is one call of `site`.
///
/// Attempts belong to one job when they have the same identity or task id, else the same
/// [`job_field`](Retry::job_field), else the same arguments and message. Two clauses are always in
/// force: `terminal_not_retried` and `retryable_retried`. An error with no class may be retried or not.
pub fn retry(site: impl Into<String>) -> Retry {
    Retry {
        site: site.into(),
        job_field: None,
        max_attempts: None,
        per_delivery: false,
        backoff: Vec::new(),
        dead_letters: None,
        partials: Vec::new(),
        finished: None,
    }
}

/// The contract that [`retry`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Retry {
    site: String,
    job_field: Option<String>,
    max_attempts: Option<usize>,
    per_delivery: bool,
    backoff: Vec<RangeInclusive<Duration>>,
    dead_letters: Option<String>,
    partials: Vec<(String, String)>,
    finished: Option<Finished>,
}

#[derive(Clone, Debug)]
struct Finished {
    records: String,
    field: String,
    states: Vec<Value>,
}

impl Retry {
    /// The argument, or field of an event, that names the job where there is no identity. Default: `id`.
    pub fn job_field(self, name: impl Into<String>) -> Self {
        Self { job_field: Some(name.into()), ..self }
    }

    /// Clause `max_attempts`: a job is tried this often before it is given up, the first attempt included.
    ///
    /// The count goes on when the job's own failure brings a redelivery. It starts again after a
    /// crash, a cancellation or the failure of another call, and for a duplicate delivery.
    pub fn max_attempts(self, attempts: usize) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// Judges each delivery by itself, so that a redelivery does not count as a retry.
    pub fn per_delivery(self) -> Self {
        Self { per_delivery: true, ..self }
    }

    /// Clause `backoff`: the wait before the first retry lies in the first window, and so on. The last
    /// window holds for all further retries. Time spent in other calls is not held against its upper end.
    pub fn backoff(self, windows: impl IntoIterator<Item = RangeInclusive<Duration>>) -> Self {
        Self { backoff: windows.into_iter().collect(), ..self }
    }

    /// Clause `dead_lettered_once`: a job that ran out of attempts reaches this write or channel
    /// once, and one that succeeded does not. After a terminal error it may.
    pub fn dead_letters(self, records: impl Into<String>) -> Self {
        Self { dead_letters: Some(records.into()), ..self }
    }

    /// Clause `degraded_keeps_partial`: when a job ends degraded, each value that the site or channel
    /// `from` gave on the way reaches the write or channel `into`. It can be given for several sources.
    pub fn keeps_partial(mut self, from: impl Into<String>, into: impl Into<String>) -> Self {
        self.partials.push((from.into(), into.into()));
        self
    }

    /// Clause `finished_stays_finished`: once the write or channel `records` has put one of `states`
    /// in a job's `field`, that state stays, and the job is not tried again.
    pub fn finished(
        self,
        records: impl Into<String>,
        field: impl Into<String>,
        states: impl IntoIterator<Item = impl serde::Serialize>,
    ) -> Self {
        let states = states.into_iter().map(|state| Value::of(&state)).collect();
        Self { finished: Some(Finished { records: records.into(), field: field.into(), states }), ..self }
    }

    fn judge(&self, trace: &Trace, judgement: &mut Judgement) -> Judged {
        if self.max_attempts == Some(0) {
            return Err("`max_attempts` counts the first attempt too, so it must be at least 1".into());
        }
        if let Some(window) = self.backoff.iter().find(|window| window.is_empty()) {
            return Err(format!("the backoff window {window:?} is empty: put its shorter end first").into());
        }
        let clauses = [
            (TERMINAL, true),
            (RETRIED, self.max_attempts != Some(1)),
            (LIMIT, self.max_attempts.is_some()),
            (BACKOFF, !self.backoff.is_empty()),
        ];
        clauses.into_iter().filter(|(_, in_force)| *in_force).for_each(|(clause, _)| judgement.declare(clause));

        let jobs = Jobs::of(self, trace)?;
        for job in &jobs.all {
            for round in &job.rounds {
                self.judge_round(trace, job, round, judgement);
            }
            self.judge_giving_up(&jobs, job, judgement);
        }
        if let Some(records) = &self.dead_letters {
            outcomes::dead_letters(&jobs, records, judgement)?;
        }
        for (from, into) in &self.partials {
            outcomes::partial_results(&jobs, from, into, judgement)?;
        }
        self.finished.as_ref().map_or(Ok(()), |finished| outcomes::finished(&jobs, finished, judgement))
    }

    fn judge_round(&self, trace: &Trace, job: &Job<'_>, round: &Calls<'_>, judgement: &mut Judgement) {
        // A program that stores its count may take up its backoff where it left off.
        let may_resume = round[0] != job.attempts[0] || round[0].delivery().is_some_and(|it| it.attempt() > 1);
        let hint = |later: Call| {
            let redelivered = later.delivery() != round[0].delivery();
            if redelivered { " (a redelivery counts as a retry, unless the contract is `per_delivery()`)" } else { "" }
        };
        for (retries, (failed, next)) in round.pairs().enumerate() {
            match failed.class() {
                Some(ErrorClass::Terminal) => {
                    let message = format_args!("{failed} failed for good, and {next} tried again{}", hint(next));
                    judgement.fail(TERMINAL, [failed, next], message);
                }
                Some(ErrorClass::Retryable) if self.max_attempts != Some(1) => {
                    judgement.pass_at_edge(RETRIED, retries + 2 >= self.max_attempts.unwrap_or(0));
                }
                _ => {}
            }
            if let Some(window) = self.window(retries, may_resume) {
                let is_last_window =
                    retries + 1 >= self.backoff.len().min(self.max_attempts.map_or(usize::MAX, |it| it - 1));
                judge_wait(trace, (&window, is_last_window), failed, next, judgement);
            }
        }
        let last = round[round.len() - 1];
        if last.class() == Some(ErrorClass::Terminal) {
            judgement.pass(TERMINAL);
        }
        if let Some(limit) = self.max_attempts.filter(|limit| round.get(limit - 1).is_some_and(|at| !at.succeeded())) {
            let count = round.len();
            let message = format_args!("{last} is attempt {count} at one job, and the limit is {limit}{}", hint(last));
            judgement.require(LIMIT, count <= limit, round, message);
        }
    }

    /// The window for the wait after this many retries, or with `or_more`, one that spans all from there on.
    fn window(&self, retries: usize, or_more: bool) -> Option<RangeInclusive<Duration>> {
        let rest = &self.backoff[retries.min(self.backoff.len().checked_sub(1)?)..];
        let windows = if or_more { rest } else { &rest[..1] }.iter();
        Some(windows.clone().map(|window| *window.start()).min()?..=windows.map(|window| *window.end()).max()?)
    }

    fn judge_giving_up(&self, jobs: &Jobs<'_>, job: &Job<'_>, judgement: &mut Judgement) {
        let Some(failures) = jobs.given_up(job) else { return };
        let last = failures[failures.len() - 1];
        if last.class() == Some(ErrorClass::Retryable) && !jobs.exhausted(&failures) {
            let of = self.max_attempts.map(|limit| format!(" of {limit}")).unwrap_or_default();
            let count = failures.len();
            let others = job.id.is_none() && !jobs.attempts.after(last.ended()).is_empty();
            let hint = if others { " (a call with other arguments is another job: see `job_field`)" } else { "" };
            let message =
                format_args!("{last} could have been retried, and the job was given up at attempt {count}{of}{hint}");
            judgement.fail(RETRIED, &failures, message);
        }
    }
}

fn judge_wait<'t>(
    trace: &'t Trace,
    (window, is_last_window): (&RangeInclusive<Duration>, bool),
    failed: Call<'t>,
    next: Call<'t>,
    judgement: &mut Judgement,
) {
    let (from, to) = (failed.ended(), next.began());
    let wait = to - from;
    let overlaps = |call: Call| call.began() < to && from < call.ended();
    // A call around the whole retry loop lasts for as long as the loop waits.
    let elsewhere = trace.all().filter(|call| call.is_step() && overlaps(call) && !next.is_inside(call));
    let busy: Duration = elsewhere.iter().map(|call| call.ended().min(to) - call.began().max(from)).sum();
    let too_soon = wait + SLACK < *window.start() || (wait.is_zero() && !window.start().is_zero());
    // When a redelivery comes is the queue's decision, not the program's.
    let in_own_hands = failed.delivery() == next.delivery();
    let too_late = in_own_hands
        && had_clock_alone(trace, next.worker(), from, to)
        && wait.saturating_sub(busy + SLACK) > *window.end();
    if in_own_hands || too_soon {
        let (shortest, longest) = (window.start(), window.end());
        let message = format_args!("{next} came {wait:?} after {failed}, and must wait {shortest:?} to {longest:?}");
        judgement.require_at_edge(BACKOFF, (!too_soon && !too_late, is_last_window), [failed, next], message);
    }
}

impl Contract for Retry {
    fn name(&self) -> &str {
        "retry"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| self.judge(trace, judgement))
    }

    fn scenarios(&self, baseline: &Trace) -> Vec<String> {
        // With no limit, enough failures to see the last window twice.
        let limit = self.max_attempts.unwrap_or(self.backoff.len() + 1).max(1);
        let mut endings = Vec::new();
        for calls in Series::under(baseline, &self.site) {
            endings.extend([limit - 1, limit, limit + 1].map(|failures| calls.fail(0..failures)));
            let terminal_after =
                |failures| together([calls.fail(0..failures), calls.fail_as(failures, ErrorClass::Terminal)]);
            endings.extend([0, 1, limit - 1].into_iter().filter(|failures| *failures < limit).map(terminal_after));
        }
        let last_step = steps_of_first_call(baseline, &self.site).pop().filter(|_| !self.partials.is_empty());
        endings.extend(last_step.map(|call| Series::starting_at(call).fail_as(0, ErrorClass::Degraded)));
        let again = |ending: &String| together([ending.clone(), "duplicate_delivery@message1#1".to_owned()]);
        let repeated: Vec<_> = endings.iter().filter(|_| self.finished.is_some()).map(again).collect();
        [endings, repeated].concat()
    }
}
