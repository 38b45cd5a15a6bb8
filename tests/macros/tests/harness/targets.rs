//! `#[agent_target]`.

use serde_json::{Value, json};

use crate::driver::{self, record};

fn sent(target: &str) -> Value {
    record(target, "baseline").each("World::send", "identity")
}

/// The name and result of each invariant, in order of name.
fn invariants(target: &str) -> Vec<String> {
    let report = driver::json(&["test", target]);
    let line = |it: &Value| format!("{}: {}", it["name"].as_str().unwrap(), it["result"].as_str().unwrap());
    let mut lines: Vec<_> = report["targets"][0]["invariants"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn refusal(target: &str) -> String {
    let output = driver::harness(&["test", target]);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_hook_that_fails_is_reported_in_the_best_words_it_has() {
    assert!(refusal("hooks::setup_fails").contains("OnlyDebug"));
    assert!(refusal("hooks::fails_wordlessly").contains("<shapes::hooks::Nothing>"));
    assert_eq!(record("never_returns", "baseline").ending()["message"], "at once");
    assert!(refusal("hooks::endless").contains("end the iterator with `take`"));
}

#[test]
fn an_invariant_fails_by_a_panic_an_error_or_false() {
    let failed = ["errs", "of_world", "panics", "self::of_world_async", "sends_exactly(1)", "|_| false"];
    assert_eq!(invariants("invariants_fail"), failed.map(|name| format!("{name}: fail")));
    assert!(driver::json(&["test", "invariants_fail"]).to_string().contains("by an error: the cause"));
    assert_eq!(invariants("contract_fails"), ["budget: fail"]);
}

#[test]
fn every_kind_of_invariant_can_hold() {
    let results = invariants("invariants_hold");
    assert_eq!(results.iter().filter(|line| line.ends_with(": pass")).count(), 6, "{results:?}");
}

#[test]
fn hooks_are_functions_or_closures_sync_or_async() {
    assert_eq!(sent("hooks::functions"), json!(["w0a", "w0b", "settled"]));
    assert_eq!(sent("hooks::closures"), json!(["51", "52", "settled"]));
    assert_eq!(record("hooks::worldless", "baseline").each("worldless", "result"), json!([7, "settled"]));
    assert!(driver::harness(&["test", "hooks::functions", "hooks::closures", "hooks::worldless"]).status.success());
}

#[test]
fn settings_reach_the_harness() {
    let target = &driver::json(&["test", "every_setting"])["targets"][0];
    assert_eq!(target["xfail"], "it only shows the options");
    assert_eq!(target["max_faults"], 1);
}
