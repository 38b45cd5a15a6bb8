//! Launches a harness binary, and reads its report.

use std::collections::BTreeMap;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
pub struct Report {
    pub targets: Vec<Summary>,
    results: Vec<Shown>,
}

#[derive(Debug, Deserialize)]
pub struct Summary {
    pub target: String,
    pub verdict: String,
    pub conditions: Vec<String>,
    pub scenarios: u64,
    pub faults_fired: BTreeMap<String, u64>,
}

/// A scenario that a finding shows.
#[derive(Debug, Deserialize)]
pub struct Shown {
    pub target: String,
    pub scenario: String,
    findings: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub code: String,
    pub severity: String,
    pub message: String,
    pub details: Details,
}

#[derive(Debug, Deserialize)]
pub struct Details {
    site: Option<String>,
    invariant: Option<String>,
    pub faults: usize,
    pub rerun: String,
}

impl Finding {
    /// A strict condition has the severity of an error, and is none.
    pub fn is_error(&self) -> bool {
        self.severity == "error" && !self.message.starts_with("safe only if")
    }

    /// The code, and the site or invariant that it is about.
    pub fn label(&self) -> String {
        let subject = self.details.invariant.as_ref().or(self.details.site.as_ref());
        format!("{}({})", self.code, subject.map_or("", String::as_str))
    }
}

impl Report {
    pub fn of(command: &mut Command) -> Self {
        serde_json::from_value(json(command)).unwrap()
    }

    pub fn findings(&self) -> impl Iterator<Item = (&Shown, &Finding)> {
        self.results.iter().flat_map(|shown| shown.findings.iter().map(move |finding| (shown, finding)))
    }

    pub fn shown_of(&self, summary: &Summary) -> impl Iterator<Item = &Shown> {
        self.results.iter().filter(|shown| shown.target == summary.target)
    }

    pub fn findings_of(&self, summary: &Summary) -> impl Iterator<Item = &Finding> {
        self.shown_of(summary).flat_map(|shown| &shown.findings)
    }
}

pub fn json(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{command:?}: {error}: {output:?}"))
}

/// A command that does not look launched by cargo, so that rerun lines name the binary and build nothing.
pub fn launch(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO")) {
        command.env_remove(name);
    }
    command
}

pub fn corpus(arguments: &[&str]) -> Command {
    let mut command = launch(env!("CARGO_BIN_EXE_corpus"));
    command.args(arguments);
    command
}

/// How many times to do something: `default`, unless the environment asks for more.
pub fn count_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().expect(variable))
}

/// Whether the environment asks for the searches that take long.
pub fn is_full() -> bool {
    count_from("CORPUS_FULL", 0) > 0
}

/// Leaves what is the same in every run.
pub fn remove_ids_and_times(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_ids_and_times),
        Value::Object(fields) => {
            fields.retain(|name, _| !["run_id", "duration_s"].contains(&name.as_str()));
            fields.values_mut().for_each(remove_ids_and_times);
        }
        _ => {}
    }
}
