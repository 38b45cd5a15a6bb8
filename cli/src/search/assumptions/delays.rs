//! The assumptions about waits whose length the target does not set: that two minutes stand for any other length.

use std::time::Duration;

use super::{End, Test};
use crate::model::{Code, Detail, FaultKind, FaultSet, Finding, HangCause, Subject, Variant};
use crate::search::{Shown, Trial};

const SHORT: Duration = Duration::from_secs(1);
const LONG: Duration = Duration::from_secs(3600);

/// Whether other waits could make a run go wrong that has gone well.
fn may_depend_on_length(test: &Test<'_, '_>, trial: &Trial) -> bool {
    trial.outcome.reliance.on_time && !test.options().real_clock && test.errors(trial).is_empty()
}

fn redelivery_after(test: &Test<'_, '_>, trial: &Trial, length: Duration) -> Option<Variant> {
    let is_open = test.options().redeliver_after.is_none() && trial.outcome.reliance.on_redelivery;
    let applies = is_open && test.request.is_thorough && may_depend_on_length(test, trial);
    applies.then(|| Variant { first_redelivery: Some(length), ..Variant::default() })
}

pub(super) fn may_come_early(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    redelivery_after(test, trial, SHORT)
}

pub(super) fn may_come_late(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    redelivery_after(test, trial, LONG)
}

/// Most senders try again within seconds, so what goes wrong then is as real as what does after two minutes.
pub(super) fn redeliver_early(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let early = test.run(variant.clone());
    let noted = |it: &Shown| {
        let note = "the message came again after one second: if it cannot come that soon, set `redeliver_after`";
        Shown { finding: it.finding.clone().note(note), ..it.clone() }
    };
    match early.findings.iter().filter(|it| trial.lacks(&it.finding)).map(noted).collect::<Vec<_>>() {
        found if found.is_empty() && !early.outcome.has_ended() => End::untested(test, &early, &variant),
        found => End::of(found),
    }
}

pub(super) fn redeliver_late(test: &mut Test<'_, '_>, _: &Trial, variant: Variant) -> End {
    let late = test.run(variant.clone());
    end_of(test, &late, &variant, late_redelivery(test, &late))
}

/// The condition that a run shows whose first redelivery has come late.
pub(super) fn late_redelivery(test: &Test<'_, '_>, late: &Trial) -> Option<Shown> {
    condition(test, late, "redeliver_after", "a message never waits an hour to come again")
}

/// With one worker, a second fault adds little to what a long stall can do by itself.
pub(super) fn may_stall_longer(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let steps = || test.scenario.steps.iter();
    let is_open = test.options().latency.is_none()
        && steps().any(|it| it.kind == FaultKind::Latency && it.detail == Detail::None);
    let is_worth_it = test.request.is_thorough || steps().any(|step| step.kind.brings_rival());
    (is_open && is_worth_it && may_depend_on_length(test, trial)).then(Variant::default)
}

pub(super) fn stall_longer(test: &mut Test<'_, '_>, _: &Trial, _: Variant) -> End {
    let mut scenario = test.scenario.clone();
    let stalls = scenario.steps.iter_mut().filter(|it| it.kind == FaultKind::Latency && it.detail == Detail::None);
    stalls.for_each(|step| step.detail = Detail::Delay(LONG));
    let longer = test.run_other(scenario, FaultSet::NONE);
    let found = condition(test, &longer, "latency", "no call ever stalls for an hour");
    end_of(test, &longer, &"=1h", found)
}

fn end_of(test: &Test<'_, '_>, run: &Trial, variant: &impl ToString, found: Option<Shown>) -> End {
    match found {
        None if !run.outcome.has_ended() => End::untested(test, run, variant),
        found => End::of(found.into_iter().collect()),
    }
}

/// The condition for the errors of a `run` in which the wait that `option` sets has lasted an hour.
fn condition(test: &Test<'_, '_>, run: &Trial, option: &str, claim: &str) -> Option<Shown> {
    let mut errors = test.errors(run);
    // An hour of ticks may simply be too many.
    errors.retain(|it| it.finding.hang.is_none_or(|cause| cause == HangCause::Deadlock));
    let condition = Finding::condition(Code::LongDelay, format!("safe only if {claim}")).help(format!(
        "set `{option}` to the longest that can happen. If that is an hour, this is an error, and must be mended"
    ));
    let condition = Finding { subject: Subject::Names(vec![option.to_owned()]), ..condition };
    Some(errors.first()?.explain(condition, errors.iter().copied()))
}
