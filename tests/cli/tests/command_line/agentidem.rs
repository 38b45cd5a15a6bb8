//! Traces both ways, against the real AgentIdem from PyPI.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Folder, Ran};

const PACKAGE: &str = "agentidem==1.0.1";

const AGENT: &str = r#"
from agentidem import read, write

@read
def is_paid(id: str) -> bool:
    return True

@write(identity=lambda id: id)
def refund(id: str) -> int:
    return 1200

@write
def send(to: str, subject: str = "") -> None:
    pass

def once() -> None:
    is_paid("pay-1"); is_paid("pay-1"); refund("pay-1"); refund("pay-2"); send("ann"); send("bob")

def refunds_twice() -> None:
    refund("pay-1"); refund("pay-1")

def sends_twice() -> None:
    send("ann", subject="hello"); send("ann", subject="hello")

def fails() -> None:
    refund("pay-1"); raise ValueError("the ledger is closed")
"#;

/// A program of a virtual environment that has AgentIdem. The first test to get here makes it.
fn installed(program: &str) -> PathBuf {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE.replace("==", "-"));
    let lock = File::create(environment.with_file_name("agentidem.lock")).unwrap();
    lock.lock().unwrap();
    let done = environment.join("installed");
    if !done.exists() {
        Ran::of(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment)).exits(0);
        Ran::of(Command::new(environment.join("bin/pip")).args(["install", "--quiet", "--no-compile", PACKAGE]))
            .exits(0);
        File::create(done).unwrap();
    }
    environment.join("bin").join(program)
}

fn python(folder: &Folder, script: &str) -> Ran {
    Ran::of(folder.command(installed("python")).args(["-c", script])).exits(0)
}

#[test]
#[ignore = "it installs AgentIdem with pip"]
fn our_traces_load_in_agentidem_and_survive_being_saved_by_it() {
    let folder = Folder::new();
    folder.run("record codes::duplicate_write --scenario lost_acknowledgement@refund#1 --out twice.json").exits(0);
    folder.run("record agent --scenario before_operation_failure@ask_model,crash@mail --out agent.json").exits(0);
    folder.run("record awkward --out awkward.json").exits(0);
    folder.run("record secretive --out secretive.json").exits(0);
    let script = r#"
import json
from agentidem.trace import load_trace, save_trace
traces = {name: load_trace(f"{name}.json") for name in ["twice", "agent", "awkward", "secretive"]}
save_trace(traces["twice"], "theirs.json")
print(json.dumps({name: [[o.name, o.kind, o.identity, o.status, o.observation] for o in trace.operations]
                  for name, trace in traces.items()}))"#;
    let loaded = python(&folder, script).json();
    let refund = |observation| json!(["refund", "write", "pay-1", "success", observation]);
    assert_eq!(loaded["twice"], json!([refund("lost"), refund("received")]));
    assert_eq!(loaded["agent"][0], json!(["ask_model", "read", null, "failed", "failed"]));
    folder.run("check theirs.json").exits(1).says("`refund` took effect twice");
}

#[test]
#[ignore = "it installs AgentIdem with pip"]
fn check_reads_what_agentidem_records() {
    let folder = Folder::new();
    folder.write("shop.py", AGENT);
    for (target, code, text) in [
        ("shop:once", 0, "no duplicate among the 6 calls"),
        ("shop:refunds_twice", 1, "`refund` took effect twice for \"pay-1\""),
        ("shop:sends_twice", 1, r#"send("ann", "hello")  applied again"#),
    ] {
        Ran::of(folder.command(installed("agentidem")).args(["record", target, "--out", "theirs.json"])).exits(0);
        folder.run("check theirs.json").exits(code).says(text);
    }
}

#[test]
#[ignore = "it installs AgentIdem with pip"]
fn our_report_has_the_keys_that_scripts_for_agentidem_read() {
    let folder = Folder::new();
    folder.write("shop.py", AGENT);
    let theirs = |target| Ran::of(folder.command(installed("agentidem")).args(["test", target, "--json"])).json();
    let (our_failure, their_failure) = (folder.run("test always_fails --json").json(), theirs("shop:fails"));
    assert_has_keys(&our_failure, &their_failure, &[]);
    assert_has_keys(&our_failure["baseline_failure"], &their_failure["baseline_failure"], &[]);

    let ours = folder.run("test codes::duplicate_write --scenario lost_acknowledgement@refund#1 --json").json();
    let theirs = theirs("shop:refunds_twice");
    assert_eq!(ours["schema_version"], theirs["schema_version"]);
    assert_has_keys(&ours, &theirs, &[]);
    let mut results = theirs["results"].as_array().unwrap().iter();
    let their_result = results.find(|result| result["failed"] == true && result["safe"] == false).unwrap();
    assert_has_keys(&ours["results"][0], their_result, &["operation_index", "operation_name", "phase"]);
    assert_has_keys(&ours["results"][0]["duplicates"][0], &their_result["duplicates"][0], &[]);

    folder.write("baseline.json", ours["baseline"].to_string());
    python(&folder, "from agentidem.trace import load_trace; print(load_trace('baseline.json').operations[0].name)")
        .says("refund");
}

/// Panics unless `ours` has each key of `theirs`, with the same type.
#[track_caller]
fn assert_has_keys(ours: &Value, theirs: &Value, except: &[&str]) {
    for (key, value) in theirs.as_object().unwrap().iter().filter(|(key, _)| !except.contains(&key.as_str())) {
        assert_eq!(ours.get(key).map(std::mem::discriminant), Some(std::mem::discriminant(value)), "{key}");
    }
}
