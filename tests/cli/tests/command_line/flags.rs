//! The flags of a search.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Folder, Ran, run, texts};

/// The report on `wide`, less its time, and the scenarios that the target itself saw.
fn wide(flags: &str) -> (Value, BTreeSet<String>) {
    let folder = Folder::new();
    let mut report = folder.run(&format!("test wide --json {flags}")).exits(0).json();
    report["targets"][0]["duration_s"].take();
    // The baseline also runs at another time, which is no scenario of its own.
    (report, folder.read("scenarios").lines().filter(|it| !it.contains("wall_clock=")).map(str::to_owned).collect())
}

#[test]
fn bad_usage_names_the_cause() {
    for (flags, cause) in [
        ("--faults crash,crush", "the faults are before_operation_failure"),
        ("--faults switch", "there is no such fault"),
        ("--max-faults many", "--max-faults"),
        ("--max-scenarios 0", "give a number from 1 on, or `all`"),
        ("--seed x", "--seed"),
        ("--jobs 0", "--jobs"),
        ("--timeout 5", "with its unit"),
        ("--timeout 0s", "with its unit"),
        ("--scenario explode@refund#1", "`explode` is no fault"),
        ("--scenario timeout@refund#0", "names no call"),
        ("--scenario timeout@refnud#1", "did you mean `refund`"),
        ("--scenario=", "for no fault, write `baseline`"),
        ("--out", "--out"),
        ("--max-fault 1", "--max-faults"),
    ] {
        run(&format!("test safe::run {flags}")).refuses(cause).never_says("SAFE");
    }
}

#[test]
fn faults_overrides_the_targets_own_list() {
    run("test codes::duplicate_write --faults before_operation_failure,timeout").exits(0);
    let (report, scenarios) = wide("--faults duplicate_delivery --max-faults 1");
    assert_eq!(report["targets"][0]["faults_fired"], json!({ "duplicate_delivery": 1 }));
    assert_eq!(Vec::from_iter(scenarios), ["baseline", "duplicate_delivery@message1#1"]);
}

#[test]
fn max_faults_bounds_the_search() {
    run("test deep --max-faults 1").exits(0).says("complete, up to 1 fault");
    run("test deep").exits(1);
    run("test deep --max-faults 0").exits(0).says("only the baseline");
}

#[test]
fn keep_going_searches_past_the_first_level_with_an_error() {
    run("test twice_wrong").exits(1).says("[lost_write]").says("--keep-going").never_says("[duplicate_write]");
    run("test twice_wrong --keep-going").exits(1).says("[lost_write]").says("[duplicate_write]");
}

#[test]
fn the_report_counts_the_scenarios_that_ran() {
    // Three faults at three writes. Then at the three of the next delivery, or at none after the last.
    let (report, scenarios) = wide("--max-scenarios all");
    assert_eq!(scenarios.len(), 1 + 9 + 9 * 9);
    assert_eq!((&report["fault_count"], &report["targets"][0]["complete"]), (&90.into(), &true.into()));
}

#[test]
fn a_sample_keeps_every_single_fault_and_says_that_it_is_one() {
    let singles = wide("--max-faults 1").1;
    assert_eq!(wide("--max-scenarios 1").1, singles);
    let (report, sample) = wide("--max-scenarios 30");
    assert!(sample.len() == 30 && sample.is_superset(&singles), "{sample:?}");
    let summary = &report["targets"][0];
    assert_eq!((&summary["complete"], &summary["scenarios_left_out"]), (&false.into(), &61.into()));
    run("test wide --max-scenarios 30 --seed 7").says("sampled 30 of at least 91 scenarios").says("seed 7");
}

#[test]
fn the_seed_picks_the_sample_and_jobs_does_not() {
    let sample = wide("--max-scenarios 30 --seed 1 --jobs 1");
    assert_eq!(sample, wide("--max-scenarios 30 --seed 1 --jobs 5"));
    assert_ne!(sample.1, wide("--max-scenarios 30 --seed 2").1);
}

#[test]
fn jobs_bounds_the_job_index() {
    for jobs in [1, 3] {
        let folder = Folder::new();
        folder.run(&format!("test wide --jobs {jobs}")).exits(0);
        let indices: BTreeSet<usize> = folder.read("jobs").lines().map(|index| index.parse().unwrap()).collect();
        assert!(indices.iter().all(|index| *index < jobs) && (jobs == 1 || indices.len() > 1), "{indices:?}");
    }
}

#[test]
fn timeout_is_the_limit_for_a_hang_and_the_rerun_line_keeps_it() {
    let ran = run("test slow --timeout 200ms").exits(1).says("error[hang]");
    assert!(ran.rerun().ends_with("--timeout 200ms"), "{}", ran.rerun());
}

#[test]
fn scenario_runs_that_one_and_the_baseline() {
    let scenario = "lost_acknowledgement@refund#2";
    assert_eq!(Vec::from_iter(wide(&format!("--scenario {scenario}")).1), ["baseline", scenario]);
    let report = run("test codes::duplicate_write --json --scenario crash@refund#1:after").exits(1).json();
    assert_eq!(texts(&report["results"], "scenario"), ["crash@refund#1:after"]);
}

#[test]
fn a_scenario_that_never_fires_has_no_verdict() {
    run("test safe::run --scenario timeout@refund#7").exits(2).says("`timeout@refund#7` never fired");
}

#[test]
fn every_rerun_line_brings_its_finding_back() {
    let folder = Folder::new();
    let report = folder.run("test racy deep agent key_reused codes::panic codes::aborted awkward --json").json();
    let findings = report["results"].as_array().unwrap().iter().map(|result| &result["findings"][0]);
    assert_eq!(findings.clone().count(), 8);
    for finding in findings {
        let pasted = Ran::of(&mut folder.shell(finding["details"]["rerun"].as_str().unwrap()));
        pasted.says(&format!("[{}]", finding["code"].as_str().unwrap()));
    }
    assert!(!folder.path("pasted").exists(), "the shell ran a part of a site's name");
}
