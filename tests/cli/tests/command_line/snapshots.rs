//! The whole of what the terminal shows. `INSTA_UPDATE=always` rewrites the files in snapshots/.

use crate::support::{Folder, Ran, judge, run};

/// Leaves out what depends on the machine, or on how many scenarios the search can spare itself.
#[track_caller]
fn assert_shown(name: &str, ran: &Ran) {
    let filters = vec![
        (r"[\d,]+ scenarios?(,| in) [\d.]+ m?s", "N scenarios$1 TIME"),
        (r"(rerun\S*:) \S*(cli_\w+)", "$1 $2"),
        (r"\.rs:\d+", ".rs:LINE"),
        (r#"\{"nanos_since_epoch.*…"#, "TIME…"),
        (r"\x1b", "ESC"),
    ];
    insta::with_settings!({ filters => filters, omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, format!("exit {}\n{}{}", ran.code.unwrap(), ran.stdout, ran.stderr));
    });
}

#[test]
fn every_verdict() {
    let targets = "safe::run racy known mended setup_fails skips_itself";
    assert_shown("verdicts", &run(&format!("test {targets} --max-faults 1")));
}

#[test]
fn every_condition() {
    assert_shown("conditions", &judge("test conditions"));
}

#[test]
fn the_faults_of_messages_statuses_stops_and_clocks() {
    assert_shown("faults", &judge("test faults --max-faults 1"));
}

#[test]
fn states_payloads_and_batches() {
    assert_shown("options", &judge("test options::state options::payload options::batch batch_resent"));
}

#[test]
fn long_stories_and_their_help() {
    assert_shown("stories", &judge("test poll_of_two_calls long_arguments help"));
}

#[test]
fn colour() {
    let scenario = "test racy --scenario concurrent_delivery,switch@refund";
    assert_shown("colour", &Ran::of(Folder::new().harness(scenario).env("CLICOLOR_FORCE", "1")));
}

#[test]
fn a_saved_trace() {
    let folder = Folder::new();
    folder.judge("record options::payload --scenario timeout@pay").exits(0);
    assert_shown("check", &folder.judge("check trace.json"));
}

#[test]
fn a_gherkin_scenario() {
    let steps = "And \"ship\" has an outage; Then \"ship\" takes effect once";
    assert_shown("behave", &Folder::new().behave("faults::outage", steps, ""));
}

#[test]
fn a_mistake() {
    assert_shown("mistake", &run("test racyy"));
}
