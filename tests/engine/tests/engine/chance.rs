//! A rerun line reproduces a finding that depends on chance.

use std::process::Command;

use crate::clean::assert_clean;
use crate::{Report, strain};

/// Searches with `seed`, reruns the finding several times, and gives its message and scenario.
fn reproduce(target: &str, seed: &str) -> (String, String) {
    let report = Report::of(&mut strain(&[target, "--seed", seed]));
    let (finding, result) = report.find("duplicate_write");
    let line = finding["details"]["rerun"].as_str().unwrap();
    // What comes before the command would have cargo build the harness again.
    let (_, arguments) = line.split_once(" test ").unwrap_or_else(|| panic!("{line}"));
    for isolation in ["fork", "exec"].repeat(3) {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#""$0" test {arguments} --json"#), env!("CARGO_BIN_EXE_strain")]);
        let rerun = Report::of(shell.env("RETRIAL_ISOLATION", isolation));
        assert_eq!(rerun.find("duplicate_write").0["message"], finding["message"], "{line}, with {isolation}");
    }
    (finding["message"].to_string(), result["scenario"].to_string())
}

#[test]
fn a_uuid_is_the_same_in_a_rerun_and_another_with_another_seed() {
    let [usual, other] = ["0", "7"].map(|seed| reproduce("retries_with_a_uuid", seed).0);
    assert_ne!(usual, other);
}

#[test]
fn the_order_of_a_map_is_the_same_in_a_rerun_and_another_with_another_seed() {
    let [usual, other] = ["0", "7"].map(|seed| reproduce("retries_the_first_of_a_map", seed).0);
    assert_ne!(usual, other);
}

#[test]
fn a_race_between_two_tasks_goes_the_same_way_in_a_rerun() {
    for seed in ["0", "7"] {
        let (_, scenario) = reproduce("two_tasks_check_first", seed);
        assert!(scenario.contains("race@"), "{scenario}");
    }
}

#[test]
fn two_reads_of_the_system_time_differ() {
    assert_clean(&mut strain(&["reads_the_clock_in_a_loop"]));
}
