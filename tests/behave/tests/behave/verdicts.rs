//! What the built-in steps do, and when a scenario passes.

use std::process::Command;

use serde_json::Value;

use crate::{feature, scenario};

#[test]
fn a_failure_points_at_its_step_and_shows_the_calls() {
    let steps =
        r#"And "refund" loses its acknowledgement; When the message is delivered; Then "refund" takes effect 1 time"#;
    scenario("buggy", steps).run().ends(
        1,
        &[
            "FAIL  F: S",
            "`Then \"refund\" takes effect 1 time` does not hold: `refund` took effect 2 times\n  --> a.feature:6",
            "refund(\"p1\", null)  applied, but the caller got: timed out",
            "applied again",
        ],
    );
}

#[test]
fn each_expectation_can_fail() {
    for (target, steps, cause) in [
        ("fixed", r#"When the message is delivered twice; Then "refund" takes effect 2 times"#, "took effect 1 time"),
        ("fixed", r#"When the message is delivered; Then "refund" takes effect 0 times"#, "took effect 1 time"),
        ("fixed", r#"When the message is delivered twice; Then "refund" is called once"#, "was called 2 times"),
        ("fixed", r#"When every fault is tried; Then the run reports "duplicate_write""#, "findings are none"),
        ("buggy", r#"When the message is delivered twice; Then the run reports "lost_write""#, "`duplicate_write`"),
        ("buggy", "When the message is delivered 2 times; Then the run is safe", "error[duplicate_write]"),
        ("buggy", "When every fault is tried; Then the run is safe", "error[duplicate_write]"),
        ("racy", "When the message is delivered concurrently; Then the run is safe", "worker B"),
        ("racy", r#"When the message is delivered concurrently; Then "refund" takes effect once"#, "2 times"),
        ("racy", r#"When the message is delivered concurrently; Then "refund" takes effect 3 times"#, "1 time"),
        ("timid", r#"When the message is delivered concurrently; Then "refund" takes effect once"#, "0 times"),
        ("timid", r#"When the message is delivered concurrently; Then "refund" takes effect 0 times"#, "1 time"),
        // The search must go on past the duplicate notice, which this scenario does not mind.
        ("layered", r#"When every fault is tried; Then "refund" takes effect once"#, "took effect 0 times"),
        // Two refunds are what it should make, so that they can also be a duplicate does not excuse fewer.
        ("rationed", r#"When every fault is tried; Then "refund" takes effect twice"#, "took effect 1 time"),
        ("posting", r#"When the message is delivered; Then "pin" takes effect twice"#, "took effect 1 time"),
        ("posting", r#"When the message is delivered; Then "pin" is called twice"#, "was called 1 time"),
        ("lenient", r#"When the message is delivered; Then "refund" takes effect twice"#, "took effect 1 time"),
        ("always_fails", r#"When the message is delivered; Then "refund" takes effect once"#, "out of order"),
    ] {
        scenario(target, steps).run().ends(1, &["--> a.feature:5", cause]);
    }
}

#[test]
fn a_failing_step_is_not_a_finding_for_another_to_report() {
    let steps = r#"Then "refund" takes effect twice; And the run reports "invariant_violated""#;
    scenario("fixed", steps).run().ends(1, &["--> a.feature:4", "--> a.feature:5"]);
}

#[test]
fn a_pinned_fault_that_never_fires_fails_the_scenario() {
    for (target, step) in [
        ("fixed", r#"And "refund" times out on call 2"#),
        ("fixed", r#"And "notify" is refused always"#),
        ("racy", r#"And "is_refunded" times out"#),
        ("approval", r#"And "approver" chooses "maybe""#),
        ("approval", r#"And "aprover" chooses "deny""#),
        ("fixed", "When message 2 is delivered twice"),
    ] {
        for search in ["", "When every fault is tried"] {
            let run = scenario(target, &format!("{step}; {search}; Then the run is safe")).run();
            run.ends(1, &[&format!("`{step}` never fired\n  --> a.feature:4"), "acknowledges"]);
        }
    }
}

#[test]
fn a_message_that_the_target_lacks_is_not_delivered() {
    let steps = "When message 2 is delivered; Then the run is safe";
    scenario("fixed", steps).run().ends(1, &["`When message 2 is delivered` never happened\n  --> a.feature:4"]);
    scenario("two_messages", steps).run().ends(0, &["PASS"]);
}

#[test]
fn a_fault_that_falls_on_a_namesake_fails_the_scenario() {
    let run = |step| scenario("namesakes", &format!(r#"And {step}; Then "mail::send" is called once"#)).run();
    run(r#""mail::send" stalls"#).ends(1, &["fell on `behave_fixture::names::sms::send`", "--> a.feature:4"]);
    run(r#""mail::send" stalls on call 2"#).ends(0, &["PASS"]);
    run(r#""send" stalls always"#).ends(0, &["PASS"]);
}

#[test]
fn a_write_that_only_wraps_another_has_no_effects_to_count() {
    for times in [0, 1] {
        let run = scenario("wrapping", &format!(r#"Then "close_order" takes effect {times} times"#)).run();
        run.ends(2, &["a.feature:4: `close_order` calls another write"]);
    }
    scenario("wrapping", r#"Then "close_order" is called once; And "refund" takes effect once"#).run().ends(0, &[]);
}

#[test]
fn state_that_leaks_between_runs_is_no_finding_to_report() {
    scenario("leaky", r#"Then the run reports "lost_write""#).run().ends(2, &["state leaks between scenarios"]);
}

#[test]
fn a_baseline_that_fails_leaves_no_verdict_unless_that_is_expected() {
    scenario("always_fails", "Then the run is safe").run().ends(2, &["NO VERDICT", "out of order"]);
    scenario("always_fails", r#"Then "refund" takes effect 0 times"#).run().ends(2, &["NO VERDICT"]);
    scenario("always_fails", r#"Then the run reports "never_acknowledged""#).run().ends(0, &["PASS"]);
    scenario("always_fails", r#"Then the run reports "panic""#).run().ends(1, &["`never_acknowledged`"]);
}

#[test]
fn a_search_that_is_incomplete_proves_no_absence() {
    for then in [r#"the run reports "lost_write""#, r#""refund" takes effect 0 times"#] {
        let run = scenario("opaque", &format!("When every fault is tried; Then {then}")).run();
        run.ends(2, &["no error can be injected at `print`"]);
    }
    let steps = r#"When every fault is tried; Then the run is safe; And the run reports "lost_write""#;
    scenario("layered", steps).run().ends(1, &["error[duplicate_write]"]).lacks("the findings are");
}

#[test]
fn a_run_that_does_not_end_satisfies_only_the_step_that_expects_it() {
    let aborting = |steps| scenario("bare", steps).env("MISHAP", "delivery aborts").run();
    aborting(r#"Then "refund" takes effect 0 times"#).ends(1, &["error[aborted]", "--> a.feature:2"]);
    aborting(r#"Then the run reports "aborted"; And "refund" takes effect 0 times"#).ends(1, &["could not be checked"]);
    aborting(r#"Then the run reports "aborted""#).ends(0, &["PASS"]);

    let steps = r#"When every fault is tried; Then "refund" takes effect once"#;
    scenario("brittle", steps).run().ends(1, &["error[aborted]"]);
}

#[test]
fn each_built_in_step_pins_the_fault_that_it_names() {
    for (target, step, pinned, calls, effects) in [
        ("buggy", r#""refund" is refused"#, "before_operation_failure@refund#1", 2, 1),
        ("buggy", r#""targets::refund" times out"#, "timeout@refund#1", 2, 1),
        ("buggy", r#""refund" loses its acknowledgement"#, "lost_acknowledgement@refund#1", 2, 2),
        ("buggy", r#""refund" times out for the first 3 calls"#, "timeout@refund#1..3", 4, 1),
        ("buggy", r#""refund" times out always"#, "timeout@refund#*", 15, 0),
        ("buggy", r#""refund" is always refused"#, "before_operation_failure@refund#*", 15, 0),
        ("two_messages", r#""refund" loses its acknowledgement on call 2"#, "lost_acknowledgement@refund#2", 3, 3),
        ("buggy", r#"the worker crashes before "refund""#, "crash@refund#1:before", 2, 1),
        ("buggy", r#"the worker crashes after "refund""#, "crash@refund#1:after", 2, 2),
        ("impatient", r#""is_refunded" stalls for 30s"#, "latency@is_refunded#1:before=30s", 1, 1),
        ("impatient", r#""is_refunded" stalls for 2 minutes always"#, "latency@is_refunded#*:before=2m", 0, 0),
        ("impatient", r#""is_refunded" stalls for 90s on call 1"#, "latency@is_refunded#1:before=1m30s", 0, 0),
        ("impatient", r#""is_refunded" stalls"#, "latency@is_refunded#1:before", 0, 0),
        ("trusting", r#""replica" is stale on call 2"#, "stale_read@replica#2", 2, 2),
        ("approval", r#""approver" chooses "deny""#, "choose@approver#1=deny", 0, 0),
        (
            "heeds_class",
            r#""refund" is refused with a terminal error"#,
            "before_operation_failure@refund#1:terminal",
            1,
            0,
        ),
        ("shipping", r#"the delivery is cancelled after "ship""#, "cancellation@ship#1:after", 0, 0),
        ("shipping", r#""ship" lands late"#, "late_write@ship#1", 0, 0),
        (
            "buggy",
            r#"the faults "timeout@refund#1,crash@refund#2:after""#,
            "timeout@refund#1,crash@refund#2:after",
            3,
            2,
        ),
        ("buggy", "the message is delivered 3 times", "duplicate_delivery@message1#1..2", 3, 3),
        ("two_messages", "message 2 is delivered twice", "duplicate_delivery@message2#1", 3, 3),
        ("fixed", "the message is delivered concurrently", "concurrent_delivery@message1#1", 2, 1),
    ] {
        let steps =
            format!(r#"And {step}; Then "refund" is called {calls} times; And "refund" takes effect {effects} times"#);
        scenario(target, &steps).run().ends(0, &["PASS", &format!("`{pinned}`")]);
    }
}

#[test]
fn an_expected_bug_passes_and_is_still_shown() {
    for (target, steps, code) in [
        ("buggy", r#"When the message is delivered twice; Then "refund" takes effect 2 times"#, "duplicate_write"),
        (
            "racy",
            r#"When the message is delivered concurrently; Then "refund" takes effect 2 times"#,
            "duplicate_write",
        ),
        (
            "racy",
            r#"When the message is delivered concurrently; Then the run reports "duplicate_write""#,
            "duplicate_write",
        ),
        ("buggy", r#"When every fault is tried; Then the run reports "duplicate_write""#, "duplicate_write"),
        ("layered", r#"When every fault is tried; Then the run reports "lost_write""#, "lost_write"),
        ("opaque", r#"When every fault is tried; Then the run reports "duplicate_write""#, "duplicate_write"),
        ("lenient", r#"Then the run reports "invariant_violated"; And the run is safe"#, "invariant_violated"),
    ] {
        scenario(target, steps).run().ends(0, &["PASS", &format!("allowed[{code}]")]).lacks("SAFE");
    }
}

#[test]
fn only_the_run_that_a_scenario_describes_is_judged() {
    scenario("buggy", "When the message is delivered; Then the run is safe").run().ends(0, &["PASS"]).lacks("xfail");
    scenario("only_reads", "When every fault is tried; Then the run is safe").run().ends(0, &["PASS"]);
    scenario("doubles_in_baseline", "Then the run is safe").run().ends(1, &["error[duplicate_write]"]);
    scenario("doubles_in_baseline", r#"And "is_refunded" is refused; Then the run is safe"#).run().ends(0, &["PASS"]);
    let steps =
        r#"And "refund" times out; When every fault is tried; Then the run is safe; And "refund" takes effect once"#;
    scenario("fixed", steps).run().ends(0, &["complete, up to 2 faults"]);
}

#[test]
fn xfail_is_strict() {
    let marked = |tag: &str, target: &str| {
        let steps = format!("Given the target \"{target}\"\nWhen the message is delivered twice\nThen the run is safe");
        feature(format!("Feature: F\n{tag}\nScenario: S\n{steps}")).run()
    };
    marked("@xfail(no key yet) @other", "fixed").ends(1, &["XPASS", "no key yet"]);
    marked("@xfail(no key yet) @other", "buggy").ends(0, &["XFAIL", "xfail: no key yet"]);
    marked("@xfail:no-key", "buggy").ends(0, &["xfail: no-key"]);
    marked("@xfail(\"no key\")", "always_fails").ends(2, &["NO VERDICT"]);
}

#[test]
fn xfail_does_not_excuse_a_step_that_did_not_happen() {
    for step in [r#"And "refund" times out on call 9"#, "When message 2 is delivered"] {
        let text =
            format!("Feature: F\n@xfail:bug\nScenario: S\nGiven the target \"buggy\"\n{step}\nThen the run is safe");
        feature(text).run().ends(1, &["--> a.feature:5", "`@xfail` does not excuse"]).lacks("XFAIL");
    }
}

const OUTLINE: &str = r#"Feature: F
  Scenario Outline: <target> refunds
    Given the target "<target>"
    When every fault is tried
    Then the run is safe
    Examples:
      | target |
      | fixed  |
      | buggy  |
"#;

#[test]
fn the_reports_are_those_of_test() {
    let project = feature(OUTLINE);
    let run = project.behave(&[".", "--json", "--out", "r.json", "--junit", "r.xml", "--html", "r.html"]).ends(1, &[]);
    assert_eq!(run.verdicts(), ["F: fixed refunds 8 safe", "F: buggy refunds 9 unsafe"]);
    assert_eq!(project.read("r.json"), run.stdout);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let finding = &report["results"][0]["findings"][0];
    assert_eq!((&report["safe"], &finding["code"]), (&false.into(), &"duplicate_write".into()));
    assert_eq!((&finding["details"]["file"], &finding["details"]["line"]), (&"./a.feature".into(), &5.into()));
    assert!(project.read("r.xml").contains(r#"tests="2""#) && project.read("r.xml").contains(r#"failures="1""#));
    assert!(project.read("r.html").contains("F: buggy refunds"));
}

#[test]
fn neither_jobs_nor_isolation_change_the_result() {
    let results = |jobs, isolation| {
        let run = feature(OUTLINE).env("RETRIAL_ISOLATION", isolation).behave(&["a.feature", "--json", "--jobs", jobs]);
        (run.verdicts(), serde_json::from_str::<Value>(&run.stdout).unwrap()["results"].take())
    };
    assert_eq!(results("1", "fork"), results("3", "exec"));
}

#[test]
fn a_rerun_line_runs_that_one_scenario_again() {
    let project = feature("").file("it's here.feature", OUTLINE).env("JOURNAL", "journal");
    let project = project.env("RETRIAL_DRIVER_STORE", "disk");
    let first = project.behave(&["it's here.feature", "--faults", "crash,timeout", "--timeout", "90s"]).ends(1, &[]);
    let line = first.stdout.lines().find_map(|line| line.trim().strip_prefix("rerun: ")).unwrap();

    let mut project = project.file("journal", "");
    project.variables.pop();
    let again = project.start(Command::new("/bin/sh").args(["-c", line]));
    again.ends(1, &["FAIL  F: buggy refunds", "faults: timeout, crash\n", line]).lacks("fixed refunds");
    assert!(project.read("journal").contains("lease disk"));
}
