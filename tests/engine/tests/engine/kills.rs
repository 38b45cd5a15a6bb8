//! Compares the `crash` fault with a real SIGKILL of the same code.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

fn really_killed(case: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_really-killed")).arg(case).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn simulated(case: &str, scenario: &str, isolation: &str) -> Value {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("trace.json");
    let mut command = Command::new(env!("CARGO_BIN_EXE_strain"));
    command.args(["record", "kills::victim", "--scenario", scenario, "--out"]).arg(&file);
    let output = command.env("KILL_CASE", case).env("RETRIAL_ISOLATION", isolation).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let trace: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    trace["operations"].as_array().unwrap().iter().find(|call| call["name"] == "observe").unwrap()["result"].clone()
}

/// Each case, with what a kill leaves, and what is seen while the process lives on.
macro_rules! expect {
    ($($case:ident => $killed:literal, $alive:literal;)+) => {$(
        #[test]
        fn $case() {
            let case = stringify!($case);
            assert_eq!(really_killed(case), $killed);
            for isolation in ["fork", "exec"] {
                assert_eq!(simulated(case, "crash@keyed#1:before", isolation), $killed, "{isolation}");
                assert_eq!(simulated(case, "crash@keyed#1:after", isolation), $killed, "{isolation}");
                assert_eq!(simulated(case, "baseline", isolation), $alive, "{isolation}");
            }
        }
    )+};
}

expect! {
    buffered_writer => "log=flushed", "log=flushed+buffered";
    temporary_file => "scratch=half", "";
    guard_that_removes => "lock=mine", "";
    guard_that_renames => "draft=new final=old", "final=new";
    guard_that_overwrites => "state=running", "state=stopped";
    guard_that_ends_a_child => "running", "ended";
    file_lock => "free", "held";
    file_lock_of_a_stuck_thread => "free", "held";
    connection => "hello, closed", "hello goodbye, closed";
    unix_connection => "hello, closed", "hello goodbye, closed";
    connection_of_a_stuck_thread => "hello, closed", "hello, open";
    port_of_a_stuck_thread => "free", "held";
}
