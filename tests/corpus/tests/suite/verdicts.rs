//! Every target of the corpus gets the right verdict, and every finding can be reproduced.

use crate::expected::{self, Bug};
use crate::harness::{Finding, Report, Shown, Summary, corpus, launch};

type Checked = Result<(), String>;

/// One test, so that the search runs once even under a runner that gives each test a process.
#[test]
fn the_whole_corpus_with_default_settings() {
    let report = Report::of(&mut corpus(&["test", "--json"]));
    let expected = expected::targets();
    let mut searched: Vec<_> = report.targets.iter().map(|summary| &summary.target).collect();
    searched.sort();
    assert_eq!(searched, expected.keys().collect::<Vec<_>>());

    let mut wrong = Vec::new();
    for summary in &report.targets {
        let (shown, findings): (Vec<_>, Vec<_>) = report
            .findings()
            .filter(|(shown, finding)| shown.target == summary.target && !is_real_race(shown, finding))
            .unzip();
        let mut checks = vec![match expected[&summary.target] {
            Some(bug) => is_unsafe(summary, &findings, bug),
            None => is_safe(summary, &findings),
        }];
        checks.extend(findings.iter().copied().map(rerun_reproduces));
        checks.extend(shown.into_iter().map(replay_matches));
        wrong.extend(checks.into_iter().filter_map(Result::err).map(|why| format!("{}: {why}", summary.target)));
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// With all faults on, a shorter or earlier scenario can hide that a kind of fault does not work.
#[test]
fn each_bug_is_found_by_the_faults_that_it_needs_alone() {
    let mut wrong = Vec::new();
    for (target, bug) in expected::targets() {
        let Some(bug) = bug.filter(|bug| !bug.needs.is_empty()) else { continue };
        let report = Report::of(&mut corpus(&["test", "--json", &target, "--faults", &bug.needs.join(",")]));
        let findings: Vec<_> = report.findings().map(|(_, finding)| finding).collect();
        wrong.extend(is_unsafe(&report.targets[0], &findings, bug).err().map(|why| format!("{target}: {why}")));
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn a_static_is_fresh_in_each_scenario_so_that_every_fault_fires() {
    let report = Report::of(&mut corpus(&["test", "--json", "first_example::three_faults", "--max-faults", "1"]));
    let fired: Vec<_> = report.targets[0].faults_fired.iter().filter(|(_, count)| **count > 0).collect();
    let fired: Vec<_> = fired.into_iter().map(|(fault, count)| (fault.as_str(), *count)).collect();
    // Both the read and the write can be refused.
    assert_eq!(fired, [("before_operation_failure", 2), ("duplicate_delivery", 1), ("lost_acknowledgement", 1)]);
}

/// In this pair a real sleep races a thread's call, so two runs can truly differ, and the warning may come or not.
fn is_real_race(shown: &Shown, finding: &Finding) -> bool {
    finding.code == "nondeterministic" && shown.target.contains("::beside_the_pool::")
}

fn is_unsafe(summary: &Summary, findings: &[&Finding], bug: Bug) -> Checked {
    let errors: Vec<_> = findings.iter().filter(|finding| finding.severity == "error").collect();
    let is_the_bug = |finding: &&&Finding| finding.code == bug.code && finding.details.faults == bug.needs.len();
    if summary.verdict == "unsafe" && !errors.is_empty() && errors.iter().all(is_the_bug) {
        return Ok(());
    }
    Err(format!("expected {bug:?}, got {} with {findings:?}", summary.verdict))
}

fn is_safe(summary: &Summary, findings: &[&Finding]) -> Checked {
    // A warning is a false alarm too, except that a handler which unwraps does panic.
    if summary.verdict == "safe" && findings.iter().all(|finding| finding.code == "panic") {
        return Ok(());
    }
    Err(format!("expected safe, got {} with {findings:?}", summary.verdict))
}

fn rerun_reproduces(finding: &Finding) -> Checked {
    let rerun = Report::of(launch("sh").arg("-c").arg(format!("{} --json", finding.details.rerun)));
    if rerun.findings().any(|(_, again)| again.label() == finding.label() && again.message == finding.message) {
        return Ok(());
    }
    Err(format!("`{}` does not show \"{}\" again", finding.details.rerun, finding.message))
}

fn replay_matches(shown: &Shown) -> Checked {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let recorded = corpus(&["record", &shown.target, "--scenario", &shown.scenario, "--out"]).arg(&trace).output();
    let replayed = corpus(&["replay"]).arg(&trace).output().unwrap();
    if replayed.status.success() && String::from_utf8_lossy(&replayed.stdout).contains("REPLAY MATCH") {
        return Ok(());
    }
    Err(format!("`{}` does not replay: {recorded:?} {replayed:?}", shown.scenario))
}
