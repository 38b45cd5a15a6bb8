//! Runs a harness in a folder of its own, and checks how it ended.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const CASES: &str = env!("CARGO_BIN_EXE_cli_cases");

/// The harness with the conditions, and the options and faults around them.
pub const VERDICTS: &str = env!("CARGO_BIN_EXE_cli_verdicts");

/// The folder that a test's commands run in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// A command as a user's shell would start it, with none of cargo's or the terminal's variables.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("PWD", self.0.path());
        for name in ["CARGO_MANIFEST_DIR", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "RETRIAL_ARGS", "RUST_BACKTRACE"] {
            command.env_remove(name);
        }
        command
    }

    /// The harness of the cases, with arguments that are parted by spaces.
    pub fn harness(&self, arguments: &str) -> Command {
        let mut command = self.command(CASES);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.harness(arguments))
    }

    /// Runs the harness with the conditions.
    pub fn judge(&self, arguments: &str) -> Ran {
        Ran::of(self.command(VERDICTS).args(arguments.split_whitespace()))
    }

    /// Has that harness run one Gherkin scenario on `target`, whose steps are parted by "; ".
    pub fn behave(&self, target: &str, steps: &str, flags: &str) -> Ran {
        let steps = steps.replace("; ", "\n");
        self.write("a.feature", format!("Feature: F\nScenario: S\nGiven the target \"{target}\"\n{steps}\n"));
        self.judge(&format!("behave a.feature {flags}"))
    }

    /// A shell, in which `$HARNESS` is the harness of the cases.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", line]).env("HARNESS", CASES);
        command
    }
}

/// Runs the harness of the cases in a new folder.
pub fn run(arguments: &str) -> Ran {
    Folder::new().run(arguments)
}

/// Runs the harness with the conditions in a new folder.
pub fn judge(arguments: &str) -> Ran {
    Folder::new().judge(arguments)
}

/// A file or folder of this repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

/// A command that has ended.
pub struct Ran {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?} cannot be started: {error}"));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        Self { command: format!("{command:?}"), code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    fn expect(self, holds: bool, what: &str) -> Self {
        assert!(holds, "expected {what} of {}\nexit {:?}\n{}\n{}", self.command, self.code, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == Some(code);
        self.expect(holds, &format!("exit {code}"))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.stdout.contains(text);
        self.expect(holds, &format!("{text:?} in the output"))
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.expect(holds, &format!("no {text:?}"))
    }

    /// It exits 2 with `cause` on standard error, and does not panic.
    #[track_caller]
    pub fn refuses(self, cause: &str) -> Self {
        let holds = self.stderr.contains(cause);
        self.expect(holds, &format!("{cause:?} among the errors")).exits(2).never_says("panicked")
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// The first rerun line.
    #[track_caller]
    pub fn rerun(&self) -> &str {
        let line = self.stdout.lines().chain(self.stderr.lines()).find_map(|line| line.trim().strip_prefix("rerun: "));
        line.unwrap_or_else(|| panic!("no rerun line in\n{}\n{}", self.stdout, self.stderr))
    }
}

/// The text under `key` in each item of a JSON list.
pub fn texts<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}
