//! Holds the verdicts to the provider's own books.

use std::process::Command;

use serde_json::Value;

/// Each scenario starts a PostgreSQL, so these tests leave out the other kinds.
const FAULTS: &str = "--faults=crash,lost_acknowledgement";

fn search(arguments: &[&str]) -> Value {
    let output =
        Command::new(env!("CARGO_BIN_EXE_example-skip-locked")).args(["test", "--json"]).args(arguments).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

#[test]
fn the_duplicate_is_found_in_the_very_scenarios_in_which_the_books_are_wrong() {
    let report = search(&["no_key", FAULTS]);
    let findings = report["results"].as_array().unwrap().iter().flat_map(|it| it["findings"].as_array().unwrap());
    let counts: Vec<_> = findings.map(|it| (it["code"].as_str().unwrap(), &it["details"]["scenarios"])).collect();
    let wrong = &report["targets"][0]["unsafe_scenarios"];
    assert_eq!(counts, [("duplicate_write", wrong), ("invariant_violated", wrong)]);
}

#[test]
fn with_a_key_the_books_are_right_in_every_scenario() {
    let target = &search(&["key_from_order", FAULTS])["targets"][0];
    assert_eq!((&target["verdict"], &target["invariants"][0]["result"]), (&"safe".into(), &"pass".into()), "{target}");
}

#[test]
fn a_second_worker_takes_over_from_one_that_stalls_past_its_lease() {
    let scenario = "concurrent_delivery@message1#1,latency@Provider::charge#1:before=10m";
    assert_eq!(search(&["no_key", "--scenario", scenario])["results"][0]["findings"][0]["code"], "duplicate_write");
}
