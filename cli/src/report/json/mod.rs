//! The report for programs. Its keys are kept for good, and `docs/report.schema.json` describes them.

mod agentidem;

use std::collections::{BTreeMap, BTreeSet};

use retrial::Value;
use serde::Serialize;

use super::{Entry, Report};
use crate::error::Exit;
use crate::files;
use crate::launch::Launch;
use crate::model::{Code, FaultKind, Location, Metrics, Recording, Severity};
use crate::search::{Rule, Safety, Standing, Withdrawal, Witness};

const SCHEMA_VERSION: &str = "1";

#[derive(Serialize)]
struct JsonReport<'a> {
    schema_version: &'static str,
    safe: bool,
    exit_code: u8,
    interrupted: bool,
    fault_count: u64,
    unsafe_count: usize,
    baseline_succeeded: bool,
    #[serde(flatten)]
    baseline: agentidem::Baseline<'a>,
    results: Vec<JsonResult<'a>>,
    targets: Vec<JsonTarget<'a>>,
    unreached_sites: Vec<&'a str>,
}

#[derive(Serialize)]
struct JsonResult<'a> {
    target: &'a str,
    scenario: &'a str,
    safe: bool,
    #[serde(flatten)]
    outcome: agentidem::Outcome<'a>,
    findings: Vec<JsonFinding<'a>>,
    output: &'a str,
    metrics: Metrics,
    trace: &'a Recording,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    code: Code,
    severity: &'static str,
    message: &'a str,
    details: BTreeMap<&'a str, Value>,
}

#[derive(Serialize)]
struct JsonTarget<'a> {
    name: &'a str,
    target: &'a str,
    #[serde(flatten)]
    location: &'a Location,
    verdict: Safety,
    xfail: Option<&'a str>,
    /// The codes of the conditions that it has not accepted.
    conditions: BTreeSet<Code>,
    /// Why it has no verdict, or is skipped.
    reasons: Vec<&'a str>,
    notes: Vec<&'a str>,
    assumes: Vec<String>,
    withdrawn: Vec<JsonWithdrawal<'a>>,
    baseline_succeeded: bool,
    scenarios: u64,
    scenarios_left_out: u64,
    /// The rules by which scenarios were equivalent to others, and did not run.
    pruned: &'a BTreeSet<Rule>,
    unsafe_scenarios: u64,
    complete: bool,
    coverage: String,
    max_faults: u32,
    seed: u64,
    faults_fired: BTreeMap<FaultKind, u64>,
    invariants: Vec<JsonInvariant<'a>>,
    budget_violations: Vec<&'a str>,
    /// Of the baseline.
    metrics: Option<Metrics>,
    duration_s: f64,
}

#[derive(Serialize)]
struct JsonWithdrawal<'a> {
    code: Code,
    message: &'a str,
    scenario: &'a str,
    reason: &'a str,
}

#[derive(Serialize)]
struct JsonInvariant<'a> {
    name: &'a str,
    result: Standing,
    clauses: BTreeMap<&'a str, Standing>,
}

pub(super) fn render(report: &Report) -> String {
    let results: Vec<_> = report.entries.iter().flat_map(|entry| results(entry, &report.launch)).collect();
    let ran = || report.entries.iter().map(|entry| &entry.conclusion);
    let baseline = agentidem::Baseline::of(&report.entries);
    files::to_json(&JsonReport {
        schema_version: SCHEMA_VERSION,
        safe: report.exit() != Exit::NoVerdict && ran().all(|conclusion| conclusion.safety() != Safety::Unsafe),
        exit_code: report.exit() as u8,
        interrupted: report.is_interrupted,
        fault_count: ran().map(|conclusion| conclusion.scenarios.saturating_sub(1)).sum(),
        unsafe_count: results.iter().filter(|result| !result.safe).count(),
        baseline_succeeded: baseline.succeeded(),
        baseline,
        results,
        targets: report.entries.iter().map(target).collect(),
        unreached_sites: report.unreached_paths(),
    })
}

/// One result for each scenario that a finding shows.
fn results<'a>(entry: &'a Entry, launch: &Launch) -> Vec<JsonResult<'a>> {
    // A finding that did not come back keeps the trace of its first run, and the others that of the second.
    let run_of = |witness: &'a Witness| (&witness.recording.scenario, witness.is_confirmed == Some(false));
    let mut runs: Vec<Vec<&Witness>> = Vec::new();
    for witness in entry.witnesses() {
        match runs.iter_mut().find(|run| run_of(run[0]) == run_of(witness)) {
            Some(run) => run.push(witness),
            None => runs.push(vec![witness]),
        }
    }
    let result = |witnesses: Vec<&'a Witness>| {
        let Witness { recording, output, .. } = witnesses[0];
        JsonResult {
            target: &entry.target.path,
            scenario: &recording.scenario,
            safe: !witnesses.iter().any(|witness| witness.is_fatal()),
            outcome: agentidem::Outcome::of(&entry.conclusion, &witnesses),
            findings: witnesses.iter().map(|witness| finding(entry, witness, launch)).collect(),
            output,
            metrics: Metrics::of(recording),
            trace: recording,
        }
    };
    runs.into_iter().map(result).collect()
}

fn finding<'a>(entry: &Entry, witness: &'a Witness, launch: &Launch) -> JsonFinding<'a> {
    let finding = &witness.finding;
    let location = finding.location.as_ref().unwrap_or(&entry.location);
    let steps: Vec<usize> = finding.calls.iter().map(|call| call + 1).collect();
    let common = [
        ("file", Value::of(&location.file)),
        ("line", Value::of(&location.line)),
        ("steps", Value::of(&steps)),
        ("faults", Value::of(&witness.scenario.faults())),
        ("scenarios", Value::of(&witness.scenarios)),
        ("confirmed", Value::of(&witness.is_confirmed)),
        ("allowed", Value::of(&witness.is_allowed)),
        ("notes", Value::of(&finding.notes)),
        ("help", Value::of(&finding.help)),
        ("rerun", Value::of(&entry.rerun(witness, launch))),
    ];
    let details = finding.details().into_iter().chain(common).collect();
    let severity = if witness.severity() == Severity::Error { "error" } else { "warning" };
    JsonFinding { code: finding.code, severity, message: &finding.message, details }
}

fn withdrawn(Withdrawal { key: (code, _), message, scenario, reason, .. }: &Withdrawal) -> JsonWithdrawal<'_> {
    JsonWithdrawal { code: *code, message, scenario, reason }
}

fn target(entry: &Entry) -> JsonTarget<'_> {
    let conclusion = &entry.conclusion;
    let invariants = conclusion.invariants.iter().map(|(name, clauses)| JsonInvariant {
        name,
        result: clauses.values().copied().max().unwrap_or(Standing::NotExercised),
        clauses: clauses
            .iter()
            .filter(|(clause, _)| !clause.is_empty())
            .map(|(clause, standing)| (clause.as_str(), *standing))
            .collect(),
    });
    let findings = conclusion.witnesses.iter().map(|witness| &witness.finding);
    let over_budget = findings.filter(|finding| finding.invariant() == Some("budget"));
    JsonTarget {
        name: &entry.name,
        target: &entry.target.path,
        location: &entry.location,
        verdict: conclusion.safety(),
        xfail: entry.xfail.as_deref(),
        conditions: conclusion.conditions().map(|witness| witness.finding.code).collect(),
        reasons: conclusion.doubts.iter().chain(&conclusion.skipped).map(|remark| remark.message.as_str()).collect(),
        notes: conclusion.notes.iter().map(|remark| remark.message.as_str()).collect(),
        assumes: entry.assumes(),
        withdrawn: conclusion.withdrawals.iter().map(withdrawn).collect(),
        baseline_succeeded: conclusion.baseline_succeeded(),
        scenarios: conclusion.scenarios,
        scenarios_left_out: conclusion.left_out,
        pruned: &conclusion.pruned,
        unsafe_scenarios: conclusion.unsafe_scenarios,
        complete: entry.is_complete(),
        coverage: entry.coverage(),
        max_faults: entry.plan.max_faults,
        seed: entry.plan.seed,
        faults_fired: entry.faults_fired().into_iter().collect(),
        invariants: invariants.collect(),
        budget_violations: over_budget.map(|finding| finding.message.as_str()).collect(),
        metrics: conclusion.baseline.as_deref().map(Metrics::of),
        duration_s: entry.elapsed.as_secs_f64(),
    }
}
