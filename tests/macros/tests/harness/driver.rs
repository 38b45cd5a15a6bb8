//! Runs the harness binary and reads what it writes.

use std::process::{Command, Output};

use serde_json::Value;

pub fn harness(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_macro-shapes")).args(arguments).output().unwrap()
}

pub fn json(arguments: &[&str]) -> Value {
    let output = harness(&[arguments, &["--json"]].concat());
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

pub struct Trace(pub Value);

pub fn record(target: &str, scenario: &str) -> Trace {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let output = harness(&["record", target, "--scenario", scenario, "--out", path.to_str().unwrap()]);
    let text = std::fs::read(&path).unwrap_or_else(|_| panic!("{target} under {scenario}: {output:?}"));
    Trace(serde_json::from_slice(&text).unwrap())
}

impl Trace {
    /// Reads and writes, and after them tasks, gates and events.
    pub fn calls(&self) -> impl Iterator<Item = &Value> {
        ["operations", "records"].into_iter().filter_map(|list| self.0[list].as_array()).flatten()
    }

    pub fn first(&self, name: &str) -> &Value {
        self.calls().find(|call| call["name"] == name).unwrap_or_else(|| panic!("no call of {name} in {}", self.0))
    }

    /// `field` of every call of `name`.
    pub fn each(&self, name: &str, field: &str) -> Value {
        self.calls().filter(|call| call["name"] == name).map(|call| call[field].clone()).collect()
    }

    /// How the first delivery ended.
    pub fn ending(&self) -> &Value {
        &self.0["deliveries"][0]["ended"][1]
    }
}
