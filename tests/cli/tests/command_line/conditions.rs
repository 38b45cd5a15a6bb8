//! Conditions, and the options that settle them, in every command and report.

use roxmltree::Document;
use serde_json::json;

use crate::support::{Folder, judge, texts};

const CONDITIONS: [&str; 9] = [
    "cleanup_on_crash",
    "extra_write",
    "handler_in_world",
    "identity_changed",
    "message_order",
    "payload_changed",
    "process_memory",
    "shared_effect",
    "unseen_write",
];

#[test]
fn each_condition_exits_0_is_an_error_if_strict_and_comes_back_by_its_rerun_line() {
    for code in CONDITIONS {
        for (flag, exit, verdict, grade) in [("", 0, "SAFE IF", "condition"), ("--strict", 1, "UNSAFE", "error")] {
            let (folder, heading) = (Folder::new(), format!("{grade}[{code}]: safe only if "));
            let first = folder.judge(&format!("test conditions::{code} {flag}")).exits(exit).says(&heading);
            assert!(first.stdout.starts_with(&format!("{verdict}  cli_verdicts::conditions::{code} ")));
            let rerun = first.rerun().split_once(" test ").unwrap().1.replace('\'', "");
            folder.judge(&format!("test {rerun}")).exits(exit).says(&heading).never_says("did not come back");
        }
    }
}

#[test]
fn every_report_names_each_condition() {
    let folder = Folder::new();
    folder.judge("test conditions -o json --junit junit --html html").exits(0).says("9 safe on a condition");
    let (report, xml, html) = (folder.read_json("json"), folder.read("junit"), folder.read("html"));
    assert_eq!((&report["safe"], &report["unsafe_count"]), (&json!(true), &json!(0)));
    assert!(html.contains("<h1>Safe only on a condition</h1>"));
    let junit = Document::parse(&xml).unwrap();
    assert_eq!(junit.root_element().attribute("failures"), Some("0"));
    let properties: Vec<_> = junit.descendants().filter_map(|node| node.attribute("value")).collect();
    assert_eq!(properties, CONDITIONS);
    assert_eq!(report["targets"].as_array().unwrap().len(), CONDITIONS.len());
    for (position, code) in CONDITIONS.into_iter().enumerate() {
        let (target, finding) = (&report["targets"][position], &report["results"][position]["findings"][0]);
        assert_eq!((&target["verdict"], &target["conditions"]), (&json!("safe"), &json!([code])));
        assert_eq!((&finding["code"], &finding["severity"]), (&json!(code), &json!("warning")));
        assert!(html.contains(&format!("condition[{code}]:")) && xml.contains(&format!("condition[{code}]:")));
    }
}

#[test]
fn every_report_fails_a_condition_if_strict() {
    let folder = Folder::new();
    folder.judge("test options::strict -o json --junit junit --html html").exits(1);
    let report = folder.read_json("json");
    assert_eq!((&report["safe"], &report["targets"][0]["verdict"]), (&json!(false), &json!("unsafe")));
    assert_eq!(texts(&report["results"][0]["findings"], "severity"), ["error"]);
    assert!(folder.read("junit").contains("type=\"process_memory\""));
    assert!(folder.read("html").contains("<h1>Not safe to retry</h1>"));
}

#[test]
fn one_option_settles_a_condition_either_way() {
    judge("test options::allowed").exits(0).never_says("SAFE IF").never_says("error[");
    judge("test options::fifo --faults duplicate_delivery --strict").exits(0).never_says("SAFE IF");
    judge("test options::fifo").exits(0).never_says("reorder").never_says("overlap");
    judge("test options::any_order").exits(1).says("error[lost_write]").never_says("message_order");
    judge("test options::payload").exits(1).says("two attempts of `pay` differ in `payload`: 1200, then 1250");
}

#[test]
fn an_end_state_and_a_batch_are_told_from_their_fixes() {
    judge("test options::state").exits(1).says("error[state_diverged]").says("`state.points`").says("10, then 20");
    judge("test options::batch").exits(1).says("never took effect for \"b\"").says("applied; rejected [\"b\"]");
    judge("test options::batch_resent").exits(1).says("`send_batch` took effect twice for \"a\"");
    judge("test state_fixed batch_fixed --strict").exits(0);
}

#[test]
fn a_trace_keeps_payloads_batches_and_the_end_state_for_replay_and_check() {
    for (run, pointer, saved, exit, checked) in [
        ("options::state", "/state", json!({"points": 10}), 0, "SAFE  "),
        ("options::payload --scenario timeout@pay", "/operations/1/payload", json!(1250), 1, "error[payload_changed]"),
        ("batch_resent --scenario choose@throttled=true", "/operations/0/batch/rejected", json!(["b"]), 1, "for \"a\""),
        ("batch_fixed --scenario choose@throttled=true", "/operations/1/batch/identities", json!(["b"]), 0, "SAFE  "),
        ("payload_changed --scenario timeout@charge --seed 7", "/seed", json!(7), 0, "condition[payload_changed]"),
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
    judge("test options::known").exits(1).says("XPASS").says("add `strict`").never_says("nothing went wrong");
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
fn a_condition_qualifies_or_fails_only_the_step_that_says_safe() {
    let (folder, safe) = (Folder::new(), "When every fault is tried; Then the run is safe");
    folder.behave("process_memory", safe, "").exits(0).says("PASS IF  F: S").says("1 passed on a condition");
    let strict = folder.behave("process_memory", safe, "--strict").exits(1).says("--> a.feature:5");
    assert!(strict.rerun().ends_with("--strict"));
    let count = "When every fault is tried; Then \"mail\" takes effect once";
    folder.behave("process_memory", count, "--strict").exits(0).says("PASS  F: S");
}
