//! What becomes of a job once its attempts are over.

use super::Finished;
use super::jobs::{Job, Jobs};
use crate::ErrorClass;
use crate::contracts::records::{self, beside, comparable, field, gave_value, message};
use crate::contracts::{Judged, Judgement};
use crate::query::{Call, Calls};

const DEAD_LETTER: &str = "dead_lettered_once";
const PARTIAL: &str = "degraded_keeps_partial";
const FINISHED: &str = "finished_stays_finished";

pub(super) fn dead_letters(jobs: &Jobs<'_>, name: &str, judgement: &mut Judgement) -> Judged {
    judgement.declare(DEAD_LETTER);
    let all = records::made(jobs.trace, name)?;
    // An event cannot be made in one step with anything else, so a mishap may lose or repeat it.
    let leeway = if jobs.trace.try_events(name).is_ok() { jobs.mishaps() } else { 0 };
    for job in &jobs.all {
        // Letters cannot tell apart the jobs of one message that have no id, so those count together.
        let shares = |other: &&Job| {
            other.id == job.id && (job.id.is_some() || message(other.attempts[0]) == message(job.attempts[0]))
        };
        let peers = || jobs.all.iter().filter(shares);
        let exhausted: Vec<_> =
            peers().filter_map(|peer| jobs.given_up(peer)).filter(|run| jobs.exhausted(run)).collect();
        let ended_badly = |peer: &&Job| peer.rounds.iter().any(|round| !round[round.len() - 1].succeeded());
        let allowed = peers().filter(ended_badly).count().max(jobs.mishaps().min(1)) + leeway;

        let letters = jobs.about(job, &all)?;
        let count = if letters.iter().all(|letter| letter.may_repeat()) {
            letters.len().min(allowed.max(1))
        } else {
            letters.len()
        };
        let last = job.attempts[job.attempts.len() - 1];
        if count > allowed {
            let what = if allowed == 0 {
                "succeeded, and was dead-lettered".to_owned()
            } else {
                format!("was dead-lettered {count} times")
            };
            judgement.fail(DEAD_LETTER, letters.into_iter().chain([last]), format_args!("the job of {last} {what}"));
        } else if let Some(failures) = exhausted.last() {
            let last = failures[failures.len() - 1];
            let message = format_args!("{last} was the job's last attempt, and the job never reached `{name}`");
            judgement.require(DEAD_LETTER, count + leeway >= exhausted.len(), failures, message);
        }
    }
    Ok(())
}

pub(super) fn partial_results(jobs: &Jobs<'_>, from: &str, into: &str, judgement: &mut Judgement) -> Judged {
    judgement.declare(PARTIAL);
    let (parts, kept) = (records::attempted(jobs.trace, from)?, records::made(jobs.trace, into)?);
    for job in &jobs.all {
        let last = jobs.given_up(job).and_then(|failures| failures.last().copied());
        let Some(last) = last.filter(|last| last.class() == Some(ErrorClass::Degraded)) else { continue };
        let kept = jobs.about(job, &kept)?;
        kept.iter().copied().try_for_each(records::legible)?;
        for part in parts_of(jobs, last, &parts) {
            let value = comparable(part.value(), format_args!("what `{from}` gives"))?;
            let message = format_args!("{last} ended degraded, and {value} from {part} never reached `{into}`");
            judgement.require(
                PARTIAL,
                !kept.carrying(value).is_empty(),
                kept.iter().copied().chain([part, last]),
                message,
            );
        }
    }
    Ok(())
}

/// The results that the program had in hand when `attempt` ended.
fn parts_of<'t>(jobs: &Jobs<'t>, attempt: Call<'t>, parts: &Calls<'t>) -> Calls<'t> {
    let parts = beside(parts, attempt).filter(|part| gave_value(part) && !part.value().is_null());
    let of_an_attempt = |part: Call| jobs.attempts.iter().any(|any| part == *any || part.is_inside(*any));
    // What was gathered outside every attempt goes to the next one to be made.
    let since = beside(&jobs.attempts, attempt).filter(|other| jobs.id(other) != jobs.id(attempt));
    let since = since.before(attempt.began()).last().map(|other| other.ended());
    parts.filter(|part| {
        if of_an_attempt(part) {
            part == attempt || part.is_inside(attempt)
        } else {
            part.ended() < attempt.ended() && since < Some(part.began())
        }
    })
}

pub(super) fn finished(jobs: &Jobs<'_>, finished: &Finished, judgement: &mut Judgement) -> Judged {
    judgement.declare(FINISHED);
    let all = records::made(jobs.trace, &finished.records)?;
    let name = &finished.field;
    let state = |record| field(record, name).ok_or_else(|| format!("{record} has no argument or field `{name}`"));
    for job in &jobs.all {
        let records = jobs.about(job, &all)?;
        for (position, end) in records.iter().copied().enumerate() {
            let reached = state(end)?;
            if !finished.states.contains(reached) {
                continue;
            }
            // An event tells only the worker that made it, and a crash may come before it is stored.
            let event_stands = |later: Call| !jobs.mishap_between(end.landed(), later.began());
            let could_know = |later: Call| {
                let later_delivery = later.delivery().is_some_and(|delivery| delivery.began() > end.landed());
                (later_delivery || later.worker() == end.worker() && end.succeeded())
                    && (!end.is_event() || event_stands(later))
            };
            for later in records[position + 1..].iter().copied().filter(|later| !end.is_event() || could_know(*later)) {
                let now = state(later)?;
                let message = format_args!("{end} made the job {reached}, and {later} made it {now}");
                judgement.require(FINISHED, now == reached, [end, later], message);
            }
            if let Some(again) = job.attempts.after(end.landed()).filter(could_know).first() {
                let message = format_args!("{end} made the job {reached}, and {again} tried it again");
                judgement.fail(FINISHED, [end, *again], message);
            }
            let mut later = jobs.trace.deliveries().filter(|delivery| delivery.began() > end.landed());
            if later.any(|delivery| Some(delivery.message()) == message(job.attempts[0])) {
                judgement.pass(FINISHED);
            }
        }
    }
    Ok(())
}
