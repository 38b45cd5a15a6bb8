//! Faults that need several messages, a status, a stop or a clock, and the steps `race` and `:during`.

use crate::support::{Folder, judge};

/// The target, the scenario that breaks it, its Gherkin step, the story's words for it, and the finding.
const CASES: [[&str; 5]; 8] = [
    ["reorder", "reorder@message1#1", "message 1 comes after the later ones", "<- overtaken", "lost_write"],
    [
        "overlap",
        "overlap@message1#1,switch@Store::put#1",
        "the message overlaps the later ones",
        "<- overlap",
        "lost_write",
    ],
    [
        "outage",
        "outage@ship#1",
        "\"ship\" has an outage",
        "(10 times) failed: connection refused   <- outage",
        "lost_write",
    ],
    [
        "bad_status",
        "bad_status@submit#1=503",
        "\"submit\" answers with status 503",
        "503   <- bad status",
        "lost_write",
    ],
    ["shutdown", "shutdown@ship#1", "the worker is shut down at \"ship\"", "<- shutdown", "lost_write"],
    ["clock_skew", "clock_skew@message1#1", "the message meets a skewed clock", "<- clock skew", "lost_write"],
    ["race", "race@Store::put#1", "\"put\" is overtaken", "overtaken by another task or thread", "duplicate_write"],
    [
        "during",
        "crash@save#1:during",
        "the worker crashes during \"save\"",
        "crash between two file op",
        "state_diverged",
    ],
];

#[test]
fn the_search_finds_each_and_every_report_tells_it() {
    for [target, scenario, _, words, code] in CASES {
        let folder = Folder::new();
        let found = folder.judge(&format!("test faults::{target} -o json --junit junit --html html")).exits(1);
        found.says(&format!("error[{code}]")).says(words).says(&format!("--scenario '{scenario}'"));
        assert_eq!(folder.read_json("json")["results"][0]["scenario"], scenario);
        let fault = words.rsplit("<- ").next().unwrap();
        assert!(
            folder.read("junit").contains(fault) && folder.read("html").contains(&format!("class=\"fault\">{fault}"))
        );
    }
}

#[test]
fn each_is_pinned_recorded_replayed_and_checked() {
    for [target, scenario, _, words, code] in CASES {
        let folder = Folder::new();
        folder.judge(&format!("test faults::{target} --scenario {scenario}")).exits(1).says(words).says("2 scenarios");
        folder.judge(&format!("record faults::{target} --scenario {scenario}")).exits(0);
        assert_eq!(folder.read_json("trace.json")["scenario"], scenario);
        folder.judge("replay trace.json").exits(0).says("REPLAY MATCH");
        folder.judge("check trace.json").exits(i32::from(code == "duplicate_write"));
    }
}

#[test]
fn each_has_a_gherkin_step_that_fails_where_it_cannot_fire() {
    for [target, _, step, words, code] in CASES {
        let folder = Folder::new();
        let steps = format!("And {step}; Then the run is safe");
        folder.behave(&format!("faults::{target}"), &steps, "").exits(1).says(&format!("error[{code}]")).says(words);
        if target != "clock_skew" {
            folder.behave("state_fixed", &steps, "").exits(1).says(&format!("`And {step}` never fired"));
        }
    }
}

#[test]
fn steps_may_name_messages_in_the_order_that_a_step_has_given_them() {
    let (folder, steps) =
        (Folder::new(), "When message 2 is delivered; And message 1 is delivered; Then the run is safe");
    folder.behave("faults::reorder", steps, "").refuses("`message 1 comes after the later ones`");
    let steps = format!("And message 1 comes after the later ones; {steps}");
    folder.behave("faults::reorder", &steps, "").exits(1).says("error[lost_write]");
}

#[test]
fn a_status_that_is_never_injected_is_refused() {
    let steps = "And \"submit\" answers with status 404; Then the run is safe";
    Folder::new().behave("bad_status", steps, "").refuses("`404` is no status of `bad_status`");
}

#[test]
fn the_table_of_sites_has_a_column_for_each_that_fired_at_a_site() {
    let folder = Folder::new();
    folder.judge("test outage bad_status shutdown --html html").exits(1);
    assert!(folder.read("html").contains("<th>outage</th><th>bad status</th><th>shutdown</th>"));
}

#[test]
fn a_skewed_clock_is_searched_only_if_it_is_named() {
    judge("test state_fixed").exits(0).never_says("clock_skew");
    judge("test state_fixed --faults clock_skew").exits(0).says("faults: clock_skew");
}
