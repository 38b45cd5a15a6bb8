//! Choosing drivers, leasing them, and the tags that go by them.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use crate::{HARNESS, Project, feature, scenario};

fn leasing(target: &str, steps: &str) -> Project {
    scenario(target, steps).env("JOURNAL", "journal")
}

/// The leases that were never returned. There must have been some, and their folders must be gone.
#[track_caller]
fn unreturned(project: &Project) -> BTreeSet<String> {
    let journal = project.read("journal");
    assert!(journal.contains("lease "));
    let mut out = BTreeSet::new();
    for (verb, lease) in journal.lines().filter_map(|line| line.split_once(' ')) {
        assert!(!Path::new(lease.splitn(3, ' ').last().unwrap()).exists());
        match verb {
            "lease" => drop(out.insert(lease.to_owned())),
            _ => assert!(out.remove(lease), "{journal}"),
        }
    }
    out
}

#[test]
fn an_unknown_driver_lists_the_known_ones() {
    let with = |variable| leasing("fixed", "Then the run is safe").env(variable, "tape").run();
    with("RETRIAL_DRIVER_STORE").ends(2, &["RETRIAL_DRIVER_STORE is `tape`", "`memory`, `disk`"]);
    with("RETRIAL_DRIVER_STOR").ends(2, &["no driver of that kind", "`RETRIAL_DRIVER_STORE`, `RETRIAL_DRIVER_CI`"]);
    scenario("leasing", "Then the run is safe").run().ends(2, &["there is no `store` driver"]);
}

#[test]
fn leases_are_returned_however_a_scenario_ends() {
    for (target, mishap, code, cause) in [
        ("leasing", "", 1, "took effect 1 time"),
        ("leasing", "delivery fails", 1, "it broke"),
        ("leasing", "delivery panics", 2, "it broke"),
        ("leasing", "delivery hangs", 1, "error[hang]"),
        ("leasing", "delivery aborts", 1, "error[aborted]"),
        ("leasing_async", "", 1, "took effect 1 time"),
        ("leasing_async", "setup panics", 2, "`setup` panicked: it broke"),
        ("leasing_async", "ci return fails", 1, "was not torn down: it broke"),
        ("bare", "delivery aborts", 1, "error[aborted]"),
        ("untidy", "setup aborts", 2, "during `setup`"),
        ("leasing", "setup aborts", 2, "during `setup`"),
        ("leasing", "ci start aborts", 2, "during `setup`"),
        ("leasing", "setup fails", 2, "`setup` failed: it broke"),
        ("leasing", "setup panics", 2, "`setup` panicked: it broke"),
        ("leasing", "setup hangs", 2, "`setup` outran the time limit"),
        ("leasing", "teardown panics", 1, "`teardown` panicked"),
        ("leasing", "teardown hangs", 1, "`teardown` did not finish"),
        ("leasing", "ci start fails", 2, "the `ci` driver `inline` did not start: it broke"),
        ("leasing", "ci start panics", 2, "the `ci` driver `inline` did not start: it panicked"),
        ("leasing", "ci start hangs", 2, "outran the time limit"),
        ("leasing", "ci return panics", 1, "the `ci` driver `inline` was not torn down"),
    ] {
        let project = leasing(target, r#"Then "refund" takes effect 2 times"#).env("MISHAP", mishap);
        let timeout = if mishap.ends_with("hangs") { "1s" } else { "1m" };
        project.behave(&["a.feature", "--timeout", timeout]).ends(code, &[cause]);
        assert_eq!(unreturned(&project), BTreeSet::new(), "{mishap}");
    }
}

#[test]
#[cfg(unix)]
fn leases_are_returned_after_an_interrupt() {
    let project = leasing("leasing", "Then the run is safe").env("MISHAP", "delivery hangs");
    let mut command = Command::new(HARNESS);
    command.args(["behave", "a.feature", "--timeout", "1m"]).stdout(std::process::Stdio::null());
    let mut harness = project.enter(&mut command).spawn().unwrap();
    while !project.read("journal").contains("lease inline") && harness.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Command::new("/bin/sh").args(["-c", &format!("kill -INT {}", harness.id())]).status().unwrap();
    assert_eq!(harness.wait().unwrap().code(), Some(2));
    assert_eq!(unreturned(&project), BTreeSet::new());
}

#[test]
fn a_driver_in_trouble_is_neither_a_pass_nor_a_regression() {
    for mishap in ["store start fails", "store start aborts", "store return fails"] {
        let steps = r#"When the message is delivered twice; Then the run reports "duplicate_write""#;
        leasing("buggy", steps).env("MISHAP", mishap).run().ends(2, &["NO VERDICT"]).lacks("FAIL");
    }
}

#[test]
fn the_world_is_torn_down_before_its_drivers_even_if_a_given_step_fails() {
    let project = leasing("leasing", "And a step that panics; Then the run is safe");
    project.run().ends(2, &["no nerve"]);
    let journal = project.read("journal");
    let order: Vec<_> = journal.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(order, ["lease memory", "lease inline", "teardown", "return inline", "return memory"]);
}

#[test]
fn no_more_leases_are_out_than_a_driver_has_capacity_for() {
    let project = leasing("leasing", "When every fault is tried; Then the run is safe");
    let project = project.env("RETRIAL_DRIVER_STORE", "disk");
    project.behave(&["a.feature", "--jobs", "6"]).ends(0, &["PASS"]);
    let (journal, mut out) = (project.read("journal"), BTreeSet::new());
    for words in journal.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
        match words[..] {
            ["lease", "disk", slot, ..] => assert!(["0", "1"].contains(&slot) && out.insert(slot), "{journal}"),
            ["return", "disk", slot, ..] => assert!(out.remove(slot)),
            _ => {}
        }
    }
    assert!(out.is_empty() && journal.contains("lease disk") && !journal.contains("memory"));
}

#[test]
fn asking_for_a_driver_too_early_is_no_reason_to_skip() {
    leasing("hasty", "Then the run is safe").run().ends(2, &["NO VERDICT", "leased only from `setup` to `teardown`"]);
}

#[test]
fn other_commands_skip_a_target_that_needs_a_driver() {
    let project = leasing("leasing", "");
    project.start(Command::new(HARNESS).args(["test", "leasing"])).ends(2, &["only `behave` leases drivers"]);
    assert_eq!(project.read("journal"), "");
}

fn tagged(tags: &[&str]) -> Project {
    let one = |tag: &&str| format!("{tag}\nScenario: {tag}\nGiven the target \"fixed\"\nThen the run is safe\n");
    feature(format!("Feature: F\n{}", tags.iter().map(one).collect::<String>())).env("JOURNAL", "journal")
}

#[test]
fn tags_go_by_the_active_drivers_and_do_not_choose_them() {
    let tags = ["@skip:memory", "@skip:durable", "@requires:disk", "@requires:durable", "@requires:inline"];
    for (store, expected) in [("", "skipped safe skipped skipped safe"), ("disk", "safe skipped safe safe safe")] {
        let run = tagged(&tags).env("RETRIAL_DRIVER_STORE", store).behave(&["a.feature", "--json"]);
        let verdicts = run.ends(0, &[]).lacks("warning").verdicts();
        assert_eq!(verdicts.iter().map(|row| row.rsplit(' ').next().unwrap()).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn an_unknown_name_in_a_tag_warns() {
    let warnings =
        ["warning: a.feature:2: `@skip:tape` names no driver", "a.feature:6: `@requires:magic`", "`durable`"];
    tagged(&["@skip:tape", "@requires:magic"]).run().ends(0, &warnings).ends(0, &["1 passed, 1 skipped"]);
}

#[test]
fn skipping_everything_is_no_pass() {
    let project = tagged(&["@skip:memory"]);
    project.run().ends(2, &["everything was skipped"]);
    assert_eq!(project.read("journal"), "");
}

#[test]
fn a_tag_that_says_capability_does_not_go_by_a_drivers_name() {
    let tags = ["@requires:capability:disk", "@requires:capability:durable", "@skip:capability:durable"];
    for (store, expected) in [("", "skipped skipped safe"), ("disk", "skipped safe skipped")] {
        let run = tagged(&tags).env("RETRIAL_DRIVER_STORE", store).behave(&["a.feature", "--json"]);
        let run = run.ends(0, &["`@requires:capability:disk` names no"]).lacks("durable` names no");
        let verdicts = run.verdicts();
        assert_eq!(verdicts.iter().map(|row| row.rsplit(' ').next().unwrap()).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn an_undefined_step_stops_the_run_only_if_its_scenario_is_not_skipped() {
    let text = "Feature: F\n@requires:disk\nScenario: A\nGiven the target \"fixed\"\nThen the disk spins\n\
        @requires:disk\nScenario: B\nGiven a disk\nScenario: C\nGiven the target \"fixed\"\nThen the run is safe\n";
    let project = || feature(text).env("JOURNAL", "journal");
    project().env("RETRIAL_DRIVER_STORE", "disk").run().ends(2, &["error: a.feature:5: undefined step"]).lacks("PASS");
    project().behave(&["a.feature:7"]).ends(2, &["everything was skipped"]);

    let warnings = [
        "warning: a.feature:5: in a skipped scenario: undefined step `Then the disk spins`",
        "warning: a.feature:7: this skipped scenario has no target",
    ];
    let run = project().behave(&["a.feature", "--json"]).ends(0, &warnings);
    assert_eq!(run.verdicts(), ["F: A 3 skipped", "F: C 9 safe"]);
}
