use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::clean::assert_clean;
use crate::{Report, strain};

const ISOLATIONS: [&str; 2] = ["fork", "exec"];

/// The finding has the call so far, and the search went on to the duplicate.
fn outlives(target: &str, code: &str, words: &str, timeout: &str) -> Report {
    let [forked, _] = ISOLATIONS.map(|isolation| {
        let report = Report::of(strain(&[target, "--timeout", timeout]).env("RETRIAL_ISOLATION", isolation));
        let (finding, result) = report.find(code);
        assert!(finding["message"].as_str().unwrap().contains(words), "{report}");
        assert_eq!(result["scenario"], "before_operation_failure@look#1");
        assert_eq!(result["trace"]["operations"][0]["error"], "connection refused");
        assert_eq!(finding["details"]["confirmed"], true);
        report.find("duplicate_write");
        report
    });
    forked
}

#[test]
fn abort() {
    outlives("unruly::aborts", "aborted", "SIGABRT", "60s");
}

#[test]
fn exit_with_success() {
    outlives("exits", "aborted", "exited with code 0", "60s");
}

#[test]
fn stack_overflow() {
    let report = outlives("overflows", "aborted", "signal", "60s");
    assert!(report.find("aborted").1["output"].as_str().unwrap().contains("overflowed its stack"));
}

#[test]
#[ignore = "slow"]
fn spin() {
    outlives("spins", "hang", "time limit", "1s");
}

#[test]
#[ignore = "slow"]
fn endless_calls() {
    outlives("calls_for_ever", "hang", "100000 calls", "60s");
}

#[test]
#[ignore = "slow"]
fn endless_output() {
    let report = outlives("prints_for_ever", "hang", "time limit", "1s");
    let output = report.find("hang").1["output"].as_str().unwrap();
    assert!(output.contains("noise") && output.len() < 20_000);
}

#[test]
#[ignore = "slow"]
fn the_same_hang_is_not_waited_out_again() {
    let report = Report::of(&mut strain(&["spins_at_every_call", "--timeout", "1s", "--jobs", "1"]));
    assert_eq!(report.codes(), ["hang"]);
    assert_eq!((&report.0["fault_count"], &report.0["targets"][0]["scenarios_left_out"]), (&1.into(), &299.into()));
}

#[test]
fn a_deadlock_names_where_each_worker_waits() {
    let report = Report::of(&mut strain(&["deadlocks", "--timeout", "1h"]));
    let (finding, _) = report.find("hang");
    assert_eq!(finding["message"], "both workers deadlocked");
    let waits = finding["details"]["waits"].to_string();
    assert!(waits.contains("worker A waits after `look`") && waits.contains("worker B waits after `keyed`"), "{waits}");
}

#[test]
fn a_child_that_has_left_nothing_behind_does_not_hide_a_deadlock() {
    for isolation in ISOLATIONS {
        let mut command = strain(&["is_stuck_after_its_child_has_gone", "--timeout", "30s"]);
        let report = Report::of(command.env("RETRIAL_ISOLATION", isolation));
        assert_eq!(report.find("hang").0["message"], "worker A deadlocked", "{isolation}");
    }
}

#[test]
fn a_daemon_and_a_child_that_nobody_awaits_sleep_on_the_scenarios_clock() {
    for isolation in ISOLATIONS {
        for target in
            ["sleeps_long_beside_a_daemon", "children::leaves_its_child_running", "crash_leaves_its_child_running"]
        {
            assert_clean(strain(&[target]).env("RETRIAL_ISOLATION", isolation));
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_child_that_never_rests_is_a_condition() {
    let report = Report::of(&mut strain(&["leaves_its_child_computing"]));
    assert_eq!(report.codes(), ["not_searched"], "{report}");
    assert!(report.to_string().contains("a child process"), "{report}");
}

#[test]
fn a_daemon_does_not_hide_a_hang() {
    Report::of(&mut strain(&["is_stuck_beside_a_daemon", "--timeout", "1s"])).find("hang");
}

#[test]
fn a_future_that_nothing_can_wake_is_a_deadlock() {
    let report = Report::of(&mut strain(&["awaits_for_ever", "--timeout", "1h"]));
    assert_eq!(report.find("hang").0["message"], "worker A deadlocked");
}

#[test]
fn a_search_with_allowed_deaths_is_not_called_complete() {
    let report = Report::of(&mut strain(&["allowed_to_abort"]));
    let target = &report.0["targets"][0];
    assert_eq!((report.verdict(), &target["complete"]), ("safe", &false.into()));
    assert!(target["assumes"].to_string().contains("lets a scenario hang or abort"), "{target}");
    assert!(!target.to_string().contains("--max-scenarios"), "{target}");
}

#[test]
#[ignore = "slow"]
fn what_is_allowed_at_one_site_does_not_excuse_another() {
    for (target, code) in [("allowed_to_abort_at_one_site", "aborted"), ("allowed_to_loop_at_one_site", "hang")] {
        let report = Report::of(&mut strain(&[target, "--timeout", "60s"]));
        assert_eq!((report.verdict(), report.codes()), ("unsafe", vec![code, code]), "{report}");
    }
}

#[test]
fn the_search_goes_on_behind_an_allowed_deadlock() {
    let report = Report::of(&mut strain(&["duplicate_behind_an_allowed_deadlock"]));
    assert_eq!(report.find("duplicate_write").0["details"]["faults"], 2);
}

#[test]
fn a_baseline_that_dies_is_no_verdict_even_if_that_is_allowed() {
    assert_eq!(Report::of(&mut strain(&["allowed_to_exit_in_the_baseline"])).verdict(), "no_verdict");
}

#[test]
fn a_thread_may_keep_standard_output_locked() {
    for isolation in ISOLATIONS {
        let report = Report::of(strain(&["keeps_standard_output_locked"]).env("RETRIAL_ISOLATION", isolation));
        assert_eq!((report.verdict(), report.codes()), ("safe", vec![]), "{report}");
    }
}

#[test]
fn a_death_in_setup_is_no_verdict() {
    assert_eq!(Report::of(&mut strain(&["dies_in_setup"])).verdict(), "no_verdict");
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let has_held = (0..6000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(10)), false).1);
    assert!(has_held, "never came to pass: {what}");
}

fn assert_nothing_is_left(folder: &Path) {
    let is_running = |process: &str| {
        std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
    };
    let processes = std::fs::read_to_string(folder.join("processes")).unwrap();
    eventually("every process has ended", || !processes.split_whitespace().any(is_running));
    let is_lease = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("lease");
    assert!(!std::fs::read_dir(folder).unwrap().flatten().any(is_lease), "a tear-down did not run");
}

#[test]
#[ignore = "slow"]
fn tear_down_runs_after_a_death_and_after_a_timeout() {
    for (isolation, (target, code)) in ISOLATIONS.into_iter().flat_map(|isolation| {
        [("leases_and_aborts", "aborted"), ("leases_and_sleeps", "hang")].map(|case| (isolation, case))
    }) {
        let folder = tempfile::tempdir().unwrap();
        let mut command = strain(&[target, "--timeout", "1s"]);
        Report::of(command.env("RETRIAL_ISOLATION", isolation).env("LEASES", folder.path())).find(code);
        assert_nothing_is_left(folder.path());
    }
}

const SLEEPER: [&str; 5] = ["write_that_logs_still_counts", "leases_and_sleeps", "sleeps_are_exact", "--timeout", "1h"];

fn signal_while_asleep(arguments: &[&str], signal: &str, isolation: &str) -> std::process::Output {
    let folder = tempfile::tempdir().unwrap();
    let mut command = strain(arguments);
    let harness = command
        .env("RETRIAL_ISOLATION", isolation)
        .env("LEASES", folder.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("a scenario sleeps", || folder.path().join("asleep").exists());
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", harness.id())]).status().unwrap().success());
    let output = harness.wait_with_output().unwrap();
    assert_nothing_is_left(folder.path());
    output
}

#[test]
fn an_interrupt_tears_down_reports_what_was_found_and_calls_nothing_safe() {
    for isolation in ISOLATIONS {
        let report = Report::read(&signal_while_asleep(&SLEEPER, "INT", isolation));
        assert_eq!((&report.0["exit_code"], &report.0["interrupted"]), (&2.into(), &true.into()));
        let verdicts: Vec<_> =
            report.0["targets"].as_array().unwrap().iter().map(|target| &target["verdict"]).collect();
        assert_eq!(verdicts, ["unsafe", "no_verdict", "no_verdict"]);
        report.find("duplicate_write");
    }
}

#[test]
fn an_interrupt_during_setup_still_tears_down() {
    for isolation in ISOLATIONS {
        let output = signal_while_asleep(&["is_slow_to_set_up", "--timeout", "1h"], "INT", isolation);
        assert_eq!(Report::read(&output).verdict(), "no_verdict");
    }
}

#[test]
fn a_killed_harness_leaves_nothing_behind() {
    for isolation in ISOLATIONS {
        assert_eq!(signal_while_asleep(&SLEEPER, "KILL", isolation).status.code(), None);
    }
}

#[test]
#[ignore = "slow"]
fn an_interrupt_kills_a_process_that_does_not_heed_it() {
    for isolation in ISOLATIONS {
        let output = signal_while_asleep(&["stops_itself", "--timeout", "1s"], "INT", isolation);
        assert_eq!(Report::read(&output).verdict(), "no_verdict");
    }
}
