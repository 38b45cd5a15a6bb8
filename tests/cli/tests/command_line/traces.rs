//! `record`, `replay` and `check`.

use std::fs::File;

use serde_json::json;

use crate::support::{Folder, Ran, run, texts};

const TWICE: &str = "record codes::duplicate_write --scenario lost_acknowledgement@refund#1";

#[test]
fn record_saves_what_happened_and_what_the_caller_saw() {
    let folder = Folder::new();
    folder.run(TWICE).exits(0).says("Recorded 2 calls");
    let trace = folder.read_json("trace.json");
    assert_eq!(texts(&trace["operations"], "status"), ["success", "success"]);
    assert_eq!(texts(&trace["operations"], "observation"), ["lost", "received"]);
    assert_eq!(trace["operations"][0]["args"], json!({ "id": "pay-1", "key": null }));
}

#[test]
fn a_failing_target_is_still_saved() {
    for (arguments, cause, calls) in [
        ("always_fails", "the ledger is closed", 15),
        ("setup_fails", "the database is down", 0),
        ("skips_itself", "there is no printer", 0),
        ("safe::run --scenario timeout@refund#2", "never fired", 1),
        ("slow --timeout 100ms", "failed", 0),
    ] {
        let folder = Folder::new();
        folder.run(&format!("record {arguments} --out saved.json")).refuses(cause);
        assert_eq!(texts(&folder.read_json("saved.json")["operations"], "name").len(), calls, "{arguments}");
    }
}

#[test]
fn a_run_matches_its_own_trace() {
    for record in
        [TWICE, "record agent", "record always_fails", "record racy --scenario concurrent_delivery,switch@refund"]
    {
        let folder = Folder::new();
        folder.run(record);
        folder.run("replay trace.json").exits(0).says("REPLAY MATCH");
    }
}

#[test]
fn a_value_that_no_two_runs_share_is_no_mismatch() {
    let folder = Folder::new();
    folder.run("record volatile").exits(0);
    // A scenario's wall clock starts at the current second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    folder.run("replay trace.json").exits(0).says("not compared: 1 value");
}

#[test]
fn a_timestamp_hides_no_change_in_the_argument_beside_it() {
    let folder = Folder::new();
    folder.run("record volatile").exits(0);
    folder.write("edited.json", folder.read("trace.json").replace("account-1", "account-2"));
    folder.run("replay edited.json").exits(1).says("account-2");
}

#[test]
fn the_order_of_a_traces_keys_makes_no_difference() {
    let folder = Folder::new();
    folder.run("record safe::run").exits(0);
    let (clean, reversed) = (r#"{"id":"pay-1","key":"refund-pay-1"}"#, r#"{"key":"refund-pay-1","id":"pay-1"}"#);
    let trace = folder.read_json("trace.json").to_string();
    assert!(trace.contains(clean), "{trace}");
    folder.write("reordered.json", trace.replace(clean, reversed));
    folder.run("replay reordered.json").exits(0).never_says("not compared");
}

#[test]
fn changed_code_is_a_mismatch_at_the_first_difference() {
    let folder = Folder::new();
    let with = |payments, arguments| Ran::of(folder.harness(arguments).env("PAYMENTS", payments));
    with("a,b", "record configured").exits(0);
    for (payments, difference) in [
        ("a,c", "call 2\n  recorded: `refund` with the identity \"b\"\n  replayed: `refund` with the identity \"c\""),
        ("a", "call 2\n  recorded: write `refund` by A\n  replayed: no further call"),
        ("a,b,c", "call 3\n  recorded: no further call"),
    ] {
        with(payments, "replay trace.json").exits(1).says("REPLAY MISMATCH").says(difference);
    }
}

#[test]
fn every_recorded_aspect_is_compared() {
    let folder = Folder::new();
    folder.run("record safe::run").exits(0);
    for (pointer, value) in [
        ("/operations/0/name", json!("repay")),
        ("/operations/0/kind", json!("read")),
        ("/operations/0/args/id", json!("pay-2")),
        ("/operations/0/key", json!("another")),
        ("/operations/0/result", json!(1)),
        ("/operations/0/status", json!("failed")),
        ("/deliveries/0/ended/1/how", json!("crashed")),
        ("/scenario", json!("timeout@refund#1")),
    ] {
        let mut trace = folder.read_json("trace.json");
        *trace.pointer_mut(pointer).unwrap() = value;
        folder.write("edited.json", trace.to_string());
        assert_eq!(folder.run("replay edited.json").code, Some(1), "{pointer}");
    }
}

#[test]
fn a_trace_that_cannot_be_run_is_no_mismatch() {
    for (trace, cause) in [
        (json!({ "target": "cases::shop::safe::runs", "operations": [] }), "did you mean"),
        (json!({ "target": "setup_fails", "operations": [] }), "the database is down"),
        (json!({ "target": "racy", "scenario": "explode", "operations": [] }), "`explode` is no fault"),
    ] {
        let folder = Folder::new();
        folder.write("trace.json", trace.to_string());
        folder.run("replay trace.json").refuses(cause);
    }
}

#[test]
fn check_counts_effects_and_not_calls() {
    let folder = Folder::new();
    folder.run(TWICE);
    folder.run("check trace.json").exits(1).says("error[duplicate_write]").says("applied again");
    folder.run("record safe::run --scenario lost_acknowledgement@refund#1");
    folder.run("check trace.json").exits(0).says("no duplicate among the 2 calls");
}

#[test]
fn check_takes_equal_arguments_for_one_identity() {
    let folder = Folder::new();
    let send = |to| json!({ "name": "send", "kind": "write", "args": { "to": to }, "status": "success" });
    for (second, code) in [("ann", 1), ("bob", 0)] {
        folder.write(
            "trace.json",
            json!({ "target": "elsewhere", "operations": [send("ann"), send(second)] }).to_string(),
        );
        folder.run("check trace.json").exits(code);
    }
}

#[test]
fn check_tells_apart_keyword_arguments_and_wide_integers() {
    let folder = Folder::new();
    let check = |calls: &[&str]| {
        let send = |rest| format!(r#"{{ "name": "send", "kind": "write", "status": "success", {rest} }}"#);
        let calls: Vec<_> = calls.iter().map(send).collect();
        folder.write("trace.json", format!(r#"{{ "target": "elsewhere", "operations": [{}] }}"#, calls.join(",")));
        folder.run("check trace.json")
    };
    let to = r#""args": { "args": [], "kwargs": { "to": "ann" } }"#;
    let cc = r#""args": { "args": [], "kwargs": { "cc": "ann" } }"#;
    let (wide, next) = (r#""identity": 1180591620717411303424"#, r#""identity": 1180591620717411303425"#);
    check(&[to, cc, wide, next]).exits(0);
    check(&[to, cc, cc]).exits(1);
    check(&[wide, wide]).exits(1).never_says("lacks an argument");
    let partly = r#""args": { "text": "hi", "to": { "$opaque": "User" } }"#;
    check(&[partly, partly]).exits(1).says("lacks an argument");
}

#[test]
fn check_has_no_verdict_on_calls_that_it_cannot_tell_apart() {
    let folder = Folder::new();
    let send = json!({ "name": "send", "kind": "write", "args": { "to": { "$opaque": "User" } }, "status": "success" });
    folder.write("trace.json", json!({ "target": "elsewhere", "operations": [send, send] }).to_string());
    folder.run("check trace.json").refuses("nothing that tells those calls apart").never_says("SAFE");
}

#[test]
fn values_past_the_limit_are_marked_and_stay_apart() {
    let folder = Folder::new();
    folder.run("record large").exits(0);
    assert!(folder.read("trace.json").len() < 10_000);
    folder.run("check trace.json").exits(0);
    folder.run("replay trace.json").exits(0).never_says("not compared");
    folder.run("record large --scenario duplicate_delivery").exits(0);
    folder.run("check trace.json").exits(1).says("took effect twice");
    assert!(folder.read_json("trace.json")["operations"][0]["identity"]["$digest"].is_string());
}

#[test]
fn an_unreadable_trace_names_the_cause() {
    let folder = Folder::new();
    folder.run(TWICE);
    let good = folder.read("trace.json");
    let deep = good.replacen("1200", &("[".repeat(100_000) + &"]".repeat(100_000)), 1);
    let report = run("test racy --json").stdout;
    let files: [(&[u8], &str); 12] = [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (&good.as_bytes()[..good.len() / 2], "is truncated"),
        (br#"{"format_version": 2, "steps": 5}"#, "format_version is 2"),
        (deep.as_bytes(), "nested too deeply"),
        (b"\x1f\x8b\x08\0", "is not text"),
        (b"\xff\xfe\0\xd8{\0", "is not text"),
        (b"{\"target\": \"caf\xc3", "is truncated"),
        (b"target: run", "is not valid JSON"),
        (b"[]", "is not a trace"),
        (br#"{"target": "run"}"#, "missing field `operations`"),
        (report.as_bytes(), "is a report"),
    ];
    File::create(folder.path("large.json")).unwrap().set_len(257 << 20).unwrap();
    for command in ["check", "replay"] {
        for (content, cause) in files {
            folder.write("bad.json", content);
            folder.run(&format!("{command} bad.json")).refuses(cause).refuses("`bad.json`").refuses("help: ");
        }
        folder.run(&format!("{command} missing.json")).refuses("does not exist");
        folder.run(&format!("{command} .")).refuses("cannot be read");
        folder.run(&format!("{command} large.json")).refuses("the limit for a trace is 256 MiB");
    }
}

#[test]
fn a_trace_as_people_save_it_reads_like_a_clean_one() {
    let folder = Folder::new();
    folder.run(TWICE);
    let (clean, verdict) = (folder.read("trace.json"), folder.run("check trace.json").stdout);
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(unit).collect();
    let unknown = clean.replace("\"kind\":", "\"novel\": [{}], \"kind\":").replacen('{', "{\"comment\": 1,", 1);
    let variants: [Vec<u8>; 6] = [
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        unknown.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        // A tool that knows only bytes has added a final newline.
        [utf16(u16::to_le_bytes), b"\n".into()].concat(),
    ];
    for variant in variants {
        folder.write("variant.json", variant);
        assert_eq!(folder.run("check variant.json").exits(1).stdout, verdict);
        folder.run("replay variant.json").exits(0);
    }
}
