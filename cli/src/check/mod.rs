//! Checks: pure functions from what happened to what is wrong with it.

use crate::model::{Checked, Finding, Ledger, Recording, Sighting, Stop, TargetOptions};
mod baseline;
mod compare;
mod conditions;
mod contrast;
mod effects;
mod endings;
mod help;
mod payloads;
mod saved;
#[cfg(test)]
mod tests;

pub use baseline::{Baseline, fresh_effects};
pub use compare::{Aspect, Difference, differences};
pub use endings::aborted;
pub use payloads::without_fresh_payloads;
pub use saved::{SavedCheck, check_saved};

/// The books of one run. The baseline's own are kept without a `baseline`.
pub fn ledger<'a>(recording: &'a Recording, baseline: Option<&'a Baseline>) -> Ledger<'a> {
    Ledger::knowing(recording, baseline.map_or(&[], |baseline| &baseline.wrappers))
}

/// Everything that is wrong with one run.
pub fn check(
    ledger: &Ledger<'_>,
    stop: Option<&Stop>,
    invariants: &[Checked],
    sightings: &[Sighting],
    baseline: Option<&Baseline>,
    options: &TargetOptions,
) -> Vec<Finding> {
    let recording = ledger.recording;
    let mut findings = effects::duplicates(recording, ledger);
    findings.extend(effects::reused_keys(recording, ledger));
    match (stop, baseline) {
        (Some(Stop::Hang(hang)), _) => findings.push(endings::hang(recording, hang)),
        // In a run that was cut short, a missing effect might yet have come.
        (Some(_), _) | (None, None) => {}
        (None, Some(baseline)) => findings.extend(baseline.compare(recording, ledger, options)),
    }
    findings.extend(payloads::changes(recording, baseline.map(|baseline| &baseline.recording)));
    findings.extend(baseline.into_iter().flat_map(|baseline| conditions::shared_effects(ledger, &baseline.recording)));
    findings.extend(sightings.iter().filter_map(|sighting| conditions::of_sighting(recording, sighting)));
    findings.extend(invariants.iter().flat_map(|checked| endings::violations(recording, checked)));
    if stop.is_none() && !findings.iter().any(Finding::is_error) {
        findings.extend(endings::warnings(recording));
    }
    findings
}

/// "once", "twice" or "3 times".
fn times(count: usize) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    }
}

/// The start of a value's text, short enough for a one-line message.
fn brief(value: &impl std::fmt::Display) -> String {
    const LIMIT: usize = 120;
    let text = value.to_string();
    text.char_indices().nth(LIMIT).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
