//! Child processes, and the processes that those leave behind.

use std::io::{Read, Result};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use retrial::{Trace, agent_target, write};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::sites::{keyed, keyed_async, plain};

const LIMIT: Duration = Duration::from_secs(5);

#[agent_target(faults = [timeout], max_faults = 1)]
async fn is_not_timed_out() -> Result<()> {
    let status = tokio::process::Command::new("sleep").arg("0.1").status();
    timeout(LIMIT, status).await.expect("a child process is not timed out")?;
    keyed_async("a").await
}

/// It exits at once, and a process in a group of its own prints later. A sandbox's `init` outlives it in that way.
fn launcher() -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", "setsid sh -c 'sleep 0.2; printf late' &"]);
    shell
}

fn await_late_output() -> Result<()> {
    assert_eq!(launcher().output()?.stdout, b"late");
    Ok(())
}

#[agent_target(prepare = await_late_output, faults = [timeout], max_faults = 1)]
fn late_output_is_no_deadlock() -> Result<()> {
    await_late_output()?;
    keyed("a")
}

#[agent_target(faults = [timeout], max_faults = 1)]
async fn late_output_is_not_timed_out() -> Result<()> {
    let output = timeout(LIMIT, tokio::process::Command::from(launcher()).output()).await;
    assert_eq!(output.expect("late output is not timed out")?.stdout, b"late");
    keyed_async("a").await
}

/// Gives a socket on which a daemon speaks later. That has neither the child's group nor its environment.
fn late_word() -> Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let script = "setsid env -i /bin/sh -c 'sleep 0.2; printf late' 2>/dev/null &";
    Command::new("sh").args(["-c", script]).stdout(OwnedFd::from(theirs)).status()?;
    Ok(ours)
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn late_word_on_a_socket_is_no_deadlock() -> Result<()> {
    late_word()?.read_exact(&mut [0; 4])?;
    keyed("a")
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn late_word_on_a_socket_is_not_timed_out() -> Result<()> {
    let mut socket = late_word()?;
    socket.set_read_timeout(Some(LIMIT))?;
    socket.read_exact(&mut [0; 4]).expect("a late word is not timed out");
    keyed("a")
}

/// What a child has started dies some time after the child, as in a sandbox.
fn hang_up_follows_a_kill(_: &Trace) {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let script = "(printf up; sleep 0.2) 2>/dev/null & exec sleep 60";
    let mut child = Command::new("sh").args(["-c", script]).stdout(OwnedFd::from(theirs)).spawn().unwrap();
    ours.read_exact(&mut [0; 2]).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    ours.set_read_timeout(Some(LIMIT)).unwrap();
    assert_eq!(ours.read(&mut [0]).ok(), Some(0));
}

#[agent_target(invariants = [hang_up_follows_a_kill], faults = [timeout], max_faults = 1)]
fn invariant_waits_for_the_end_of_a_killed_child() -> Result<()> {
    keyed("a")
}

/// Writes once, and has `script` make the file that says so. It starts last, so that no call waits for it.
fn write_and_have_it_noted(folder: &TempDir, script: &str) -> Result<()> {
    if folder.path().join("done").exists() {
        return keyed("b");
    }
    plain("a")?;
    let result = keyed("b");
    leave_running(folder, script)?;
    result
}

fn leave_running(folder: &TempDir, script: &str) -> Result<()> {
    Command::new("sh").args(["-c", script]).current_dir(folder).spawn().map(drop)
}

#[agent_target(setup = TempDir::new, faults = [before_operation_failure], max_faults = 1)]
fn child_ends_before_the_redelivery(folder: &TempDir) -> Result<()> {
    write_and_have_it_noted(folder, "sleep 0.2; touch done")
}

#[agent_target(setup = TempDir::new, faults = [before_operation_failure], max_faults = 1)]
fn descendant_ends_before_the_redelivery(folder: &TempDir) -> Result<()> {
    write_and_have_it_noted(folder, "(sleep 0.2; touch done) >/dev/null 2>&1 &")
}

fn mail_was_sent(folder: &TempDir, _: &Trace) {
    assert!(folder.path().join("sent").exists());
}

fn no_mail_was_sent(folder: &TempDir, _: &Trace) {
    assert!(!folder.path().join("sent").exists());
}

#[agent_target(setup = TempDir::new, invariants = [mail_was_sent], faults = [timeout], max_faults = 1)]
fn unawaited_child_meets_an_invariant(folder: &TempDir) -> Result<()> {
    keyed("a")?;
    leave_running(folder, "sleep 0.2; touch sent")
}

#[agent_target(setup = TempDir::new, invariants = [no_mail_was_sent], max_faults = 0)]
fn unawaited_child_breaks_an_invariant(folder: &TempDir) -> Result<()> {
    keyed("a")?;
    leave_running(folder, "sleep 0.2; touch sent")
}

#[agent_target(setup = TempDir::new, invariants = [no_mail_was_sent], max_faults = 0)]
fn unawaited_descendant_breaks_an_invariant(folder: &TempDir) -> Result<()> {
    keyed("a")?;
    leave_running(folder, "(sleep 0.2; touch sent) >/dev/null 2>&1 &")
}

#[write(identity = "a", key = "a")]
fn start_long_job() -> Result<Child> {
    Command::new("sleep").arg("600").spawn()
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn leaves_its_child_running() -> Result<()> {
    start_long_job().map(drop)
}

#[agent_target(max_faults = 0)]
fn leaves_its_child_computing() -> Result<()> {
    keyed("a")?;
    Command::new("sh").args(["-c", "while :; do :; done"]).spawn().map(drop)
}

/// Panics if a child's wall clock is not the scenario's.
#[agent_target(faults = [timeout], max_faults = 1)]
fn child_has_the_same_date() -> Result<()> {
    let own = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos();
    for _ in 0..2 {
        let (before, output, after) = (own(), Command::new("date").arg("+%s%N").output()?, own());
        let childs = String::from_utf8_lossy(&output.stdout).trim().parse().unwrap();
        assert!((before..=after).contains(&childs), "{before} {childs} {after}");
        std::thread::sleep(Duration::from_secs(3600));
    }
    keyed("a")
}

#[agent_target(faults = [crash], max_faults = 1)]
fn crash_leaves_its_child_running() -> Result<()> {
    let mut child = start_long_job()?;
    child.kill().and_then(|()| child.wait()).map(drop)
}

#[agent_target(max_faults = 0)]
async fn blocking_task_hears_a_late_word() -> Result<()> {
    keyed_async("a").await?;
    tokio::task::spawn_blocking(|| {
        let mut socket = late_word()?;
        socket.set_read_timeout(Some(LIMIT))?;
        socket.read_exact(&mut [0; 4])?;
        plain("b").and(plain("b"))
    });
    Ok(())
}

#[agent_target(max_faults = 0)]
async fn blocking_task_goes_on_after_its_child() -> Result<()> {
    keyed_async("a").await?;
    tokio::task::spawn_blocking(|| {
        Command::new("sleep").arg("0.2").status()?;
        plain("b").and(plain("b"))
    });
    Ok(())
}

fn start_daemon() -> Result<()> {
    Command::new("sh").args(["-c", "sleep 600 >/dev/null 2>&1 &"]).status().map(drop)
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn sleeps_long_beside_a_daemon() -> Result<()> {
    start_daemon()?;
    std::thread::sleep(Duration::from_secs(3600));
    keyed("a")
}

#[agent_target(max_faults = 0)]
async fn is_stuck_beside_a_daemon() -> Result<()> {
    start_daemon()?;
    keyed_async("a").await?;
    std::future::pending().await
}

/// Both pipes stay open, but no other process can write to either.
#[agent_target(max_faults = 0)]
fn is_stuck_after_its_child_has_gone() -> Result<()> {
    let (mut reader, _writer) = std::io::pipe()?;
    let mut child = Command::new("true").stdout(Stdio::piped()).spawn()?;
    child.wait()?;
    keyed("a")?;
    reader.read_exact(&mut [0])
}
