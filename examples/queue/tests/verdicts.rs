//! Confirms retrial's verdicts from the rows of the database that `DATABASE_URL` selects.
//!
//! A scenario's rows are gone after its teardown, so the `books_agree` invariant reads them and the report quotes it.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;

const FIXED: &str = "claim_with_outbox";
const RACE: &str = "concurrent_delivery@message1#1,switch@commit#1";

/// The selected database, which one test has to itself.
struct Database {
    postgres: Option<String>,
    /// The harness's temporary folder, where SQLite's files go.
    folder: TempDir,
    _turn: File,
}

impl Database {
    fn take() -> Self {
        let turn = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("example-queue.lock")).unwrap();
        turn.lock().unwrap();
        Self { postgres: std::env::var("DATABASE_URL").ok(), folder: TempDir::new().unwrap(), _turn: turn }
    }

    fn engine(&self) -> &str {
        if self.postgres.is_some() { "PostgreSQL" } else { "SQLite" }
    }

    fn harness(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_example-queue"));
        command.env("TMPDIR", self.folder.path());
        command
    }

    /// Runs the harness, which must succeed and leave nothing behind.
    fn run(&self, arguments: &[&str]) -> Output {
        let output = self.harness().args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(self.sandboxes(), [""; 0]);
        output
    }

    fn test(&self, arguments: &[&str]) -> Value {
        serde_json::from_slice(&self.run(&[&["test", "--json"], arguments].concat()).stdout).unwrap()
    }

    /// Checks that the fixed target leaves the right rows in `scenario`.
    fn assert_survives(&self, scenario: &str) {
        let target = &self.test(&[FIXED, "--scenario", scenario])["targets"][0];
        assert_eq!(target["verdict"], "safe");
        assert_eq!(target["invariants"][0]["result"], "pass");
    }

    /// The fixed target's trace in a scenario that it survives.
    fn trace(&self, scenario: &str) -> Value {
        self.assert_survives(scenario);
        let file = self.folder.path().join("trace.json");
        self.run(&["record", FIXED, "--scenario", scenario, "--out", file.to_str().unwrap()]);
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
    }

    /// Searches a buggy target, and returns the scenario in which both the ledger and the rows are wrong.
    fn counterexample(&self, buggy: &str, code: &str, rows: &str) -> String {
        let report = self.test(&[buggy, "--jobs", "3"]);
        let [result] = report["results"].as_array().unwrap().as_slice() else { panic!("not one story: {report:#}") };
        let [ledger, books] = result["findings"].as_array().unwrap().as_slice() else { panic!("{result:#}") };
        assert_eq!(ledger["code"], code);
        assert_eq!(books["details"]["error"], format!("{} holds {rows}", self.engine()));
        assert_eq!(ledger["details"]["scenarios"], books["details"]["scenarios"], "they disagree in some scenario");
        result["scenario"].as_str().unwrap().to_owned()
    }

    fn sandboxes(&self) -> Vec<String> {
        let mut names = match &self.postgres {
            Some(url) => query(url, "SELECT datname::text FROM pg_database"),
            None => {
                let entries = fs::read_dir(self.folder.path()).unwrap();
                entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
            }
        };
        names.retain(|name| name.starts_with("retrial_held_") || name.starts_with(".tmp"));
        names
    }
}

fn query(url: &str, sql: &'static str) -> Vec<String> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut connection = PgConnection::connect(url).await.unwrap();
        sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap()
    })
}

/// The calls of a site that are about the first deposit.
fn calls<'a>(trace: &'a Value, site: &str) -> Vec<&'a Value> {
    let operations = trace["operations"].as_array().unwrap().iter();
    operations.filter(|call| call["name"] == site && call["identity"] == "deposit-1").collect()
}

fn commits(trace: &Value) -> Vec<(&str, &str)> {
    let commits = calls(trace, "commit").into_iter();
    commits.map(|call| (call["worker"].as_str().unwrap(), call["body"].as_str().unwrap())).collect()
}

#[test]
fn a_blind_retry_of_a_commit_credits_twice() {
    let database = Database::take();
    let scenario = database.counterexample("retry_blindly", "duplicate_write", "2 entries for deposit-1");
    assert_eq!(scenario, "lost_acknowledgement@commit#1");
    database.assert_survives(&scenario);
}

#[test]
fn two_workers_that_check_first_credit_twice() {
    let database = Database::take();
    assert_eq!(database.counterexample("check_then_credit", "duplicate_write", "2 entries for deposit-1"), RACE);
}

#[test]
fn mail_after_the_commit_is_lost_and_the_outbox_sends_it() {
    let database = Database::take();
    let rows = "an entry for deposit-1, but no receipt went out";
    let trace = database.trace(&database.counterexample("mail_after_commit", "lost_write", rows));
    let senders: Vec<_> = calls(&trace, "Mailer::send_receipt").iter().map(|call| &call["worker"]).collect();
    assert_eq!(senders, ["settle"]);
}

#[test]
fn a_crash_or_a_cancellation_rolls_the_claim_back() {
    let database = Database::take();
    for scenario in ["crash@commit#1:before", "cancellation@commit#1:before"] {
        assert_eq!(commits(&database.trace(scenario)), [("A", "not_run"), ("A", "applied")], "{scenario}");
    }
}

#[test]
fn a_second_worker_waits_in_the_database_for_the_first_ones_commit() {
    let trace = Database::take().trace(RACE);
    assert_eq!(commits(&trace), [("A", "applied")]);

    let second = &trace["deliveries"][1];
    assert_eq!(second["actor"], "B");
    assert_eq!(second["ended"][1]["how"], "acknowledged");
    let moments = [&second["began"], &calls(&trace, "commit")[0]["began"], &second["ended"][0]];
    assert!(moments.is_sorted_by_key(|moment| moment["tick"].as_u64().unwrap()), "{moments:?}");
}

#[test]
fn the_waiting_worker_takes_over_when_the_first_one_crashes() {
    let trace = Database::take().trace(&format!("{RACE},crash@commit#1:before"));
    assert_eq!(commits(&trace), [("A", "not_run"), ("B", "applied")]);
}

#[test]
fn a_url_of_another_database_gives_no_verdict() {
    let output = Database::take().harness().args(["test", FIXED]).env("DATABASE_URL", "mysql://").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stdout).contains("Unset it to use SQLite"), "{output:?}");
}
