//! `behave`, from the outside.

mod agent;
mod drivers;
mod files;
mod mistakes;
mod own_steps;
mod schema;
mod verdicts;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const HARNESS: &str = env!("CARGO_BIN_EXE_behave_fixture");

/// A folder to run the harness in.
struct Project {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

struct Run {
    code: i32,
    stdout: String,
    /// Both streams.
    text: String,
}

/// A project whose `a.feature` holds `content`.
fn feature(content: impl AsRef<[u8]>) -> Project {
    Project { folder: TempDir::new().unwrap(), variables: Vec::new() }.file("a.feature", content)
}

/// A project with one scenario. Its target is on line 3, and these steps, parted by "; ", follow a line each.
fn scenario(target: &str, steps: &str) -> Project {
    feature(format!("Feature: F\nScenario: S\nGiven the target \"{target}\"\n{}\n", steps.replace("; ", "\n")))
}

impl Project {
    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    fn run(&self) -> Run {
        self.behave(&["a.feature"])
    }

    fn behave(&self, arguments: &[&str]) -> Run {
        self.start(Command::new(HARNESS).arg("behave").args(arguments))
    }

    fn enter<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(self.folder.path())
    }

    fn start(&self, command: &mut Command) -> Run {
        let output = self.enter(command).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let text = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
        Run { code: output.status.code().unwrap(), stdout, text }
    }
}

impl Run {
    /// Checks the exit code, and that each of `parts` was printed.
    #[track_caller]
    fn ends(self, code: i32, parts: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}", self.text);
        for part in parts {
            assert!(self.text.contains(part), "`{part}` is not in:\n{}", self.text);
        }
        self
    }

    #[track_caller]
    fn lacks(self, part: &str) -> Self {
        assert!(!self.text.contains(part), "`{part}` is in:\n{}", self.text);
        self
    }

    /// The name, line and verdict of each scenario in a JSON report.
    fn verdicts(&self) -> Vec<String> {
        let report: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.text));
        let row = |row: &Value| format!("{} {} {}", row["name"], row["line"], row["verdict"]).replace('"', "");
        report["targets"].as_array().unwrap().iter().map(row).collect()
    }
}
