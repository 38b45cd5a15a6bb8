//! Runs a scenario that went well again, at times that it did not reach: across midnight, and long after its end.

use std::time::Duration;

use super::allow::is_allowed;
use super::{Experiment, Outcome, Request};
use crate::model::{
    Actor, Body, Code, FaultSet, Finding, Operation, SiteKind, TargetOptions, Variant, WallClock, Work,
};

/// The start of 2024 in UTC, which also began a month and a week.
const NEW_YEAR: Duration = Duration::from_secs(1_704_067_200);

fn in_variant(request: &Request, variant: Variant) -> Request {
    Request { variant, known: None, wanted: FaultSet::NONE, ..request.clone() }
}

/// The duplicate that comes about if the year ends between two attempts, so that their keys differ.
pub(super) fn cross_midnight(
    options: &TargetOptions,
    request: &Request,
    outcome: &Outcome,
    run: impl FnOnce(&Request) -> Outcome,
) -> Option<Experiment> {
    let midnight = outcome.reliance.on_date.filter(|_| outcome.has_ended() && request.is_first_of_its_kind)?;
    let wall_clock = WallClock::StartsAt(NEW_YEAR.saturating_sub(midnight));
    let Outcome { findings, recording, output, .. } =
        run(&in_variant(request, Variant { wall_clock, ..Variant::default() }));
    let recording = recording?;
    // Files and other processes keep the real date, so nothing else that goes wrong there is to be believed.
    let has_two_keys = |finding: &Finding| {
        let mut keys = finding.calls.iter().filter_map(|call| recording.operations[*call].key.as_ref());
        finding.code == Code::DuplicateWrite && keys.next().is_some_and(|first| keys.any(|key| key != first))
    };
    let finding = findings.into_iter().find(|finding| has_two_keys(finding) && !is_allowed(options, finding))?;
    Some(Experiment { finding: finding.note("a new hour, day and year began between the attempts"), recording, output })
}

/// The condition on a write that the baseline's background work would make after its time is up.
pub(super) fn find_late_write(
    options: &TargetOptions,
    request: &Request,
    outcome: &Outcome,
    run: impl FnOnce(&Request) -> Outcome,
) -> Option<Experiment> {
    let is_baseline = matches!(&request.work, Work::Play(it) if it.steps.is_empty()) && outcome.has_ended();
    let cutoff = outcome.reliance.on_cutoff.filter(|_| is_baseline && request.variant == Variant::default())?;
    let Outcome { recording, output, .. } =
        run(&in_variant(request, Variant { has_overtime: true, ..Variant::default() }));
    let recording = recording?;
    // One that may repeat is most often a chore, such as a heartbeat or a clean-up.
    let is_late = |call: &Operation| {
        let is_effect = call.site.kind == SiteKind::Write && call.body == Body::Applied && !call.site.may_repeat;
        is_effect && call.actor != Actor::Settle && call.began.elapsed > cutoff
    };
    let condition = |(index, call): (usize, &Operation)| {
        let name = &call.site.name;
        Finding::condition(
            Code::UnseenWrite,
            format!("safe only if `{name}` may repeat and be lost, as it comes after the scenarios have ended"),
        )
        .at(&call.site)
        .calls([index])
        .note(format!(
            "background work gets `redeliver_after`, which is {}, and this run was given longer",
            humantime::format_duration(options.redeliver_after)
        ))
        .help(format!(
            "raise `redeliver_after` above the wait before this write. If it has nothing to do with the messages, say \
             `allow = [unseen_write({name})]`"
        ))
    };
    let late = recording.operations.iter().enumerate().filter(|(_, call)| is_late(call));
    let finding = late.map(condition).find(|finding| !is_allowed(options, finding))?;
    Some(Experiment { finding, recording, output })
}
