//! Conditions, and the options that settle them, in every command and report.

use roxmltree::Document;
use serde_json::json;

use crate::support::{Folder, judge, texts};

const CONDITIONS: [&str; 11] = [
    "cleanup_on_crash",
    "extra_write",
    "handler_in_world",
    "identity_changed",
    "message_order",
    "not_searched",
    "payload_changed",
    "process_memory",
    "shared_effect",
    "undo_repeated",
    "unseen_write",
];

#[test]
fn each_condition_exits_1_and_comes_back_by_its_rerun_line() {
    for code in CONDITIONS {
        let (folder, heading) = (Folder::new(), format!("condition[{code}]: safe only if "));
        let first = folder.judge(&format!("test conditions::{code}")).exits(1).says(&heading);
        assert!(first.stdout.starts_with(&format!("SAFE IF  cli_verdicts::conditions::{code} ")));
        let rerun = first.rerun().split_once(" test ").unwrap().1.replace('\'', "");
        folder.judge(&format!("test {rerun}")).exits(1).says(&heading).never_says("did not come back");
    }
}

#[test]
fn every_report_fails_each_condition() {
    let folder = Folder::new();
    folder.judge("test conditions -o json --junit junit --html html").exits(1).says("11 with a condition to settle");
    let (report, xml, html) = (folder.read_json("json"), folder.read("junit"), folder.read("html"));
    assert_eq!(report["safe"], false);
    assert_eq!(Document::parse(&xml).unwrap().root_element().attribute("failures"), Some("11"));
    assert_eq!(report["targets"].as_array().unwrap().len(), CONDITIONS.len());
    for (target, code) in report["targets"].as_array().unwrap().iter().zip(CONDITIONS) {
        assert_eq!((&target["verdict"], &target["conditions"]), (&json!("unsafe"), &json!([code])));
        assert!(html.contains(&format!("condition[{code}]:")) && xml.contains(&format!("type=\"{code}\"")));
    }
    for result in report["results"].as_array().unwrap() {
        assert_eq!(texts(&result["findings"], "severity"), ["error"]);
    }
}

#[test]
fn a_target_that_is_not_strict_passes_on_a_condition_and_every_report_says_so() {
    let folder = Folder::new();
    folder.judge("test options::lenient -o json --junit junit --html html").exits(0).says("1 safe on a condition");
    let (report, xml) = (folder.read_json("json"), folder.read("junit"));
    assert_eq!((&report["safe"], &report["targets"][0]["verdict"]), (&json!(true), &json!("safe")));
    assert_eq!(report["targets"][0]["conditions"], json!(["process_memory"]));
    assert_eq!(texts(&report["results"][0]["findings"], "severity"), ["warning"]);
    let junit = Document::parse(&xml).unwrap();
    assert_eq!(junit.root_element().attribute("failures"), Some("0"));
    assert_eq!(junit.descendants().filter_map(|node| node.attribute("value")).collect::<Vec<_>>(), ["process_memory"]);
    assert!(folder.read("html").contains("<h1>Safe only on a condition</h1>"));
    assert!(folder.judge("test options::lenient --strict").exits(1).rerun().ends_with("--strict"));
}

#[test]
fn an_allow_that_matches_nothing_is_named_and_hides_nothing() {
    let ran = judge("test options::misnamed")
        .exits(1)
        .says("`allow = [process_memory(cli_verdicts::conditions::HAS_MAILED)]`");
    ran.says("`allow = [process_memory(MAILED)]` matches nothing").says("`allow = [lost_write]` matches nothing");
    judge("test options::allowed").never_says("matches nothing");
}

#[test]
fn an_allow_for_one_request_accepts_that_request_alone() {
    let ran = judge("test options::token_allowed").exits(1).never_says("matches nothing");
    ran.says(r#"`allow = [unseen_write("POST /v1/accounts/{id}/transfers")]`"#);
    judge("test options::exact_path_allowed").exits(0).never_says("matches nothing");
}

#[test]
fn the_story_of_a_variant_is_recorded_and_replayed() {
    for (code, word) in [("cleanup_on_crash", ",no_drop"), ("process_memory", ",own_static=")] {
        let folder = Folder::new();
        let report = folder.judge(&format!("test conditions::{code} --json")).json();
        let trace = &report["results"][0]["trace"];
        let scenario = trace["scenario"].as_str().unwrap();
        assert!(scenario.contains(word), "{scenario}");
        folder.write("saved.json", trace.to_string());
        folder.judge("replay saved.json").exits(0).says("REPLAY MATCH");
        folder.judge(&format!("record conditions::{code} --scenario {scenario}"));
        let count = |trace: &serde_json::Value| trace["operations"].as_array().unwrap().len();
        assert_eq!(count(&folder.read_json("trace.json")), count(trace));
    }
}

#[test]
fn one_option_settles_a_condition_either_way() {
    judge("test options::allowed").exits(0).never_says("SAFE IF").never_says("error[");
    judge("test options::fifo --faults duplicate_delivery").exits(0).never_says("SAFE IF");
    judge("test options::fifo").exits(0).never_says("reorder").never_says("overlap");
    judge("test options::any_order").exits(1).says("error[lost_write]").never_says("message_order");
    judge("test options::order_at_a_site").exits(1).says("condition[message_order]");
    judge("test options::payload").exits(1).says("two attempts of `pay` differ in `payload`: 1200, then 1250");
}

#[test]
fn an_end_state_and_a_batch_are_told_from_their_fixes() {
    judge("test options::state").exits(1).says("error[state_diverged]").says("`state.points`").says("10, then 20");
    judge("test options::batch").exits(1).says("never took effect for \"b\"").says("applied; rejected [\"b\"]");
    judge("test options::batch_resent").exits(1).says("`send_batch` took effect twice for \"a\"");
    judge("test state_fixed batch_fixed").exits(0);
}

#[test]
fn a_trace_keeps_payloads_batches_and_the_end_state_for_replay_and_check() {
    for (run, pointer, saved, exit, checked) in [
        ("options::state", "/state", json!({"points": 10}), 0, "SAFE  "),
        ("options::payload --scenario timeout@pay", "/operations/1/payload", json!(1250), 1, "error[payload_changed]"),
        ("batch_resent --scenario choose@throttled=true", "/operations/0/batch/rejected", json!(["b"]), 1, "for \"a\""),
        ("batch_fixed --scenario choose@throttled=true", "/operations/1/batch/identities", json!(["b"]), 0, "SAFE  "),
        ("payload_changed --scenario timeout@charge --seed 7", "/seed", json!(7), 1, "condition[payload_changed]"),
    ] {
        let folder = Folder::new();
        folder.judge(&format!("record {run}")).exits(0);
        assert_eq!(folder.read_json("trace.json").pointer(pointer), Some(&saved), "{run}");
        folder.judge("replay trace.json").exits(0).says("REPLAY MATCH");
        folder.judge("check trace.json").exits(exit).says(checked);
    }
}

#[test]
fn replay_notices_another_payload_or_end_state() {
    for (target, pointer, place) in [
        ("options::payload", "/operations/0/payload", "with the payload 7"),
        ("options::state", "/state/points", "the end state"),
    ] {
        let folder = Folder::new();
        folder.judge(&format!("record {target}")).exits(0);
        let mut trace = folder.read_json("trace.json");
        *trace.pointer_mut(pointer).unwrap() = json!(7);
        folder.write("trace.json", trace.to_string());
        folder.judge("replay trace.json").exits(1).says("REPLAY MISMATCH").says(place);
    }
}

#[test]
fn an_xfail_that_meets_only_a_condition_is_told_to_be_strict() {
    judge("test options::known")
        .exits(1)
        .says("XPASS")
        .says("remove `strict = false`")
        .never_says("nothing went wrong");
    judge("test options::known --strict").exits(0);
}

#[test]
fn a_gherkin_scenario_can_expect_each_condition() {
    for code in CONDITIONS {
        let steps = format!("When every fault is tried; Then the run reports \"{code}\"");
        Folder::new().behave(code, &steps, "").exits(0).says("PASS  F: S").says(&format!("allowed[{code}]"));
    }
}

#[test]
fn a_condition_qualifies_or_fails_only_a_step_that_it_bears_on() {
    let (folder, safe) = (Folder::new(), "When every fault is tried; Then the run is safe");
    folder.behave("options::lenient", safe, "").exits(0).says("PASS IF  F: S").says("1 passed on a condition");
    let strict = folder.behave("options::lenient", safe, "--strict").exits(1).says("--> a.feature:5");
    assert!(strict.rerun().ends_with("--strict"));
    folder.behave("process_memory", safe, "").exits(1).says("--> a.feature:5");
    let count = "When every fault is tried; Then \"mail\" takes effect once";
    folder.behave("process_memory", count, "").exits(1).says("so `Then \"mail\" takes effect once` does not hold");
    let other = "When every fault is tried; Then \"ship\" takes effect 0 times";
    folder.behave("process_memory", other, "").exits(0).says("PASS  F: S");
}
