//! Runs the straining targets through the harness, and checks what it makes of them.

mod chance;
mod clean;
mod kills;
mod leaks;
mod pools;
mod restarts;
mod unruly;
mod verdicts;
mod waits;

use std::process::Command;

use serde_json::Value;

fn strain(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_strain"));
    command.args(["test", "--json"]).args(arguments);
    command
}

struct Report(Value);

impl Report {
    fn of(command: &mut Command) -> Self {
        Self::read(&command.output().unwrap())
    }

    fn read(output: &std::process::Output) -> Self {
        let json: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"));
        assert_eq!(json["exit_code"].as_i64(), output.status.code().map(i64::from));
        Self(json)
    }

    fn verdict(&self) -> &str {
        self.0["targets"][0]["verdict"].as_str().unwrap()
    }

    /// Each finding, with the result that holds it.
    fn findings(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let results = self.0["results"].as_array().unwrap().iter();
        results.flat_map(|result| result["findings"].as_array().unwrap().iter().map(move |finding| (finding, result)))
    }

    fn find(&self, code: &str) -> (&Value, &Value) {
        self.findings().find(|(finding, _)| finding["code"] == code).unwrap_or_else(|| panic!("no {code} in {self}"))
    }

    fn codes(&self) -> Vec<&str> {
        self.findings().map(|(finding, _)| finding["code"].as_str().unwrap()).collect()
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.findings()
            .try_for_each(|(finding, result)| writeln!(f, "{}: {}", result["scenario"], finding["message"]))?;
        write!(f, "{}", self.0["targets"][0]["reasons"])
    }
}
