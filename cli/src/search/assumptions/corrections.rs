//! Runs a scenario that went wrong again, without a shortcut of the simulation's that may have been the cause.

use super::{End, Test};
use crate::model::{Code, Finding, Operation, Recording, Variant};
use crate::search::{Shown, Trial};

/// Whether it can come of a worker that is stuck, or that has had too little time. A second effect cannot.
pub(super) fn is_shortfall(finding: &Finding) -> bool {
    !matches!(finding.code, Code::DuplicateWrite | Code::KeyReused | Code::PayloadChanged | Code::UndoRepeated)
}

/// Runs the variant, and withdraws the shortfalls that it does not show.
pub(super) fn rerun(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let closer = test.run(variant);
    let is_worse =
        test.errors(&closer).iter().any(|it| !trial.shows(&it.finding.key()) && !test.request.knows(&it.finding));
    // A run that has died had no checks, so it is no worse for what they find now.
    if is_worse && !trial.outcome.has_died && !fires_more(&closer, trial) {
        return End::Held;
    }
    withdraw(test, trial, closer, is_shortfall)
}

/// Withdraws the findings of `trial` that `may_go` and that `closer` does not show, and goes on from that run.
pub(super) fn withdraw(test: &Test<'_, '_>, trial: &Trial, closer: Trial, may_go: impl Fn(&Finding) -> bool) -> End {
    let gone =
        test.suspects(trial).into_iter().map(|it| &it.finding).filter(|it| may_go(it) && !closer.shows(&it.key()));
    let keys: Vec<_> = gone.map(Finding::key).collect();
    let has_come_as_far =
        closer.outcome.has_ended() || (trial.outcome.has_died && closer.outcome.has_run() && !closer.outcome.has_died);
    if !has_come_as_far || (keys.is_empty() && !fires_more(&closer, trial)) {
        return End::Held;
    }
    End::Withdrawn { keys, instead: closer.findings, closer: Some(Box::new(closer.outcome)) }
}

/// The scenario that this one adds to was judged by such a run, and its last step may come only there.
pub(super) fn fires_more(closer: &Trial, trial: &Trial) -> bool {
    closer.outcome.unfired.len() < trial.outcome.unfired.len()
}

/// The condition that something keeps the real time, unless the target has accepted it.
fn other_clock<'t>(test: &Test<'_, '_>, trial: &'t Trial) -> Option<&'t Shown> {
    trial.findings.iter().find(|it| it.finding.code == Code::RealClock && !test.is_allowed(&it.finding))
}

pub(super) fn has_other_clock(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    other_clock(test, trial).map(|_| test.variant())
}

/// A lease that is kept by a clock which does not skip never expires, so that condition stands for what falls short.
pub(super) fn blame_other_clock(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let mut shortfalls = test.errors(trial);
    shortfalls.retain(|it| is_shortfall(&it.finding));
    let explained = other_clock(test, trial).zip(shortfalls.first());
    End::of(
        explained
            .map(|(clock, first)| first.explain(clock.finding.clone(), shortfalls.iter().copied()))
            .into_iter()
            .collect(),
    )
}

/// What seems lost may only be late, if the run did not wait long for a process that was still there.
pub(super) fn was_hasty(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let may_be_late = test.suspects(trial).iter().any(|it| is_shortfall(&it.finding));
    (trial.outcome.reliance.on_haste && trial.outcome.has_ended() && may_be_late).then(|| test.variant())
}

/// A run whose trace is asked for waits in full. It withdraws a loss only if the wait is what has made the difference.
pub(super) fn wait_in_full(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let closer = test.run(variant);
    let has_worked_late = closer.outcome.recording.as_deref().is_some_and(has_call_after_its_delivery);
    let added = closer.findings.clone();
    match withdraw(test, trial, closer, |it| is_shortfall(it) && (has_worked_late || it.code != Code::LostWrite)) {
        End::Held => End::of(added),
        end => end,
    }
}

fn has_call_after_its_delivery(recording: &Recording) -> bool {
    let end = |call: &Operation| recording.deliveries[call.delivery?].ended.as_ref().map(|(moment, _)| moment.tick);
    recording.operations.iter().any(|call| end(call).is_some_and(|end| call.landed.unwrap_or(call.began).tick > end))
}
