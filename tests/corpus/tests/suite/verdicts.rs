//! Every target of the corpus gets the right verdict, and every finding can be reproduced.

use std::collections::{BTreeMap, BTreeSet};

use crate::expected::{self, Want};
use crate::harness::{Finding, Report, Shown, Summary, corpus, is_full, json, launch};

type Checked = Result<(), String>;

/// The budget of a target that has no error, whose search would otherwise take most of the time.
const QUICK: [&str; 2] = ["--max-scenarios", "100"];

macro_rules! folders {
    ($($(#[$attribute:meta])? $folder:ident),*) => {
        $(
            #[test]
            $(#[$attribute])?
            fn $folder() {
                super::check_by_default(stringify!($folder));
            }
        )*
    };
}

mod the_whole_corpus {
    folders!(
        #[ignore = "slow"]
        field,
        #[ignore = "slow"]
        pairs,
        traps,
        #[ignore = "slow"]
        neighbours,
        #[ignore = "slow"]
        ordinary,
        #[ignore = "slow"]
        shapes
    );
}

#[test]
fn every_target_has_an_answer() {
    let listing = json(&mut corpus(&["list", "--json"]));
    let listed: BTreeSet<_> =
        listing["targets"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(listed, expected::targets().keys().map(String::as_str).collect());
}

/// With all faults on, a shorter or earlier scenario can hide that a kind of fault does not work.
#[test]
#[ignore = "slow"]
fn each_bug_is_found_by_the_faults_that_it_needs_alone() {
    let mut by_faults = BTreeMap::<_, Vec<_>>::new();
    for (target, want) in expected::targets() {
        if let Want::Unsafe(_, needs @ [_, ..]) = want {
            by_faults.entry(needs).or_default().push((target, want));
        }
    }
    let search = |(needs, rows): (&&[&str], &Vec<_>)| check_all(rows, &["--faults", &needs.join(",")], has_verdict);
    assert_none(by_faults.iter().flat_map(search));
}

#[test]
fn a_static_is_fresh_in_each_scenario_so_that_every_fault_fires() {
    let report = Report::of(&mut corpus(&["test", "--json", "first_example::three_faults", "--max-faults", "1"]));
    let fired: Vec<_> = report.targets[0].faults_fired.iter().filter(|(_, count)| **count > 0).collect();
    let fired: Vec<_> = fired.into_iter().map(|(fault, count)| (fault.as_str(), *count)).collect();
    // Both the read and the write can be refused.
    assert_eq!(fired, [("before_operation_failure", 2), ("duplicate_delivery", 1), ("lost_acknowledgement", 1)]);
}

fn rows_of(folder: &str) -> impl Iterator<Item = (String, Want)> {
    expected::targets().into_iter().filter(move |(target, _)| target.split("::").nth(1) == Some(folder))
}

fn check_by_default(folder: &str) {
    let (whole, bounded): (Vec<_>, Vec<_>) =
        rows_of(folder).partition(|(_, want)| is_full() || matches!(want, Want::Unsafe(..)));
    // Each launch is dear, so one target stands for those with the same answer.
    let mut reproduced = BTreeSet::new();
    let mut check = |report: &Report, summary: &Summary, want: Want| {
        has_verdict(report, summary, want)?;
        if reproduced.insert(format!("{want:?}")) || is_full() {
            report.findings_of(summary).try_for_each(rerun_reproduces)?;
            report.shown_of(summary).try_for_each(replay_matches)?;
        }
        Ok(())
    };
    assert_none(check_all(&whole, &[], &mut check).into_iter().chain(check_all(&bounded, &QUICK, check)));
}

/// Searches these targets in one run, and gives what `check` has against each.
fn check_all(
    rows: &[(String, Want)],
    options: &[&str],
    mut check: impl FnMut(&Report, &Summary, Want) -> Checked,
) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let report = Report::of(corpus(&["test", "--json"]).args(options).args(rows.iter().map(|(target, _)| target)));
    let objection = |(target, want): &(String, Want)| {
        let summary = report.targets.iter().find(|summary| summary.target == *target).expect(target);
        check(&report, summary, *want).err().map(|why| format!("{target} {}: {why}", options.join(" ")))
    };
    rows.iter().filter_map(objection).collect()
}

fn assert_none(wrong: impl Iterator<Item = String>) {
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

fn has_verdict(report: &Report, summary: &Summary, want: Want) -> Checked {
    let findings: Vec<_> = report.findings_of(summary).collect();
    let is_safe_if = |codes: &[&str]| {
        // A warning is a false alarm too, except that a handler which unwraps does panic.
        let is_due = |finding: &&Finding| finding.code == "panic" || codes.contains(&finding.code.as_str());
        let conditions: BTreeSet<_> = summary.conditions.iter().map(String::as_str).collect();
        let verdict = if codes.is_empty() { "safe" } else { "unsafe" };
        summary.verdict == verdict && conditions == codes.iter().copied().collect() && findings.iter().all(is_due)
    };
    let is_right = match want {
        Want::Unsafe(code, needs) => {
            let is_the_bug = |error: &Finding| error.code == code && error.details.faults == needs.len();
            is_unsafe(report, summary, is_the_bug)
        }
        Want::SafeIf(codes) => is_safe_if(codes),
        Want::Safe | Want::OutOfSight => is_safe_if(&[]),
        Want::NoVerdict => summary.verdict == "no_verdict",
    };
    if is_right { Ok(()) } else { Err(mismatch(report, summary, want)) }
}

fn is_unsafe(report: &Report, summary: &Summary, is_due: impl Fn(&Finding) -> bool) -> bool {
    let errors: Vec<_> = report.findings_of(summary).filter(|finding| finding.is_error()).collect();
    summary.verdict == "unsafe" && !errors.is_empty() && errors.into_iter().all(is_due)
}

fn mismatch(report: &Report, summary: &Summary, want: Want) -> String {
    let describe = |it: &Finding| format!("{} {} after {} faults", it.severity, it.label(), it.details.faults);
    let findings: Vec<_> = report.findings_of(summary).map(describe).collect();
    format!("expected {want:?}, got {} with {findings:?}", summary.verdict)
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
