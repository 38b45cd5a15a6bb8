//! Sorting attempts into jobs, and a job's attempts into rounds.

use super::Retry;
use crate::contracts::Judged;
use crate::contracts::records::{beside, cut_short, field, message};
use crate::query::{Call, Calls, Delivery, Moment};
use crate::{ErrorClass, Trace, Value};

/// Every job of one run.
pub(super) struct Jobs<'t> {
    pub(super) trace: &'t Trace,
    contract: &'t Retry,
    pub(super) attempts: Calls<'t>,
    pub(super) all: Vec<Job<'t>>,
    /// When something went wrong outside an attempt. The program's books may be off by one for each.
    mishaps: Vec<Moment>,
}

pub(super) struct Job<'t> {
    /// None if it is known only by its arguments.
    pub(super) id: Option<&'t Value>,
    pub(super) attempts: Calls<'t>,
    /// Runs of attempts, each of which the program knew to be a retry of the one before.
    pub(super) rounds: Vec<Calls<'t>>,
}

impl<'t> Jobs<'t> {
    pub(super) fn of(contract: &'t Retry, trace: &'t Trace) -> Judged<Self> {
        let attempts = trace.try_calls(&contract.site)?;
        let mut jobs = Self { trace, contract, mishaps: mishaps(trace, &attempts), attempts, all: Vec::new() };
        if let Some((name, attempt)) = contract.job_field.as_ref().zip(jobs.attempts.first())
            && jobs.id(*attempt).is_none()
        {
            return Err(format!("`job_field` is `{name}`, and {attempt} has no such argument or field").into());
        }
        let groups = jobs.attempts.group_by(|attempt| {
            jobs.id(attempt).ok_or_else(|| (message(attempt), attempt.inputs().collect::<Vec<_>>()))
        });
        let job = |(id, attempts): (Result<_, _>, _)| Job { id: id.ok(), rounds: jobs.rounds(&attempts), attempts };
        jobs.all = groups.into_iter().map(job).collect();
        Ok(jobs)
    }

    /// The job that an attempt or a record names.
    pub(super) fn id(&self, call: Call<'t>) -> Option<&'t Value> {
        let named = field(call, self.contract.job_field.as_deref().unwrap_or("id"));
        let identity = Some(call.identity()).filter(|identity| !identity.is_null());
        let bare = Some(call.value()).filter(|value| call.is_event() && !value.is_null() && value.parts().count() == 1);
        // A record's identity is that of its own effect, such as a job with its state.
        let id = if self.attempts.contains(&call) { identity.or(named) } else { named.or(identity).or(bare) };
        id.filter(|id| !id.is_opaque())
    }

    /// Those of `records` that are about `job`. For a job with no id, that is all of its message's.
    pub(super) fn about(&self, job: &Job<'t>, records: &Calls<'t>) -> Judged<Calls<'t>> {
        let Some(id) = job.id else { return Ok(records.filter(|record| message(record) == message(job.attempts[0]))) };
        if let Some(record) = records.iter().find(|record| self.id(**record).is_none()) {
            return Err(format!("{record} names no job: give it an identity, or set `job_field`").into());
        }
        Ok(records.filter(|record| self.id(record) == Some(id) || record.identity() == id))
    }

    pub(super) fn mishaps(&self) -> usize {
        self.mishaps.len()
    }

    pub(super) fn mishap_between(&self, from: Moment, to: Moment) -> bool {
        self.mishaps.iter().any(|mishap| (from..to).contains(mishap))
    }

    /// The job's last run of failures, if the program left it at that.
    pub(super) fn given_up(&self, job: &Job<'t>) -> Option<Calls<'t>> {
        let last = job.attempts[job.attempts.len() - 1];
        let successes = job.attempts.filter(Call::succeeded);
        let done = successes.iter().any(|done| done.ended() > last.began() || done.delivery() != last.delivery());
        let failures = successes.last().map_or_else(|| job.attempts.clone(), |done| job.attempts.after(done.began()));
        // After a lost acknowledgement, a careful program looks, finds the work done, and stops.
        let landed_unseen = |call: Call| call.took_effect() && !call.succeeded();
        let landed = failures.iter().any(|attempt| attempt.inner().into_iter().chain([*attempt]).any(landed_unseen));
        let redelivered = job.attempts[0].delivery() != last.delivery();
        let still_queued = message(last).is_some_and(|message| !self.trace.is_acknowledged(message))
            && (self.mishaps() > 0 || redelivered && !self.exhausted(&failures));
        let unfinished = last.unanswered() && cut_short(last);
        let degraded = last.class() == Some(ErrorClass::Degraded);
        (!(done || landed && !degraded || still_queued || unfinished)).then_some(failures)
    }

    /// Whether these failures use up a job's attempts.
    pub(super) fn exhausted(&self, failures: &Calls<'t>) -> bool {
        let limit = self.contract.max_attempts.unwrap_or(2);
        match failures.last().and_then(|last| last.class()) {
            // A program that counts an attempt before making it loses one to each mishap.
            Some(ErrorClass::Retryable) => failures.len() + self.mishaps() >= limit,
            Some(_) => false,
            None => failures.len() >= limit,
        }
    }

    fn rounds(&self, attempts: &Calls<'t>) -> Vec<Calls<'t>> {
        let by_worker = attempts.group_by(Call::worker);
        let rounds = by_worker.iter().flat_map(|(_, own)| own.chunk_by(|one, next| self.is_retry(*one, *next)));
        rounds.map(|round| round.iter().copied().collect()).collect()
    }

    fn is_retry(&self, failed: Call<'t>, next: Call<'t>) -> bool {
        let follows = !failed.succeeded() && failed.ended() < next.began();
        follows
            && (failed.delivery() == next.delivery()
                || !self.contract.per_delivery
                    && !self.mishap_between(failed.began(), next.began())
                    && !self.another_job_failed_after(failed)
                    && !next.delivery().is_some_and(|delivery| self.is_duplicate(delivery)))
    }

    /// Whether it was for another job that the message came again, given a job's last attempt in a delivery.
    fn another_job_failed_after(&self, attempt: Call<'t>) -> bool {
        beside(&self.attempts, attempt).after(attempt.ended()).last().is_some_and(|other| !other.succeeded())
    }

    fn is_duplicate(&self, delivery: Delivery<'t>) -> bool {
        let mut earlier = self.trace.deliveries().take_while(|earlier| *earlier != delivery);
        earlier.any(|earlier| {
            earlier.message() == delivery.message() && earlier.acknowledged() && earlier.ended() < delivery.began()
        })
    }
}

fn mishaps<'t>(trace: &'t Trace, attempts: &Calls<'t>) -> Vec<Moment> {
    let of_attempt = |call: Call| attempts.iter().any(|at| *at == call || call.is_inside(*at) || at.is_inside(call));
    // A read changes no books, so one that the program got past, such as a miss in a cache, excuses nothing.
    let got_past = |call: Call| {
        call.delivery().is_some_and(Delivery::acknowledged) || !beside(attempts, call).after(call.ended()).is_empty()
    };
    let failures = trace.all().filter(|call| call.is_step() && !call.succeeded());
    let failures = failures
        .filter(|call| !(of_attempt(call) || call.unanswered() && cut_short(call) || call.is_read() && got_past(call)));
    let stopped = trace.deliveries().filter(|delivery| delivery.interrupted() || delivery.panic().is_some());
    failures.into_iter().map(Call::began).chain(stopped.map(Delivery::ended)).collect()
}
