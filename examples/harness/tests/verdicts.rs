//! Checks the examples' verdicts, and those of the refund agent against the payment service's own books.

use std::process::Command;

use serde_json::Value;

struct Run {
    exit_code: Option<i32>,
    report: Value,
    /// For each run of a scenario, the amounts in the service's `refunds` table at its end.
    refunds: Vec<Vec<u32>>,
}

fn test(arguments: &[&str]) -> Run {
    let export = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_harness"))
        .args(["test", "--json"])
        .args(arguments)
        .env("REFUNDS_EXPORT", export.path())
        .output()
        .unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"));
    let lines = std::fs::read_to_string(export.path()).unwrap();
    let refunds = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    Run { exit_code: output.status.code(), report, refunds }
}

#[test]
fn the_service_paid_twice_in_the_scenario_shown_for_the_buggy_agent() {
    let search = test(&["refunds::buggy"]);
    assert_eq!(search.report["targets"][0]["verdict"], "unsafe");
    assert_eq!(search.refunds[0], [1500], "without a fault it pays once");

    let result = &search.report["results"][0];
    assert_eq!(result["findings"][0]["code"], "duplicate_write");
    let rerun = test(&["refunds::buggy", "--scenario", result["scenario"].as_str().unwrap()]);
    assert_eq!(rerun.refunds.last().unwrap(), &[1500, 1500]);
}

#[test]
fn the_service_paid_once_in_every_scenario_of_the_fixed_agent() {
    let search = test(&["refunds::fixed"]);
    let summary = &search.report["targets"][0];
    assert_eq!(summary["verdict"], "safe");
    for fault in ["lost_acknowledgement", "crash", "cancellation", "duplicate_delivery", "concurrent_delivery"] {
        assert!(summary["faults_fired"][fault].as_u64() > Some(0), "{fault} never fired: {summary}");
    }

    assert!(search.refunds.len() as u64 >= summary["scenarios"].as_u64().unwrap(), "a scenario left no books");
    let wrong: Vec<_> = search.refunds.iter().filter(|amounts| **amounts != [1500]).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn the_other_examples_fail_only_where_they_are_marked_to() {
    let run = test(&["statements", "webhook"]);
    let verdicts: Vec<_> = run.report["targets"].as_array().unwrap().iter().map(|target| &target["verdict"]).collect();
    assert_eq!(verdicts, ["unsafe", "safe", "unsafe", "safe"]);
    assert_eq!(run.exit_code, Some(0));
}
