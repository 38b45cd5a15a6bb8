//! The assumption that two messages which overlap are in two processes. A server may well have both at once.

use super::{End, Test};
use crate::model::{FaultKind, Variant};
use crate::search::{Shown, Trial};

pub(super) fn could_share(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let has_overlapped = trial.outcome.reliance.on_two_processes && test.scenario.has(FaultKind::Switch);
    let applies = has_overlapped && test.request.is_thorough && test.errors(trial).is_empty();
    applies.then(|| Variant { is_one_process: true, ..Variant::default() })
}

pub(super) fn share(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let shared = test.run(variant.clone());
    let noted =
        |it: &Shown| Shown { finding: it.finding.clone().note("workers A and B are one process here"), ..it.clone() };
    match shared.findings.iter().filter(|it| trial.lacks(&it.finding)).map(noted).collect::<Vec<_>>() {
        found if found.is_empty() && !shared.outcome.has_ended() => End::untested(test, &shared, &variant),
        found => End::of(found),
    }
}
