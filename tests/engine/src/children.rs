//! Child processes, and the processes that those leave behind.

use std::io::{Read, Result};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use retrial::agent_target;
use tokio::time::timeout;

use crate::sites::{keyed, keyed_async};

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

#[agent_target(faults = [timeout], max_faults = 1)]
fn late_word_on_a_socket_is_no_deadlock() -> Result<()> {
    let (mut ours, theirs) = UnixStream::pair()?;
    Command::new("sh").args(["-c", "(sleep 0.2; printf late) &"]).stdout(OwnedFd::from(theirs)).status()?;
    ours.read_exact(&mut [0; 4])?;
    keyed("a")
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
