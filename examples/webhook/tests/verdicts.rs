//! Checks the verdicts against the server that `.ci/postgres` starts.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const BUGGY: &str = "dequeue_then_mail";
const FIXED: &str = "mail_then_dequeue";

/// Runs the harness, which must exit with `code` and leave no folder behind.
fn test(code: i32, arguments: &[&str], settings: &[(&str, &str)]) -> Value {
    // Every run numbers its ports from the same first one.
    let turn = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("example-webhook.lock")).unwrap();
    turn.lock().unwrap();
    let folder = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_example-webhook"));
    command.args(["test", "--json"]).args(arguments).env("TMPDIR", folder.path()).envs(settings.iter().copied());
    let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let target = &report["targets"][0];
    assert_eq!(report["exit_code"], code, "{target:#}");
    let names = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(names.filter(|name| name.starts_with(".tmp")).collect::<Vec<_>>(), [""; 0]);
    report
}

fn findings(report: &Value) -> Vec<&Value> {
    report["results"].as_array().unwrap().iter().flat_map(|result| result["findings"].as_array().unwrap()).collect()
}

fn assert_safe(flags: &[&str], settings: &[(&str, &str)]) {
    let report = test(0, &[&[FIXED], flags].concat(), settings);
    assert_eq!(findings(&report), [&Value::Null; 0]);
    assert_eq!(report["targets"][0]["verdict"], "safe");
    assert!(report["fault_count"].as_u64() > Some(0), "no fault fired");
}

/// The first of two free ports, below those that the system hands out.
fn two_free_ports() -> String {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    (15_000..20_000).find(|port| is_free(*port) && is_free(port + 1)).unwrap().to_string()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_receipt_that_is_dequeued_first_is_lost() {
    let report = test(0, &[BUGGY], &[]);
    let codes: Vec<_> = findings(&report).iter().map(|finding| &finding["code"]).collect();
    assert_eq!(codes, ["lost_write", "invariant_violated"]);
    assert_eq!(report["results"][0]["scenario"], "before_operation_failure@Mailer::send_receipt#1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_receipt_that_is_mailed_first_is_safe() {
    assert_safe(&["--max-scenarios", "150"], &[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restart_gets_its_fixed_port_back() {
    assert_safe(&["--faults", "crash", "--max-faults", "1", "--jobs", "2"], &[("FIRST_PORT", &two_free_ports())]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_worker_on_a_fixed_port_is_not_searched() {
    let arguments = [FIXED, "--faults", "concurrent_delivery", "--max-faults", "1", "--jobs", "2"];
    let report = test(1, &arguments, &[("FIRST_PORT", &two_free_ports())]);
    let parts: Vec<_> = findings(&report).iter().map(|finding| &finding["details"]["part"]).collect();
    assert_eq!(parts, ["second_worker"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_brisk_poll_is_no_hang_under_latency() {
    assert_safe(&["--faults", "latency", "--max-faults", "1"], &[("POLL_MS", "100")]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_database_may_be_behind_a_unix_socket() {
    let url = std::env::var("DATABASE_SOCKET_URL").expect("`.ci/postgres` sets it");
    assert_safe(&["--max-faults", "1"], &[("DATABASE_URL", &url)]);
}
