//! Sites, tasks, gates and events.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::driver::{self, Trace, record};

fn baseline(module: &str) -> Trace {
    let trace = record(&format!("{module}::run"), "baseline");
    assert_eq!(trace.ending()["how"], "acknowledged", "{module}: {}", trace.ending());
    trace
}

/// Checks that every site in the module's file is recorded, but for `uncalled`, and that an error injected at any
/// read or write reaches the target, but for those whose names start as in `infallible`.
fn every_site_is_recorded_and_faulted(module: &str, uncalled: &[&str], infallible: &[&str]) {
    let trace = baseline(module);
    let listing = driver::json(&["list"]);
    let in_module = |site: &&Value| site["file"].as_str().unwrap().ends_with(&format!("{module}.rs"));
    let sites: Vec<_> = listing["sites"].as_array().unwrap().iter().filter(in_module).collect();
    let name = |site: &Value| site["name"].as_str().unwrap().to_owned();
    let called: BTreeSet<_> = trace.calls().map(name).collect();
    let missing: BTreeSet<_> = sites.iter().map(|site| name(site)).filter(|name| !called.contains(name)).collect();
    assert_eq!(missing, uncalled.iter().map(ToString::to_string).collect());

    let can_fail = |site: &str| called.contains(site) && !infallible.iter().any(|start| site.starts_with(start));
    for (site, kind) in sites.iter().map(|site| (name(site), &site["kind"])).filter(|(site, _)| can_fail(site)) {
        let faults: &[_] = match kind.as_str().unwrap() {
            "read" => &[("before_operation_failure", "not_run")],
            "write" => &[("before_operation_failure", "not_run"), ("lost_acknowledgement", "applied")],
            _ => &[],
        };
        for (fault, body) in faults {
            let faulted = record(&format!("{module}::run"), &format!("{fault}@{site}#1"));
            assert_eq!(faulted.first(&site)["body"], *body, "{fault} at {site}");
            assert_eq!(faulted.ending()["how"], "failed", "{fault} at {site}");
        }
    }
}

#[test]
fn arguments() {
    every_site_is_recorded_and_faulted("arguments", &[], &[]);
    let trace = baseline("arguments");
    assert_eq!(trace.first("patterns")["args"], json!({"first": 1, "x": 2, "one": 3}));
    assert_eq!(trace.first("configured")["args"], json!({"present": 7}));
    assert_eq!(trace.first("mutates")["args"], json!({"count": 1, "log": []}));
    assert_eq!(trace.first("Account::by_mut")["args"], json!({}));
    assert_eq!(trace.first("Account::by_arc")["identity"], "a-1");
    assert_eq!(trace.each("Holder::get", "occurrence"), json!([1, 2]));
    assert_eq!(trace.each("Other::get", "result"), json!([9]));
}

#[test]
fn asynchronous() {
    every_site_is_recorded_and_faulted("asynchronous", &["never_polled", "never_polled_boxed"], &["depth_"]);
    let trace = baseline("asynchronous");
    assert_eq!(trace.first("Smtp::send")["args"], json!({"to": "ann"}));
    assert_eq!(trace.first("Smtp::send")["identity"], json!(["mx", "ann"]));
    assert_eq!(trace.each("boxed_future", "result"), json!(["early", "late"]));
    assert!(trace.first("depth_11")["parent"].is_null() && !trace.first("depth_0")["parent"].is_null());
}

#[test]
fn a_result_that_is_not_send_waits_out_a_fault_after_the_body() {
    for site in ["stays_send", "stays_send_with_option"] {
        for (fault, ending) in [("latency", "acknowledged"), ("cancellation", "cancelled"), ("crash", "crashed")] {
            let trace = record("asynchronous::run", &format!("{fault}@{site}#1:after"));
            assert_eq!(trace.first(site)["faults"], json!([{"kind": fault, "after": true}]));
            assert_eq!(trace.ending()["how"], ending);
        }
    }
}

#[test]
fn control_flow() {
    let infallible = ["opaque_closure", "goes_into", "coerces_in_return", "empty", "unit", "diverges"];
    every_site_is_recorded_and_faulted("control_flow", &[], &infallible);
    let trace = baseline("control_flow");
    assert_eq!(trace.each("early_return", "result"), json!([1, 2]));
    assert_eq!(trace.each("converts_async", "error"), json!([null, "invalid digit found in string"]));
    assert_eq!(trace.each("converts", "body"), json!(["applied", "declined"]));
    assert_eq!(trace.first("diverges")["body"], "interrupted");
    assert_ne!(trace.first("diverges_async")["body"], "not_run");
    assert!(trace.first("diverges_async")["answered"].is_null());
}

#[test]
fn drops() {
    every_site_is_recorded_and_faulted("drops", &[], &["Noisy::"]);
}

#[test]
fn hygiene() {
    every_site_is_recorded_and_faulted("hygiene", &[], &[]);
}

#[test]
fn inline() {
    every_site_is_recorded_and_faulted("inline", &[], &["expected", "operand", "outer", "inner"]);
    let trace = baseline("inline");
    assert_eq!(trace.first("commit")["identity"], "order-1");
    assert_eq!(trace.first("expected")["result"], json!([0, 1, 2]));
}

#[test]
fn lints() {
    let infallible = ["forgets", "marks_unused", "needless_mut", "one_line", "in_format_string"];
    every_site_is_recorded_and_faulted("lints", &["dead", "Idle::uncalled"], &infallible);
}

#[test]
fn qualifiers() {
    every_site_is_recorded_and_faulted("qualifiers", &[], &["foreign", "Outer"]);
    assert_eq!(baseline("qualifiers").first("type")["args"], json!({"ref": 1}));
    let refused = record("qualifiers::run", "before_operation_failure@gate_above_read#1");
    assert_eq!(refused.first("policy")["verdict"]["decision"], "error");
}

#[test]
fn each_error_is_built_in_the_first_way_that_its_type_allows() {
    let both = |refused: &str, timed_out: &str| [refused.to_owned(), timed_out.to_owned()];
    let plain = ["with_anyhow", "with_eyre", "with_box", "with_shared_box", "with_io", "with_string"];
    let special = [
        ("prefers_fault", both("Fault(Fault { ambiguous: false", "Fault(Fault { ambiguous: true")),
        ("prefers_io", both("Io(ConnectionRefused)", "Io(TimedOut)")),
        ("with_bound", both("Io(ConnectionRefused)", "Io(TimedOut)")),
        ("prefers_option", both("Io", "Io")),
    ];
    let plain = plain.map(|site| (site, both("connection refused", "timed out")));
    for (site, texts) in plain.into_iter().chain(special) {
        for (fault, text) in ["before_operation_failure", "timeout"].into_iter().zip(texts) {
            let trace = record("errors::run", &format!("{fault}@{site}#1"));
            let seen = trace.first(site)["error"].as_str().unwrap();
            assert!(seen.starts_with(&text), "{fault} at {site}: {seen}");
            assert_eq!(trace.ending()["how"], "failed");
        }
    }
}

#[test]
fn an_error_that_cannot_be_built_leaves_no_verdict() {
    let verdict = |target| driver::harness(&["test", target, "--faults", "timeout"]).status.code();
    assert_eq!(verdict("unbuildable::concrete_error"), Some(2));
    assert_eq!(verdict("unbuildable::result_behind_generic"), Some(2));
    assert_eq!(verdict("unbuildable::cannot_fail"), Some(0));
}

#[test]
fn reqwest_errors_answer_as_real_ones() {
    let (refused, timed_out) = (json!([[true, false, true]]), json!([[false, true, true]]));
    for (target, site) in [("outside_runtime", "post_blocking"), ("inside_runtime", "post")] {
        let seen = |fault| record(target, &format!("{fault}@{site}#1")).each("reqwest", "result");
        assert_eq!(seen("before_operation_failure"), refused, "{target}");
        assert_eq!(seen("timeout"), timed_out, "{target}");
        assert_eq!(seen("lost_acknowledgement"), timed_out, "{target}");
    }
}

#[test]
fn values_are_recorded_in_the_best_way_that_they_allow() {
    let trace = baseline("values");
    let nothing = json!({"$opaque": "shapes::values::Nothing"});
    let args = json!({"_serialize": {"id": 1}, "_debug": "OnlyDebug", "_nothing": nothing, "_fails": "{(1, 2): 3}"});
    assert_eq!(trace.first("each_way")["args"], args);
    assert_eq!(trace.first("each_way")["result"], "OnlyDebug");

    let identified = |site| [trace.each(site, "identity"), trace.each(site, "key")];
    assert_eq!(identified("serialize_and_display"), [json!([{"id": 2}]), json!(["#3"])]);
    assert_eq!(identified("optional"), [json!([4, null]), json!(["#5", null])]);
    assert_eq!(identified("composed"), [json!([["six", ["#7", null]]]), json!(["six"])]);
    assert_eq!(identified("unsized_identity"), [json!(["e"]), json!([null])]);
    assert_eq!(trace.first("falls_back")["identity"], "{(1, 2): 3}");
}

#[test]
fn an_identity_that_cannot_be_recorded_leaves_no_verdict_even_if_hidden() {
    assert_eq!(driver::harness(&["test", "unrecordable_identity", "--faults", "timeout"]).status.code(), Some(2));
}

#[test]
fn what_is_skipped_appears_nowhere() {
    let trace = baseline("secrets");
    assert_eq!(trace.first("charge")["args"], json!({"amount": 5}));
    assert_eq!(trace.first("charge")["identity"], 7);
    assert!(trace.first("rotate")["identity"]["$digest"].is_string());
    assert_eq!(trace.first("rotate")["identity"], trace.first("session")["identity"]);
    assert_ne!(trace.first("rotate")["identity"], trace.first("revoke")["identity"]);

    let report = driver::json(&["test", "secrets::run", "--max-faults", "1"]);
    assert_eq!(report["safe"], false);
    for shown in [trace.0, record("secrets::run", "timeout@revoke#1").0, report] {
        assert!(!shown.to_string().contains("hunter"), "{shown}");
    }
}

#[test]
fn options_reach_the_trace() {
    let trace = baseline("options");
    let (reserve, release) = (&trace.0["sites"][0], &trace.0["sites"][1]);
    assert_eq!([&reserve["name"], &reserve["effect"], &release["undoes"]], ["reserve", "hold", "hold"]);
    assert_eq!(reserve["key_ttl"]["secs"], 5400);
    assert_eq!([&reserve["may_repeat"], &reserve["may_skip"], &release["may_repeat"]], [true, true, false]);
    assert_eq!(trace.each("status_code", "body"), json!(["applied", "declined"]));
    assert_eq!(trace.first("model")["usage"], json!({"input_tokens": 3, "output_tokens": 6, "cost_usd": 0.5}));
    assert_eq!(trace.each("constant_class", "class"), json!([null, "terminal"]));
    assert_eq!(trace.first("sub_agent")["class"], "degraded");
    assert_eq!(trace.first("sub_agent")["identity"], 1);
    assert_eq!(trace.first("progress")["result"], 1);
    assert_eq!(trace.first("permits")["identity"], "rm");
    assert_eq!(trace.first("permits")["verdict"], json!({"decision": "deny", "reason": "rm", "value": null}));
}

#[test]
fn a_fault_option_builds_the_whole_value() {
    let faulted = |scenario| record("options::run", scenario);
    assert_eq!(faulted("before_operation_failure@status_code#1").first("status_code")["result"], 503);
    assert_eq!(faulted("timeout@status_code#1").first("status_code")["result"], 504);
    assert_eq!(faulted("lost_acknowledgement@borrows_afterwards#1").ending()["message"], "ab");
    assert_eq!(faulted("timeout@consumes_afterwards#1").ending()["message"], "ab");
}

#[test]
fn an_identity_is_evaluated_once_before_the_body() {
    assert_eq!(record("once_before_the_body", "baseline").each("counts", "result"), json!([1]));
}

#[test]
fn a_stale_read_gives_the_earlier_answer_to_the_same_question() {
    for (target, site) in [("stale::function", "search"), ("stale::expression", "search_inline")] {
        assert_eq!(record(target, "baseline").first("seen")["result"], json!([[1, 0], 2]));
        assert_eq!(record(target, &format!("stale_read@{site}#3")).first("seen")["result"], json!([[1, 0], 1]));
    }
}

#[test]
fn the_guards_of_a_dead_worker_reach_no_site() {
    let trace = record("calls_sites_when_dropped", "crash@work#1");
    assert_eq!(trace.ending()["how"], "crashed");
    assert_eq!(trace.each("unlock", "delivery"), json!([1]));
}
