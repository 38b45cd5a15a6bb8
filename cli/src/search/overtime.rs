//! Runs a scenario again with more time for its background work, to see the writes that come after its end.

use super::allow::is_allowed;
use super::{Experiment, Outcome, Request};
use crate::model::{Actor, Body, Caveat, Code, Finding, Operation, SiteKind, TargetOptions, Variant, Work};

/// Adds to `outcome` the condition on a write that background work would make after its time is up.
pub(super) fn find_late_write(
    options: &TargetOptions,
    request: &Request,
    outcome: &mut Outcome,
    run: impl FnOnce(&Request) -> Outcome,
) {
    let Some(cutoff) = outcome.reliance.on_cutoff.filter(|_| request.variant == Variant::default()) else { return };
    let longer = run(&request.in_variant(Variant { has_overtime: true, ..Variant::default() }));
    outcome.caveats.extend((!longer.has_ended()).then_some(Caveat::NoOvertime));
    let Outcome { recording: Some(recording), findings, output, .. } = longer else { return };
    let calls = &recording.operations;
    let is_late = |index: &usize| {
        let call = &calls[*index];
        let is_effect = call.site.kind == SiteKind::Write && call.body == Body::Applied;
        is_effect && call.actor != Actor::Settle && call.began.elapsed > cutoff
    };
    let conditions: Vec<Finding> = if matches!(&request.work, Work::Play(it) if it.steps.is_empty()) {
        // One that may repeat is most often a chore, such as a heartbeat or a clean-up, so it gets only a note.
        let (chores, effects): (Vec<_>, Vec<_>) =
            (0..calls.len()).filter(is_late).partition(|index| calls[*index].site.may_repeat);
        let was_seen = |chore: &Operation| {
            calls.iter().any(|it| it.began.elapsed <= cutoff && it.site == chore.site && it.identity == chore.identity)
        };
        let unseen = chores.into_iter().map(|index| &calls[index]).filter(|it| !it.site.may_skip && !was_seen(it));
        outcome.caveats.extend(unseen.map(|chore| Caveat::LateWrite(chore.site.name.clone())));
        effects.into_iter().map(|index| explain(options, condition(&calls[index]).calls([index]))).collect()
    } else {
        // After a fault a late write may well be the recovery, so it counts only if it is a second effect.
        let duplicates = findings.into_iter().filter(|it| it.code == Code::DuplicateWrite && !is_allowed(options, it));
        let blame = |duplicate: Finding| {
            let late = duplicate.calls.iter().copied().find(is_late)?;
            Some(explain(options, condition(&calls[late]).shown_by(duplicate)))
        };
        duplicates.filter_map(blame).collect()
    };
    let finding = conditions.into_iter().find(|finding| !is_allowed(options, finding));
    outcome.experiments.extend(finding.map(|finding| Experiment { finding, recording, output }));
}

fn condition(late: &Operation) -> Finding {
    let name = &late.site.name;
    let message = format!("safe only if `{name}` may repeat and be lost, as it comes after the scenarios have ended");
    Finding::condition(Code::UnseenWrite, message).at(&late.site).help(format!(
        "raise `redeliver_after` above the wait before this write. If it has nothing to do with the messages, say \
         `allow = [unseen_write({name})]`"
    ))
}

fn explain(options: &TargetOptions, condition: Finding) -> Finding {
    let time = humantime::format_duration(options.redeliver_after);
    condition.note(format!("background work gets `redeliver_after`, which is {time}, and this run was given longer"))
}
