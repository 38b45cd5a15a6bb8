//! Each buggy target's counterexample shows in the provider's books, and its fixed twin survives the same scenario.

use std::process::Command;

use serde_json::Value;

fn test(arguments: &[&str]) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_example-agent")).args(["test", "--json"]).args(arguments).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Searches `buggy`, checks the verdict, and returns the counterexample.
fn counterexample(buggy: &str, code: &str, refunds: usize, fixed: &str) -> Value {
    let report = test(&[buggy]);
    let [result] = report["results"].as_array().unwrap().as_slice() else { panic!("not one story: {report:#}") };
    let [ledger, books] = result["findings"].as_array().unwrap().as_slice() else { panic!("{result:#}") };
    assert_eq!(ledger["code"], code);
    assert_eq!(ledger["details"]["site"], "Tools::refund");
    assert_eq!(books["details"]["error"], format!("the provider made {refunds} refunds for order-7"));

    let twin = &test(&[fixed, "--scenario", result["scenario"].as_str().unwrap()])["targets"][0];
    assert_eq!(twin["verdict"], "safe");
    assert_eq!(twin["invariants"][0]["result"], "pass");
    result.clone()
}

/// The value at `pointer` in each call of the site `name`.
fn column<'a>(story: &'a Value, name: &str, pointer: &str) -> Vec<&'a Value> {
    let operations = story["trace"]["operations"].as_array().unwrap();
    operations.iter().filter(|call| call["name"] == name).map(|call| call.pointer(pointer).unwrap()).collect()
}

#[test]
fn a_retry_under_a_new_call_id_refunds_twice() {
    let story = counterexample("key_from_call_id", "duplicate_write", 2, "key_from_ticket");
    let keys = column(&story, "Tools::refund", "/key");
    assert!(keys.len() == 2 && keys[0] != keys[1], "{keys:?}");
}

#[test]
fn a_retry_in_other_words_refunds_twice() {
    let story = counterexample("key_from_arguments", "duplicate_write", 2, "key_from_ticket");
    let reasons = column(&story, "Tools::refund", "/args/refund/reason");
    assert_eq!(reasons, ["It arrived broken", "Rephrased: It arrived broken"]);
}

#[test]
fn a_false_claim_of_success_loses_the_refund() {
    let story = counterexample("trusts_the_answer", "lost_write", 0, "key_from_ticket");
    assert_eq!(story["scenario"], "before_operation_failure@Tools::refund#1");
}

#[test]
fn a_resumed_run_skips_what_was_saved_and_repeats_the_refund() {
    let story = counterexample("resumes_without_key", "duplicate_write", 2, "resumes_with_key");
    assert_eq!(column(&story, "Tools::track", "/delivery"), [0]);
    assert_eq!(column(&story, "Tools::refund", "/delivery"), [0, 1]);
}

#[test]
fn a_run_that_is_resumed_after_its_tool_has_failed_never_refunds() {
    let story = counterexample("resumes_a_failed_run", "lost_write", 0, "resumes_with_key");
    assert_eq!(column(&story, "Tools::refund", "/delivery"), [0]);
}
