//! Which waits take real time, and what the verdict says of a thread that is left waiting.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

use crate::clean::assert_clean;
use crate::{Report, strain};

#[test]
fn a_blocking_wait_of_minutes_fits_in_a_short_time_limit() {
    for target in ["silent_channel", "silent_condition", "silent_socket", "backoff_of_minutes"] {
        assert_clean(&mut strain(&[target, "--timeout", "5s"]));
    }
}

#[test]
fn a_thread_that_ends_within_a_day_or_waits_for_work_leaves_nothing_open() {
    for target in ["thread_that_outsleeps_the_scenario", "thread_that_waits_for_work"] {
        let assumes = assert_clean(&mut strain(&[target])).0["targets"][0]["assumes"].to_string();
        assert!(!assumes.contains("25 hours"), "{target}: {assumes}");
    }
}

#[test]
#[ignore = "slow"]
fn a_server_on_a_unix_socket_in_another_process_is_waited_for() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("echo");
    let listener = UnixListener::bind(&path).unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || {
                let mut byte = [0];
                stream.read_exact(&mut byte)?;
                // Longer than the engine waits before it takes a reply for blocked.
                thread::sleep(Duration::from_millis(300));
                stream.write_all(&byte)
            });
        }
    });
    for target in ["blocking_unix_client", "async_unix_client"] {
        assert_clean(strain(&[target]).env("ECHO_SOCKET", &path));
    }
}

#[test]
#[ignore = "slow"]
fn a_server_that_was_running_already_is_waited_for_in_real_time() {
    let mut server =
        Command::new(env!("CARGO_BIN_EXE_strain")).arg("--slow-server").stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let [answered, unanswered, awaited] =
        ["process_inside_a_site", "leaves_a_request_unanswered", "background_waits_long_outside_a_site"]
            .map(|target| Report::of(strain(&[target]).env("SLOW_SERVER", &address)));
    server.kill().and_then(|()| server.wait()).unwrap();
    assert_eq!((answered.verdict(), answered.codes()), ("safe", vec![]), "{answered}");
    assert!(unanswered.0["targets"][0]["assumes"].to_string().contains("without a reply from another process"));
    assert_eq!(awaited.codes(), ["not_searched"], "{awaited}");
}

#[test]
#[ignore = "needs strace"]
fn under_another_tracer_a_child_keeps_the_real_time_and_that_is_a_condition() {
    let mut traced = Command::new("strace");
    traced.args(["-f", "-e", "trace=none", "-o", "/dev/null", env!("CARGO_BIN_EXE_strain")]);
    let report = Report::of(traced.args(["test", "--json", "children::is_not_timed_out", "--timeout", "60s"]));
    assert_eq!(report.codes(), ["real_clock"], "{report}");
    assert!(report.to_string().contains("ptrace is refused"), "{report}");
}
