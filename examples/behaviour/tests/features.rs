//! The same feature files, on the default drivers and on the real ones.

use std::process::Command;

use serde_json::Value;

fn behave(drivers: &[(&str, &str)]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example-behaviour"));
    command.args(["behave", "features", "--json", "--timeout", "2m"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env_remove("RETRIAL_DRIVER_SCM").env_remove("RETRIAL_DRIVER_CI").envs(drivers.iter().copied());
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(0), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_str(&printed).unwrap()
}

/// Checks the verdicts, and that each buggy twin fails for its own reason.
fn check(report: &Value, skipped: usize) {
    let scenarios = report["targets"].as_array().unwrap();
    let count = |verdict: &str| scenarios.iter().filter(|scenario| scenario["verdict"] == verdict).count();
    assert_eq!((count("safe"), count("unsafe"), count("skipped")), (16 - skipped, 2, skipped));

    let results = report["results"].as_array().unwrap();
    let unguarded = results.iter().find(|run| run["target"] == "example_behaviour::dispatch::unguarded").unwrap();
    let errors: Vec<_> = unguarded["findings"].as_array().unwrap().iter().map(|it| &it["details"]["error"]).collect();
    assert_eq!(errors, ["it could", "it has"]);

    let redelivered: Vec<_> = results.iter().filter(|run| run["scenario"] == "duplicate_delivery@message1#1").collect();
    let [run] = redelivered.as_slice() else { panic!("{redelivered:?}") };
    assert_eq!(run["target"], "example_behaviour::dispatch::buggy");
    assert_eq!(run["findings"][0]["message"], r#"`Platform::comment` took effect twice for [7,"triage"]"#);
}

#[test]
fn the_features_pass_on_the_default_drivers() {
    check(&behave(&[]), 1);
}

#[test]
fn the_features_pass_on_real_repositories_and_processes() {
    check(&behave(&[("RETRIAL_DRIVER_SCM", "git"), ("RETRIAL_DRIVER_CI", "process")]), 0);
}
