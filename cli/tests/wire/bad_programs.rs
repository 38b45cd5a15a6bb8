//! Programs that cannot be tested get a clear message, and leave nothing running.

use crate::support::{Project, assert_says};

const WIRE: &str = "http.API = {}";
const MESSAGE: &str = "messages = [{ route = 'POST /' }]";
const SLEEPERS: &str = "sleep infinity & echo $$ $! >> ids";

#[test]
fn a_missing_program_is_named() {
    let text = Project::new(&format!("run = ['no-such-program']\n{WIRE}")).run(2, "test");
    assert_says(&text, &["`no-such-program` cannot be started: No such file"]);
}

#[test]
fn a_program_that_ignores_its_variable_has_no_verdict() {
    for program in ["true", "false"] {
        let text = Project::new(&format!("run = ['{program}']\n{WIRE}")).run(2, "test");
        assert_says(&text, &["NO VERDICT", "no request came through `API`"]);
    }
}

#[test]
fn a_service_that_never_listens_shows_its_output() {
    let project = Project::new(&format!("serve = '{SLEEPERS}; echo waiting for redis; wait'\n{MESSAGE}\n{WIRE}"));
    assert_says(&project.run(2, "test --timeout 2s"), &["did not listen on `$PORT` within 2s", "| waiting for redis"]);
    project.assert_ended();
    let project = Project::new(&format!("serve = 'echo no config >&2; exit 3'\n{MESSAGE}\n{WIRE}"));
    assert_says(&project.run(2, "test"), &["the service ended with exit code 3: no config"]);
}

#[test]
fn a_job_that_hangs_or_floods_is_killed_with_its_children() {
    for (rest, last) in [("echo stuck; wait", "| stuck"), ("yes flood", "| flood")] {
        let project = Project::new(&format!("run = '{SLEEPERS}; {rest}'\n{WIRE}"));
        let text = project.run(1, "test --timeout 2s");
        assert_says(&text, &["error[hang]", last]);
        assert!(text.len() < 5_000, "{text}");
        project.assert_ended();
    }
}

#[test]
fn ctrl_c_tears_down_and_leaves_nothing() {
    let hooks = format!("prepare = '{SLEEPERS}'\nteardown = 'touch torn'");
    let project = Project::new(&format!("run = '{SLEEPERS}; touch ready; while :; do sleep 1; done'\n{hooks}\n{WIRE}"));
    project.interrupt();
    project.assert_ended();
    assert!(project.path("torn").exists());
}

#[test]
#[ignore = "needs Python"]
fn a_rule_that_names_a_missing_field_gives_no_verdict() {
    let rule = "http.API.sites = [{ route = 'POST /charges', identity = 'body.ordr' }]";
    let text = Project::new(&format!("run = py(job.py, 'check']\n{rule}")).run(2, "test --max-faults 0 --timeout 60s");
    assert_says(&text, &["a call of `POST /charges` lacks `body.ordr`"]);
}

#[test]
#[ignore = "needs Python"]
fn a_key_that_no_call_has_is_named_beside_the_duplicate() {
    let rule = "http.API.sites = [{ route = 'POST /charges', key = 'header.Idempotency_Key' }]";
    let text =
        Project::new(&format!("run = py(job.py, 'graceful']\n{rule}")).run(1, "test --faults crash --timeout 60s");
    assert_says(&text, &["has no key if it lacks `header.Idempotency_Key`"]);
}

#[test]
fn likely_slips_are_named() {
    let project = Project::new("run = 'true'\n[target.t.http.API.sites]\nroute = 'POST /'");
    assert_says(&project.run(2, "test"), &["retrial.toml:3", "double brackets"]);
    assert_says(&project.run(2, "run --http A,B -- true"), &["`A,B` is neither a variable's name nor a host"]);
}
