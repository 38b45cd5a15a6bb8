//! `run`, `init`, `--config` and the commands that the harness has too.

use std::fs;
use std::process::Command;

use crate::support::{Project, assert_says};

const SCRIPT: &str = "import os, urllib.request\nurllib.request.urlopen(os.environ['API'] + '/refunds', b'{}')";

fn rerun(project: &Project, report: &str) -> String {
    let line = report.lines().find_map(|line| line.trim().strip_prefix("rerun: ")).unwrap();
    project.expect(1, Command::new("sh").args(["-c", line]).current_dir(project.path("")))
}

#[test]
#[ignore = "needs Python"]
fn run_needs_no_file_and_its_rerun_line_works() {
    let project = Project::empty();
    project.write("agent.py", SCRIPT);
    let report = project.run(1, "run --http API --faults crash --timeout 60s -- python3 agent.py");
    assert_says(&rerun(&project, &report), &["UNSAFE  agent", "`POST /refunds` took effect twice"]);
    assert_says(&project.run(2, "run --http http://127.0.0.1:1 -- true"), &["--http VARIABLE=URL"]);
}

#[test]
#[ignore = "needs Python"]
fn paths_are_relative_to_the_file() {
    let project = Project::empty();
    fs::create_dir(project.path("sub dir")).unwrap();
    project.write("sub dir/agent.py", SCRIPT);
    project.write("sub dir/a.toml", "[target.my-job]\nrun = ['python3', 'agent.py']\ntimeout = '60s'\nhttp.API = {}");
    let with_file = |rest: &str| {
        let mut command = project.command("--config");
        command.arg("sub dir/a.toml").args(rest.split(' '));
        command
    };
    let report = project.expect(1, &mut with_file("test --faults crash --junit junit.xml --html report.html"));
    assert_says(&rerun(&project, &report), &["UNSAFE  my-job"]);
    assert_says(&project.read("report.html"), &["POST /refunds"]);
    project.expect(0, &mut with_file("record my-job --scenario crash@POST%20/refunds#1:after"));
    project.expect(0, &mut with_file("replay trace.json"));
    assert_says(&project.run(2, "test"), &["`retrial.toml` cannot be read", "retrial init"]);
}

#[test]
fn init_writes_a_file_that_opens_and_overwrites_nothing() {
    let project = Project::empty();
    project.run(0, "init");
    assert_says(&project.run(0, "list"), &["sample", "POST /v1/charges"]);
    project.write("retrial.toml", "mine");
    assert_says(&project.run(2, "init"), &["already exists"]);
    assert_eq!(project.read("retrial.toml"), "mine");
}

#[test]
fn init_changes_a_crate_wholly_or_not_at_all() {
    let (project, manifest) =
        (Project::empty(), "# mine\n[package]\nname = \"my-shop\"\nedition = \"2024\"\n\n[workspace]\n");
    fs::create_dir(project.path("src")).unwrap();
    project.write("src/lib.rs", "");
    project.write("Cargo.toml", manifest);
    assert_says(&project.run(2, "init --path nowhere"), &["is no checkout of retrial"]);
    project.expect(2, project.command("init").env("CARGO", "false"));
    assert!(project.read("Cargo.toml") == manifest && !project.path("tests").exists());

    project.run(0, "init");
    let after = project.read("Cargo.toml");
    assert_says(&after, &["# mine", "retrial = {", "default-features = false", "harness = false"]);
    assert_says(&project.read("tests/harness.rs"), &["use my_shop as _;", "#[agent_target]"]);
    project.run(2, "init");
    assert_eq!(project.read("Cargo.toml"), after);
}
