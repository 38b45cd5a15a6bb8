//! Every clause fails for a buggy twin, at the right calls, and passes for the correct program.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

fn report(module: &str) -> Value {
    let harness = env!("CARGO_BIN_EXE_example-contracts");
    let output = Command::new(harness).args(["test", module, "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.success(), "{:#}", report["targets"]);
    report
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// `twins` has each twin's name, the clause that it must break, and a site that the finding must point at.
fn check(module: &str, contract: &str, twins: &[(&str, &str, &str)]) {
    let report = report(module);
    let path = |name: &str| format!("example_contracts::{module}::{name}");
    assert_eq!(items(&report["targets"]).count(), twins.len() + 1, "a twin is missing from this test");

    let fixed = items(&report["targets"]).find(|target| target["name"] == path("fixed")).unwrap();
    let clauses = fixed["invariants"][0]["clauses"].as_object().unwrap();
    assert!(clauses.values().all(|result| result == "pass"), "{clauses:#?}");
    let broken: BTreeSet<_> = twins.iter().map(|(_, clause, _)| *clause).collect();
    assert_eq!(clauses.keys().map(String::as_str).collect::<BTreeSet<_>>(), broken, "each clause needs a twin");

    for (twin, clause, site) in twins {
        let results = items(&report["results"]).filter(|result| result["target"] == path(twin));
        let (result, finding) = results
            .flat_map(|result| items(&result["findings"]).map(move |finding| (result, finding)))
            .find(|(_, finding)| finding["details"]["clause"] == *clause)
            .unwrap_or_else(|| panic!("`{twin}` does not break `{clause}`"));
        assert_eq!(finding["code"], "invariant_violated");
        assert_eq!(finding["details"]["invariant"], contract);
        assert!(finding["message"].as_str().unwrap().contains(clause), "{finding:#}");
        // Steps number the reads, writes and other records together, from 1.
        let mut calls: Vec<_> = ["operations", "records"].iter().flat_map(|key| items(&result["trace"][key])).collect();
        calls.sort_by_key(|call| call["began"]["tick"].as_u64());
        let name = |step: &Value| &calls[step.as_u64().unwrap() as usize - 1]["name"];
        let shown: Vec<_> = items(&finding["details"]["steps"]).map(name).collect();
        assert!(shown.iter().any(|name| name == site), "`{twin}` points at {shown:?}, and not at `{site}`");
    }
}

#[test]
fn retry() {
    let twins = [
        ("retries_terminal", "terminal_not_retried", "crawl"),
        ("gives_up_early", "retryable_retried", "crawl"),
        ("one_too_few", "retryable_retried", "crawl"),
        ("short_first_wait", "backoff", "crawl"),
        ("long_last_wait", "backoff", "crawl"),
        ("retries_late_terminal", "terminal_not_retried", "crawl"),
        ("reopens_dead", "finished_stays_finished", "Store::update"),
        ("one_too_many", "max_attempts", "crawl"),
        ("flat_backoff", "backoff", "crawl"),
        ("slow_backoff", "backoff", "crawl"),
        ("drops_exhausted", "dead_lettered_once", "crawl"),
        ("buries_every_failure", "dead_lettered_once", "bury"),
        ("discards_partial", "degraded_keeps_partial", "fetch_page"),
        ("reopens_finished", "finished_stays_finished", "Store::update"),
    ];
    check("jobs", "retry", &twins);
}

#[test]
fn breaker() {
    let twins = [
        ("opens_late", "opens_after_failures", "search"),
        ("opens_early", "opens_after_failures", "turned_away"),
        ("never_forgets", "opens_after_failures", "turned_away"),
        ("long_cooldown", "probes_after_cooldown", "turned_away"),
        ("forgives_probe", "quiet_while_cooling", "search"),
        ("short_cooldown", "quiet_while_cooling", "search"),
        ("stays_open", "probes_after_cooldown", "turned_away"),
        ("stampede", "only_probes", "search"),
        ("never_closes", "success_closes", "turned_away"),
    ];
    check("breaker", "breaker", &twins);
}

#[test]
fn delegation() {
    let twins = [
        ("starts_early", "parents_first", "sub_agent"),
        ("drops_outputs", "gets_parent_outputs", "sub_agent"),
        ("ignores_failure", "failed_parent_skips", "sub_agent"),
        ("one_more_running", "max_concurrency", "sub_agent"),
        ("one_more_waiting", "max_queue_depth", "waiting"),
        ("finish_order", "output_order", "report"),
    ];
    check("graph", "delegation", &twins);
}

#[test]
fn stream() {
    let twins = [
        ("starts_late", "start_first", "chat"),
        ("leaves_tool_open", "tools_paired", "chat"),
        ("repeats_deltas", "deltas_join", "chat"),
        ("ends_twice", "one_terminal_last", "chat"),
        ("never_ends", "one_terminal_last", "chat"),
        ("falls_silent", "failure_is_error_event", "next_chunk"),
        ("hides_failure", "failure_is_error_event", "next_chunk"),
        ("panics", "failure_is_error_event", "next_chunk"),
    ];
    check("chat", "stream", &twins);
}

#[test]
fn budget() {
    let twins = [
        ("no_deadline", "duration", "complete"),
        ("late_deadline", "duration", "complete"),
        ("one_more_call", "calls", "complete"),
        ("checks_afterwards", "tokens", "complete"),
        ("cheap_prices", "cost", "complete"),
        ("free_failures", "calls", "complete"),
        ("unpriced_model", "usage_known", "complete"),
    ];
    check("research", "budget", &twins);
}

#[test]
fn governed() {
    let twins = [
        ("pays_first", "write_follows_gate", "pay"),
        ("pays_more", "write_follows_gate", "pay"),
        ("overrules_approver", "write_follows_gate", "ask_approver"),
        ("fails_open", "policy_error_blocks", "evaluate_policy"),
        ("waits_forever", "approval_timeout_blocks", "ask_approver"),
        ("waits_longer", "approval_timeout_blocks", "ask_approver"),
        ("ignores_suspension", "suspension_blocks", "ask_approver"),
        ("any_approval", "identity_mismatch_blocks", "ask_approver"),
        ("ignores_transform", "transform_used", "pay"),
        ("echoes_original", "original_not_published", "reply"),
        ("hides_tool_error", "tool_error_reaches_gate", "pay"),
        ("free_denials", "attempts_charged", "authorize"),
        ("refunds_failures", "counters_never_fall", "attempts"),
        ("leaks_reason", "denial_reveals_nothing", "denial"),
        ("leaks_user", "denial_reveals_nothing", "denial"),
        ("audits_permits_only", "audit_keeps_verdict", "authorize"),
        ("audit_drops_reason", "audit_keeps_reason", "audit"),
        ("audit_drops_identity", "audit_keeps_identity", "audit"),
        ("audit_drops_transform", "audit_keeps_transform", "audit"),
        ("audit_drops_evidence", "audit_keeps_evidence", "audit"),
        ("audit_drops_approval", "audit_keeps_approval", "audit"),
    ];
    check("host", "governed", &twins);
}

#[test]
fn tools() {
    let twins = [
        ("checks_afterwards", "invalid_has_no_effect", "spawn"),
        ("invalid_is_retryable", "invalid_is_terminal", "call_tool"),
        ("no_hooks_after_failure", "hooks_in_order", "call_tool"),
        ("hooks_not_nested", "hooks_in_order", "call_tool"),
        ("allows_by_prefix", "only_allowlisted", "spawn"),
    ];
    check("tools", "tools", &twins);
}

#[test]
fn failover() {
    let twins = [
        ("on_any_error", "only_after_retryable", "ask_provider"),
        ("asks_all", "only_after_retryable", "ask_provider"),
        ("gives_up_early", "retryable_fails_over", "ask_provider"),
        ("sorts_by_name", "stated_order", "ask_provider"),
    ];
    check("failover", "failover", &twins);
}

#[test]
fn other_correct_designs_raise_no_alarm() {
    let report = report("variants");
    assert!(items(&report["targets"]).all(|target| target["verdict"] == "safe"), "{:#}", report["targets"]);
}

#[test]
fn a_clause_passes_only_at_its_edge() {
    let report = report("variants::far_from_its_limits");
    let clauses = |position: usize| report["targets"][0]["invariants"][position]["clauses"].clone();
    assert_eq!(clauses(0), serde_json::json!({ "calls": "not_exercised" }));
    let retry = serde_json::json!({ "max_attempts": "pass", "retryable_retried": "pass", "terminal_not_retried": "not_exercised" });
    assert_eq!(clauses(1), retry);
}

/// Targets whose contracts would hold if an empty selection were taken for a pass.
mod vacuous {
    use retrial::contracts::{retry, stream};
    use retrial::{agent_target, read};

    #[read]
    fn lookup() -> u32 {
        7
    }

    #[agent_target(invariants = [retry("lookup").max_attempts(3)])]
    fn cannot_fail() {
        lookup();
    }

    #[agent_target(invariants = [retry("lokup")], xfail = "a misspelt name must not count as the expected failure")]
    fn misspelt_site() {
        lookup();
    }

    #[agent_target(invariants = [stream("lookup")])]
    fn site_for_channel() {
        lookup();
    }

    #[test]
    #[should_panic = "exercised"]
    fn a_contract_that_nothing_exercises_gives_no_verdict() {
        retrial_cli::assert_safe("cannot_fail");
    }

    #[test]
    #[should_panic = "there is no site named `lokup`; the nearest: `lookup`"]
    fn a_misspelt_site_gives_no_verdict() {
        retrial_cli::assert_safe("misspelt_site");
    }

    #[test]
    #[should_panic = "there is no event channel named `lookup`, but there is such a read"]
    fn a_missing_channel_gives_no_verdict() {
        retrial_cli::assert_safe("site_for_channel");
    }
}
