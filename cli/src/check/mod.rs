//! Checks: pure functions from what happened to what is wrong with it.

mod addresses;
mod answers;
mod baseline;
mod compare;
mod conditions;
mod contrast;
mod effects;
mod endings;
mod endless;
mod excuses;
mod fresh;
mod help;
mod payloads;
mod saved;
mod state;
mod tally;
#[cfg(test)]
mod tests;
mod updates;

pub use answers::{answer_scenarios, mixed_answers};
pub use baseline::Baseline;
pub use compare::{Aspect, Difference, differences};
pub use endings::aborted;
pub use fresh::Fresh;
pub use saved::{SavedCheck, check_saved};
pub use state::has_tables;

use crate::model::{Booking, Caveat, Code, Finding, Ledger, Premise, Recording, Run, Stop, TargetOptions};

/// What the checks make of one run.
#[derive(Default)]
pub struct Judgement {
    /// What is wrong with it.
    pub findings: Vec<Finding>,
    /// What they took on trust in finding no more.
    pub caveats: Vec<Caveat>,
}

/// Checks a run. The baseline's own is checked without a `baseline`.
pub fn check(run: &Run, baseline: Option<&Baseline>, options: &TargetOptions) -> Judgement {
    let (recording, ledger) = (&run.recording, ledger(&run.recording, baseline));
    let mut judgement = Judgement { findings: effects::duplicates(recording, &ledger), caveats: trust(&ledger) };
    judgement.findings.extend(effects::reused_keys(recording, &ledger));
    match (&run.stop, baseline) {
        (Some(Stop::Hang(hang)), _) => judgement.findings.push(endings::hang(recording, hang)),
        // In a run that was cut short, a missing effect might yet have come.
        (Some(_), _) | (None, None) => {}
        (None, Some(baseline)) => baseline.compare(&ledger, options, &mut judgement),
    }
    payloads::changes(recording, baseline, &mut judgement);
    let findings = &mut judgement.findings;
    findings.extend(conditions::repeated_undos(&ledger));
    findings.extend(baseline.into_iter().flat_map(|baseline| conditions::shared_effects(&ledger, &baseline.recording)));
    findings.extend(run.sightings.iter().filter_map(|sighting| conditions::of_sighting(recording, sighting)));
    findings.extend(run.invariants.iter().flat_map(|checked| endings::violations(recording, checked)));
    if findings.iter().any(|it| matches!(it.code, Code::InvariantViolated | Code::StateDiverged)) {
        findings.iter_mut().for_each(|it| it.is_borne_out |= matches!(it.code, Code::DuplicateWrite | Code::LostWrite));
    }
    if run.stop.is_none() && !findings.iter().any(Finding::is_error) {
        findings.extend(endings::warnings(recording));
    }
    judgement
}

/// How the effects of a run that came to its end differ from those of `right`, a run with no fault.
pub fn compare(recording: &Recording, right: &Baseline, options: &TargetOptions) -> Vec<Finding> {
    let mut judgement = Judgement::default();
    right.compare(&ledger(recording, Some(right)), options, &mut judgement);
    judgement.findings
}

fn ledger<'a>(recording: &'a Recording, baseline: Option<&'a Baseline>) -> Ledger<'a> {
    Ledger::knowing(recording, baseline.map_or(&[], |baseline| &baseline.wrappers))
}

/// The annotations that have kept a call from counting.
fn trust(ledger: &Ledger<'_>) -> Vec<Caveat> {
    let mut sites = Vec::new();
    for (index, call) in ledger.recording.operations.iter().enumerate() {
        let premise = match ledger.booking(index) {
            Booking::Swallowed(_) => (Premise::Key, &call.site.name),
            Booking::Wrapper => (Premise::Wrapper, &call.site.name),
            _ => continue,
        };
        if !sites.contains(&premise) {
            sites.push(premise);
        }
    }
    sites.into_iter().map(|(premise, name)| premise.of(name)).collect()
}

/// "once", "twice" or "3 times".
fn times(count: usize) -> String {
    match count {
        0 => "never".to_owned(),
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
