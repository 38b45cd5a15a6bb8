use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// The interpreter itself, as a version manager's stand-in for it is slow.
static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
});

/// A folder with a `retrial.toml`, and one for temporary files.
pub struct Project {
    folder: TempDir,
    is_isolated: bool,
}

impl Project {
    /// Has one target, `t`, with these keys. `py(job.py` starts the list that runs one of the programs.
    pub fn new(keys: &str) -> Self {
        let project = Self::empty();
        let with_python = || keys.replace(".py", ".py'").replace("py(", &format!("['{}', '{PROGRAMS}/", *PYTHON));
        let keys = if keys.contains("py(") { with_python() } else { keys.to_owned() };
        project.write("retrial.toml", &format!("[target.t]\n{keys}"));
        project
    }

    pub fn empty() -> Self {
        let project = Self { folder: TempDir::new().unwrap(), is_isolated: false };
        fs::create_dir(project.path("tmp")).unwrap();
        project
    }

    /// Its commands run in a network namespace that has only loopback, so that it may name other hosts.
    pub fn isolated(self) -> Self {
        Self { is_isolated: true, ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let isolation = if self.is_isolated { &["bwrap", "--dev-bind", "/", "/", "--unshare-net"][..] } else { &[] };
        let words = [isolation, &[env!("CARGO_BIN_EXE_retrial")]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.args(arguments.split_whitespace()).current_dir(self.path("")).env("TMPDIR", self.path("tmp"));
        command.env("XDG_STATE_HOME", self.path("state"));
        command.env_remove("CARGO_MANIFEST_DIR").env_remove("CARGO");
        command
    }

    /// Checks the exit code and that no temporary file is left, and gives the output.
    pub fn expect(&self, code: i32, command: &mut Command) -> String {
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{text}");
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0, "{text}");
        text
    }

    pub fn run(&self, code: i32, arguments: &str) -> String {
        self.expect(code, &mut self.command(arguments))
    }

    /// Searches single faults of these kinds, and gives each finding's code and scenario.
    pub fn findings(&self, code: i32, faults: &str) -> Vec<String> {
        let text = self.run(code, &format!("test --json --timeout 60s --max-faults 1 --faults {faults}"));
        let report: Value = serde_json::from_str(&text).unwrap();
        assert!(report["fault_count"].as_u64() > Some(0), "{text}");
        let of_result = |result: &Value| {
            let findings = result["findings"].as_array().unwrap().iter();
            findings.map(|it| format!("{} {}", it["code"], result["scenario"]).replace('"', "")).collect::<Vec<_>>()
        };
        report["results"].as_array().unwrap().iter().flat_map(of_result).collect()
    }

    /// The calls of a run with no fault.
    pub fn calls(&self) -> Vec<Value> {
        self.run(0, "record t --timeout 60s");
        serde_json::from_str::<Value>(&self.read("trace.json")).unwrap()["operations"].as_array().unwrap().clone()
    }

    /// What a run with no fault leaves in the file `answer`.
    pub fn answer(&self) -> String {
        self.calls();
        self.read("answer").trim().to_owned()
    }

    /// Starts a search, presses Ctrl-C once the program has written the file `ready`, and waits for the end.
    pub fn interrupt(&self) {
        let mut search = self.command("test --timeout 60s").stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| self.path("ready").exists());
        rustix::process::kill_process(rustix::process::Pid::from_child(&search), rustix::process::Signal::INT).unwrap();
        assert_eq!(search.wait().unwrap().code(), Some(2));
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0);
    }

    /// Checks that the processes whose ids are in the file `ids` have ended.
    pub fn assert_ended(&self) {
        let ids = self.read("ids");
        assert!(!ids.is_empty());
        let has_ended =
            |id| fs::read_to_string(format!("/proc/{id}/stat")).ok().is_none_or(|stat| stat.contains(") Z "));
        wait_until(|| ids.split_whitespace().all(has_ended));
    }
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

/// One of the programs as an upstream, which prints its address.
pub struct Upstream {
    child: Child,
    pub url: String,
}

impl Upstream {
    pub fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new(&*PYTHON);
        command.args(arguments).current_dir(PROGRAMS).env_remove("PORT").stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, url }
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}

/// The kind and the name of each of `calls`.
pub fn sites(calls: &[Value]) -> Vec<String> {
    calls.iter().map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap())).collect()
}

pub const NONE: [&str; 0] = [];
