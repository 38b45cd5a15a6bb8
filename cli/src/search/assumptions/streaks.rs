//! The assumptions about a streak: that the longest stands for the shorter ones, and that the site works in the end.

use super::corrections::is_shortfall;
use super::{End, Test};
use crate::model::{FaultKind, FaultSet, Finding, Scenario, Severity, Step, Variant};
use crate::search::{Shown, Trial};

/// Whoever gives up after this many failures in a row, or sooner, has lost the effect.
const FAILURES_TO_OUTLAST: u32 = 3;

fn streak<'a>(test: &Test<'a, '_>) -> Option<&'a Step> {
    test.scenario.steps.iter().find(|step| step.kind == FaultKind::Streak)
}

/// Every limit on retries is reached by some number of failures, and so is the target's own `redeliveries`.
pub(super) fn has_outlasted_retries(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let (step, outlook) = (streak(test)?, &trial.outcome.outlook);
    let failures = (step.last - step.first).saturating_add(test.scenario.faults());
    let is_too_long = failures > FAILURES_TO_OUTLAST.min(test.options().redeliveries.unwrap_or(u32::MAX));
    (is_too_long && !outlook.streak?.has_recovered && trial.outcome.has_ended()).then(|| test.variant())
}

/// A contract knows what its program promises about giving up, so its findings stand.
pub(super) fn excuse(_: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let excused = trial.findings.iter().map(|it| &it.finding).filter(|it| is_shortfall(it) && !it.is_of_contract());
    End::Withdrawn { keys: excused.map(Finding::key).collect(), instead: Vec::new(), closer: None }
}

/// If something counts the failures, what follows a success may depend on their exact number.
pub(super) fn is_counted(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let applies = test.scenario.steps.len() == 1 && !trial.outcome.outlook.streak?.is_uniform;
    applies.then(Variant::default)
}

pub(super) fn shorten(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let Some((step, streak)) = streak(test).zip(trial.outcome.outlook.streak) else { return End::Held };
    let mut found: Vec<Shown> = Vec::new();
    for last in step.first + 1..step.last.min(step.first + streak.failures) {
        let shorter = test.run_other(Scenario::of(vec![Step { last, ..step.clone() }]), FaultSet::NONE);
        let is_new = |it: &Shown| it.finding.severity != Severity::Warning && !trial.shows(&it.finding.key());
        found.extend(shorter.findings.into_iter().filter(is_new));
    }
    End::of(found)
}
