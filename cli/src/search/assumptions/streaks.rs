//! The assumptions about a streak: that the longest stands for the shorter ones, and that the site works in the end.

use super::{End, Test};
use crate::model::{Code, FaultKind, FaultSet, Finding, Scenario, Side, Step, Variant};
use crate::search::{Shown, Trial};

/// Whoever gives up after this many failures in a row, or sooner, has lost the effect.
const FAILURES_TO_OUTLAST: u32 = 3;
/// Why a loss does not count after more than those.
pub const GIVING_UP: &str =
    "the site never worked again before the retries ran out, after more than three failures in a row";

fn streak<'a>(test: &Test<'a, '_>) -> Option<&'a Step> {
    test.scenario.steps.iter().find(|step| step.kind == FaultKind::Streak)
}

/// Every limit on retries is reached by some number of failures, and so is the target's own `redeliveries`.
pub(super) fn has_outlasted_retries(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let streak = trial.outcome.outlook.streak?;
    let failures = streak.failures + test.scenario.faults() - 1;
    let is_too_long = failures > FAILURES_TO_OUTLAST.min(test.options().redeliveries.unwrap_or(u32::MAX));
    (is_too_long && !streak.has_recovered && trial.outcome.has_ended()).then(|| test.variant())
}

/// Withdraws what can come of an effect that is missing. A contract knows what is promised then, so its findings stand.
pub(super) fn excuse(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let findings = || trial.findings.iter().map(|it| &it.finding);
    let is_loss = |it: &Finding| matches!(it.code, Code::LostWrite | Code::StateDiverged | Code::NeverAcknowledged);
    let is_any_missing = streak(test).is_some_and(|step| step.side != Side::After) || findings().any(is_loss);
    let is_excused = |finding: &&Finding| match finding.code {
        Code::IdentityChanged | Code::ExtraWrite | Code::Panic => true,
        Code::InvariantViolated => is_any_missing && !finding.is_of_contract(),
        _ => is_loss(finding),
    };
    End::Withdrawn {
        keys: findings().filter(is_excused).map(Finding::key).collect(),
        instead: Vec::new(),
        closer: None,
    }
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
        found.extend(shorter.findings.into_iter().filter(|it| trial.lacks(&it.finding)));
    }
    End::of(found)
}
