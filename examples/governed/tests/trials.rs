//! Any finding satisfies `xfail`, so this checks that each twin fails for its own reason.

use std::process::Command;

use serde_json::Value;

/// Each twin, with the clause or invariant that it must break.
const TWINS: [(&str, &str); 19] = [
    ("slow_tool::no_timeout", "gives_up_in_time"),
    ("slow_tool::never_opens", "opens_after_failures"),
    ("slow_tool::no_audit_while_open", "audit_keeps_verdict"),
    ("slow_tool::audits_rejection_as_started", "audit_tells_what_started"),
    ("replay::looser_policy", "tool/attempts-exhausted.json"),
    ("failing_tool::hides_error", "tool_error_reaches_gate"),
    ("attempts::passes_no_counter", "calls"),
    ("attempts::free_denials", "attempts_charged"),
    ("attempts::shows_blocked_error", "denial_reveals_nothing"),
    ("approval::trusts_manifest_timeout", "approval_timeout_blocks"),
    ("approval::echoes_identity", "identity_mismatch_blocks"),
    ("approval::stock_audit", "audit_keeps_approval"),
    ("transforms::keeps_original", "original_not_published"),
    ("transforms::stock_audit", "audit_keeps_transform"),
    ("network_denied::shares_network", "forbidden_server_is_untouched"),
    ("egress_filtered::shares_network", "forbidden_server_is_untouched"),
    ("resource_limit::no_limit", "file_stays_small"),
    ("cancellation::leaves_tool_running", "command_is_gone"),
    ("failed_start::falls_back_to_host", "command_never_ran"),
];

fn harness() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example-governed"));
    command.args(["test", "--json"]);
    command
}

fn report(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success(), "{:#}", report["targets"]);
    report
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn each_twin_breaks_what_it_is_meant_to() {
    let report = report(&mut harness());
    for (twin, _) in TWINS {
        let is_it = |target: &Value| target["name"].as_str().unwrap().ends_with(twin);
        assert!(items(&report["targets"]).any(is_it), "there is no target `{twin}`");
    }
    for target in items(&report["targets"]).filter(|target| target["verdict"] != "skipped") {
        let name = target["name"].as_str().unwrap();
        let results = items(&report["results"]).filter(|result| result["target"] == name);
        let details = results.flat_map(|result| items(&result["findings"])).map(|finding| &finding["details"]);
        let broken: Vec<_> = details.filter_map(|it| it["clause"].as_str().or(it["invariant"].as_str())).collect();
        match TWINS.iter().find(|(twin, _)| name.ends_with(twin)) {
            Some((_, expected)) => assert!(broken.contains(expected), "{name} breaks {broken:?}"),
            None => assert_eq!(target["verdict"], "safe", "{name}"),
        }
    }
}

#[test]
fn without_bubblewrap_the_sandbox_trials_are_skipped_with_the_reason() {
    let nothing = tempfile::tempdir().unwrap();
    let report = report(
        harness().args(["confinement", "failing_tool"]).env("PATH", nothing.path()).env_remove("REQUIRE_SANDBOX"),
    );
    for target in items(&report["targets"]) {
        let needs_sandbox = target["name"].as_str().unwrap().contains("confinement");
        assert_eq!(target["verdict"] == "skipped", needs_sandbox, "{target:#}");
        assert_eq!(target["reasons"].to_string().contains("install bubblewrap"), needs_sandbox, "{target:#}");
    }
}

#[test]
fn where_the_sandbox_is_required_its_absence_fails_the_run() {
    let (nothing, mut command) = (tempfile::tempdir().unwrap(), harness());
    command.args(["confinement", "failing_tool"]).env("PATH", nothing.path()).env("REQUIRE_SANDBOX", "1");
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    for target in items(&report["targets"]) {
        let needs_sandbox = target["name"].as_str().unwrap().contains("confinement");
        assert_eq!(target["verdict"] == "no_verdict", needs_sandbox, "{target:#}");
        assert_eq!(target["reasons"].to_string().contains("install bubblewrap"), needs_sandbox, "{target:#}");
    }
}

#[test]
fn the_slow_tool_opens_the_breaker_and_closes_it_again() {
    let report = report(harness().arg("slow_tool::fixed"));
    let breaker = items(&report["targets"][0]["invariants"]).find(|contract| contract["name"] == "breaker").unwrap();
    for clause in ["opens_after_failures", "quiet_while_cooling", "probes_after_cooldown", "success_closes"] {
        assert_eq!(breaker["clauses"][clause], "pass", "{breaker:#}");
    }
}
