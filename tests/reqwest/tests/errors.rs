//! Every harness here runs as on a machine that has no CA certificates.

use std::process::Command;

use serde_json::{Value, json};

const TARGETS: [&str; 4] = ["v0_12::blocking", "v0_12::in_runtime", "v0_13::blocking", "v0_13::in_runtime"];
const HAS_NO_PROVIDER: bool = cfg!(all(feature = "no-provider", not(feature = "default-tls")));

/// What the harness saves.
fn harness(arguments: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_reqwest_fixture"));
    command.env("SSL_CERT_FILE", folder.path().join("none.pem")).env("SSL_CERT_DIR", folder.path());
    let output = command.current_dir(folder.path()).args(arguments).args(["--out", "out.json"]).output().unwrap();
    let saved = std::fs::read(folder.path().join("out.json")).unwrap_or_else(|_| panic!("{output:?}"));
    serde_json::from_slice(&saved).unwrap()
}

/// This shows that the other tests run where building a plain client goes wrong.
#[test]
#[cfg(all(target_os = "linux", any(feature = "default-tls", feature = "no-provider")))]
fn a_client_that_the_target_cannot_build_is_the_targets_failure() {
    let report = harness(&["test", "v0_13::builds_a_client"]);
    assert_eq!(report["baseline_failure"]["error_type"], if HAS_NO_PROVIDER { "panicked" } else { "failed" });
}

#[test]
fn building_an_error_is_no_finding_and_no_obstacle() {
    let report = harness(&[&["test"], TARGETS.as_slice()].concat());
    assert_eq!((&report["exit_code"], &report["results"]), (&json!(0), &json!([])), "{report:#}");
    for target in report["targets"].as_array().unwrap() {
        assert!(target["faults_fired"]["lost_acknowledgement"].as_u64() > Some(0), "{target:#}");
        assert_eq!(target["complete"], true, "{target:#}");
    }
}

#[test]
fn a_refusal_is_a_failure_to_connect_and_the_other_errors_are_timeouts() {
    for target in TARGETS {
        for (fault, is_refusal) in
            [("before_operation_failure", true), ("timeout", false), ("lost_acknowledgement", false)]
        {
            let trace = harness(&["record", target, "--scenario", &format!("{fault}@post#1")]);
            let expected = json!([is_refusal, !is_refusal, !HAS_NO_PROVIDER]);
            assert_eq!(trace["records"][0]["result"], expected, "{target} under {fault}");
        }
    }
}
