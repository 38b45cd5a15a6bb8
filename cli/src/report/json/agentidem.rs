//! The keys of the report that are there for scripts written for AgentIdem, in the shape that it gives them.

use std::collections::BTreeMap;

use crate::model::{Booking, Code, Ending, Ledger, Recording};
use crate::search::{Conclusion, Safety, Standing, Witness};
use retrial::Value;
use serde::Serialize;

use crate::report::Entry;

/// AgentIdem tests one target at a time, so its report has one baseline.
#[derive(Serialize)]
pub(super) struct Baseline<'a> {
    baseline: Option<&'a Recording>,
    baseline_failure: Option<Failure<'a>>,
}

#[derive(Serialize)]
struct Failure<'a> {
    /// A trace has no names of types, so this says how the delivery ended.
    error_type: &'static str,
    message: &'a str,
}

/// What came of the run that a result shows.
#[derive(Serialize)]
pub(super) struct Outcome<'a> {
    failed: bool,
    error: Option<String>,
    duplicates: Vec<Duplicate<'a>>,
    invariants: Vec<Invariant<'a>>,
}

#[derive(Serialize)]
struct Duplicate<'a> {
    operation_name: &'a str,
    args: BTreeMap<&'a str, &'a Value>,
    count: usize,
    operation_ids: Vec<String>,
}

#[derive(Serialize)]
struct Invariant<'a> {
    name: &'a str,
    passed: bool,
    message: Option<&'a str>,
}

impl<'a> Baseline<'a> {
    /// The first baseline that failed, or else the first of all.
    pub fn of(entries: &'a [Entry]) -> Self {
        let conclusions = || entries.iter().map(|entry| &entry.conclusion);
        match conclusions().find(|it| !it.baseline_succeeded() && it.safety() != Safety::Skipped) {
            Some(failed) => {
                Self { baseline: failed.baseline.as_deref(), baseline_failure: Some(Failure::of_baseline(failed)) }
            }
            None => Self { baseline: conclusions().find_map(|it| it.baseline.as_deref()), baseline_failure: None },
        }
    }

    pub fn succeeded(&self) -> bool {
        self.baseline_failure.is_none()
    }
}

impl<'a> Failure<'a> {
    fn of(ending: &'a Ending) -> Option<Self> {
        match ending {
            Ending::Failed(message) => Some(Self { error_type: "failed", message }),
            Ending::Panicked(message) => Some(Self { error_type: "panicked", message }),
            _ => None,
        }
    }

    fn of_baseline(conclusion: &'a Conclusion) -> Self {
        let ending = conclusion.baseline.as_ref().and_then(|run| run.last_ending(run.unacknowledged().next()?));
        ending.and_then(Self::of).unwrap_or_else(|| {
            let findings = conclusion.witnesses.iter().map(|witness| &witness.finding.message);
            let reason = findings.chain(conclusion.doubts.iter().map(|doubt| &doubt.message)).next();
            Self { error_type: "unfinished", message: reason.map_or("the baseline did not run", String::as_str) }
        })
    }
}

impl<'a> Outcome<'a> {
    /// `witnesses` are the findings of one run. There is at least one.
    pub fn of(conclusion: &'a Conclusion, witnesses: &[&'a Witness]) -> Self {
        let recording = &witnesses[0].recording;
        let failure = recording.deliveries.iter().find_map(|delivery| Failure::of(delivery.ending()?));
        Self {
            failed: failure.is_some(),
            error: failure.map(|failure| format!("{}: {}", failure.error_type, failure.message)),
            duplicates: duplicates(recording),
            invariants: invariants(conclusion, witnesses),
        }
    }
}

/// Every identity that took effect more than once. A finding tells only of the first at each site.
fn duplicates(recording: &Recording) -> Vec<Duplicate<'_>> {
    let (ledger, operations) = (Ledger::of(recording), &recording.operations);
    let mut groups = BTreeMap::<usize, Vec<usize>>::new();
    for (index, call) in operations.iter().enumerate() {
        if let Booking::Repeat(first) = ledger.booking(index)
            && call.identity.is_some()
            && !call.site.may_repeat
        {
            groups.entry(first).or_insert_with(|| vec![first]).push(index);
        }
    }
    let duplicate = |(first, calls): (usize, Vec<usize>)| Duplicate {
        operation_name: &operations[first].site.name,
        args: operations[first].args.iter().map(|(name, value)| (name.as_ref(), value)).collect(),
        count: calls.len(),
        operation_ids: calls.iter().map(|call| operations[*call].began.tick.to_string()).collect(),
    };
    groups.into_iter().map(duplicate).collect()
}

/// Those that this run is reported to break, and those that no run broke. Of the others, the search does not keep
/// how they fared in this run.
fn invariants<'a>(conclusion: &'a Conclusion, witnesses: &[&'a Witness]) -> Vec<Invariant<'a>> {
    let mut invariants = BTreeMap::new();
    for finding in witnesses.iter().map(|witness| &witness.finding) {
        if let Some(name) = finding.invariant() {
            let message = finding.breach.as_ref().and_then(|breach| breach.error.lines().next());
            invariants.entry(name).or_insert(Invariant { name, passed: false, message });
        }
    }
    let was_checked = witnesses[0].recording.deliveries.iter().all(|delivery| delivery.ending().is_some())
        && !witnesses.iter().any(|witness| matches!(witness.finding.code, Code::Hang | Code::Aborted));
    for (name, clauses) in conclusion.invariants.iter().filter(|_| was_checked) {
        if clauses.values().max() == Some(&Standing::Pass) {
            invariants.entry(name).or_insert(Invariant { name, passed: true, message: None });
        }
    }
    invariants.into_values().collect()
}
