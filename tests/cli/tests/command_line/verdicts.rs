//! The rules for exit 0, 1 and 2, and the basic errors and warnings.

use crate::support::{Folder, Ran, run, texts};

#[test]
fn safe_says_what_was_searched_and_what_was_not_reached() {
    run("test safe::run")
        .exits(0)
        .says("SAFE  cases::shop::safe::run")
        .says("searched: complete, up to 2 faults")
        .says("not reached: ")
        .says("cases::shop::close_account")
        .never_says("cases::shop::refund");
}

#[test]
fn a_finding_reads_like_a_diagnostic() {
    let line = include_str!("../../src/shop.rs").lines().position(|line| line.contains("key = key")).unwrap() + 1;
    let expected = format!(
        r#"
error[duplicate_write]: `refund` took effect twice for "pay-1"
  --> tests/cli/src/shop.rs:{line}
   1  * |  worker A  read   is_paid("pay-1")       true
      | *  worker B  gets the message too   <- concurrent delivery
   2  | *  worker B  read   is_paid("pay-1")       true
   3  | *  worker B  write  refund("pay-1", null)  applied
      | *  worker B  acknowledges
   4  * |  worker A  write  refund("pay-1", null)  applied again
      * |  worker A  acknowledges
   help: both workers passed the check"#
    );
    run("test racy").exits(1).says("UNSAFE  cases::shop::racy::run   1 finding, ").says(&expected);
}

#[test]
fn a_redelivery_tells_how_long_its_own_worker_waited() {
    let scenario = "concurrent_delivery,switch@refund#1,latency@refund#1:after=1h,timeout@refund#2";
    run(&format!("test codes::duplicate_write --scenario {scenario}"))
        .says("worker B  gets the message again, 2m later");
}

#[test]
fn lists_and_crowded_steps_fold() {
    let ran = run("test codes::never_acknowledged safe::run --max-faults 2").says("^ lost acknowledgement\n");
    let mut lines = ran.stdout.lines().filter(|line| !line.contains("rerun: "));
    assert_eq!(lines.find(|line| line.chars().count() > 120), None);
}

#[test]
fn errors_are_unsafe_and_warnings_are_not() {
    let errors = ["duplicate_write", "lost_write", "key_reused", "invariant_violated", "hang", "aborted"];
    let warnings = ["never_acknowledged", "panic", "nondeterministic"];
    for (codes, severity, exit) in
        [(&errors[..], "error", 1), (&warnings[..], "warning", 0), (&["extra_write"], "condition", 1)]
    {
        for code in codes {
            let folder = Folder::new();
            let ran = folder.run(&format!("test codes::{code} --out report.json"));
            ran.exits(exit).says(&format!("\n{severity}[{code}]: ")).says("  --> tests/cli/src/").says("   rerun: ");
            let report = folder.read_json("report.json");
            assert_eq!(texts(&report["results"][0]["findings"], "code"), [*code]);
            assert_eq!(
                texts(&report["results"][0]["findings"], "severity"),
                [if exit == 0 { "warning" } else { "error" }]
            );
            assert_eq!((&report["safe"], &report["unsafe_count"]), (&(exit == 0).into(), &exit.into()), "{code}");
        }
    }
}

#[test]
fn what_cannot_be_searched_has_no_verdict() {
    for (target, cause) in [
        ("setup_fails", "`setup` failed: the database is down"),
        ("setup_fails", "| dialling the database"),
        ("setup_fails_in_spite_of_xfail", "`setup` failed"),
        ("always_fails", "unacknowledged: it failed with `the ledger is closed`"),
        ("unbuildable_error", "`cases::doubts::Opaque` cannot be built"),
        ("leaks_at_once", "state leaks between scenarios"),
        ("leaks_later", "more like it"),
    ] {
        let folder = Folder::new();
        let ran = folder.run(&format!("test {target} --max-faults 1 --out report.json"));
        ran.exits(2).says(&format!("NO VERDICT  cases::doubts::{target}")).says(cause).never_says("SAFE");
        let report = folder.read_json("report.json");
        assert_eq!((&report["safe"], &report["targets"][0]["verdict"]), (&false.into(), &"no_verdict".into()));
    }
}

#[test]
fn an_error_that_is_never_injected_need_not_be_built() {
    run("test unbuildable_error_not_needed --max-faults 1").exits(0);
    run("test unbuildable_error --faults crash").exits(0);
}

#[test]
fn a_skipped_target_has_no_say_unless_all_are_skipped() {
    run("test writes_nothing").exits(2).says("SKIPPED").says("it reaches no write").says("everything was skipped");
    run("test skips_itself").exits(2).says("reason: there is no printer");
    run("test writes_nothing safe::run --max-faults 1").exits(0).says("1 safe, 1 skipped");
    run("test skips_itself racy").exits(1);
}

#[test]
fn a_search_that_never_began_claims_no_coverage() {
    for target in ["skips_itself", "setup_fails"] {
        let summary = &run(&format!("test {target} --json")).json()["targets"][0];
        assert_eq!((&summary["coverage"], &summary["complete"]), (&"nothing".into(), &false.into()), "{target}");
    }
}

#[test]
fn no_verdict_outweighs_the_others() {
    run("test safe::run setup_fails --max-faults 1").exits(2);
    run("test racy setup_fails").exits(2).says("error[duplicate_write]");
}

#[test]
fn xfail_is_strict() {
    run("test known").exits(0).says("xfail: it sends no key").says("1 unsafe as expected");
    run("test mended --max-faults 1").exits(1).says("XPASS").says("remove the `xfail`");
    let report = run("test known --json").json();
    assert_eq!((&report["safe"], &report["exit_code"]), (&false.into(), &0.into()));
}

#[test]
fn xfail_is_strict_on_a_target_that_has_only_its_own_scenarios() {
    run("test pinned").exits(1).says("XPASS").says("and the target's own `scenarios`").never_says("search it again");
    run("test pinned --scenario timeout@refund#1").exits(0).never_says("XPASS");
}

#[test]
fn an_xpass_says_when_flags_may_have_hidden_the_bug() {
    run("test known --faults timeout").exits(1).says("XPASS").says("search it again with its own faults and bounds");
}

#[test]
fn one_safe_scenario_says_nothing_against_an_xfail() {
    run("test known --scenario timeout@refund#1").exits(0).never_says("XPASS");
    run("test known --max-faults 0").exits(0).never_says("XPASS");
}

#[test]
fn allow_accepts_one_code_at_one_site_and_still_lists_it() {
    run("test tolerated --max-faults 1").exits(0).says("allowed[duplicate_write]");
    run("test tolerates_something_else").exits(1).says("error[duplicate_write]");
}

#[test]
fn both_kinds_of_isolation_give_the_same_results() {
    let results = |isolation| {
        let folder = Folder::new();
        Ran::of(folder.harness("test racy codes::lost_write --json").env("RETRIAL_ISOLATION", isolation))
    };
    assert_eq!(results("fork").exits(1).json()["results"], results("exec").exits(1).json()["results"]);
    results("thread").refuses("set it to `fork` or `exec`");
}

#[test]
fn a_platform_that_hides_its_threads_is_noted_for_people_and_for_programs() {
    const NOTE: &str = "none of which retrial controls on this platform";
    let folder = Folder::new();
    Ran::of(folder.harness("test safe::run --max-faults 0 --out report.json").env("RETRIAL_NO_PROC", "1")).says(NOTE);
    assert!(folder.read_json("report.json")["targets"][0]["assumes"].to_string().contains(NOTE));
}
