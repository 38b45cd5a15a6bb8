//! The assumption that background work is done when its time is up.

use super::{End, Test};
use crate::model::{Actor, Body, Code, Finding, Operation, Premise, SiteKind, Variant};
use crate::search::{Shown, Trial};

pub(super) fn has_timer_left(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let applies = test.request.is_thorough && trial.outcome.reliance.on_cutoff.is_some();
    applies.then(|| Variant { has_overtime: true, ..Variant::default() })
}

/// Gives background work more time, to see the writes that come after its end.
pub(super) fn find_late_writes(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let mut longer = test.run(variant.clone());
    // A run that dies does not say when its time was up.
    longer.outcome.reliance.on_cutoff = trial.outcome.reliance.on_cutoff;
    match conditions(test, &longer) {
        found if found.iter().any(|it| !test.is_allowed(&it.finding)) || longer.outcome.has_ended() => {
            let is_cut_off = longer.outcome.coverage.caveats.contains(&Premise::Overtime.of(""));
            if found.is_empty() && is_cut_off { End::Untested(Premise::Overtime.of("")) } else { End::of(found) }
        }
        _ => End::untested(test, &longer, &variant),
    }
}

/// The conditions on the writes of a `longer` run that come after the usual end.
pub(super) fn conditions(test: &Test<'_, '_>, longer: &Trial) -> Vec<Shown> {
    let Some((recording, cutoff)) = longer.outcome.recording.as_ref().zip(longer.outcome.reliance.on_cutoff) else {
        return Vec::new();
    };
    let calls = &recording.operations;
    let is_late = |index: &usize| {
        let call = &calls[*index];
        let is_effect = call.site.kind == SiteKind::Write && call.body == Body::Applied;
        is_effect && call.actor != Actor::Settle && call.began.elapsed > cutoff
    };
    let time = humantime::format_duration(test.options().redeliver_after);
    let note = format!("background work gets `redeliver_after`, which is {time}, and this run was given longer");
    let mut found: Vec<Shown> = Vec::new();
    if test.scenario.steps.is_empty() {
        // A chore, such as a heartbeat, does again what it has done before, or need not be done at all.
        let was_seen = |late: &Operation| {
            calls.iter().any(|it| it.began.elapsed <= cutoff && it.site == late.site && it.identity == late.identity)
        };
        let is_chore = |late: &Operation| late.site.may_repeat && (late.site.may_skip || was_seen(late));
        for index in (0..calls.len()).filter(is_late) {
            if found.iter().all(|it| !it.finding.is_at(&calls[index].site.path)) && !is_chore(&calls[index]) {
                let finding = condition(&calls[index]).calls([index]);
                found.push(Shown {
                    finding,
                    recording: Some(recording.clone()),
                    output: longer.outcome.output.clone(),
                });
            }
        }
    } else {
        // After a fault a late write may well be the recovery, so it counts only if it is a second effect.
        for duplicate in test.errors(longer).into_iter().filter(|it| it.finding.code == Code::DuplicateWrite) {
            let late = duplicate.finding.calls.iter().copied().find(is_late);
            found.extend(late.map(|late| duplicate.explain(condition(&calls[late]), [])));
        }
    }
    found.iter_mut().for_each(|it| it.finding.notes.push(note.clone()));
    found
}

fn condition(late: &Operation) -> Finding {
    let name = &late.site.name;
    let message = format!("safe only if `{name}` may repeat and be lost, as it comes after the scenarios have ended");
    Finding::condition(Code::UnseenWrite, message)
        .at(&late.site)
        .help("raise `redeliver_after` above the wait before this write")
        .accept_if("If it has nothing to do with the messages")
}
