//! Blocking waits: those for time must take none, and those for another process must last.

use std::io::{ErrorKind, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use retrial::agent_target;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::sites::{keyed, keyed_async};

const LONG: Duration = Duration::from_secs(600);

/// Checks that `wait` gives up, and that the scenario's clock has then moved by its length.
fn outwait(wait: impl FnOnce() -> bool) -> Result<()> {
    let start = Instant::now();
    assert!(wait(), "the wait did not time out");
    assert_eq!(start.elapsed().as_secs(), LONG.as_secs());
    keyed("a")
}

#[agent_target(faults = [crash, timeout])]
fn silent_channel() -> Result<()> {
    let (_sender, receiver) = mpsc::channel::<()>();
    outwait(|| receiver.recv_timeout(LONG) == Err(mpsc::RecvTimeoutError::Timeout))
}

#[agent_target(faults = [crash, timeout])]
fn silent_condition() -> Result<()> {
    let lock = Mutex::new(());
    outwait(|| Condvar::new().wait_timeout(lock.lock().unwrap(), LONG).unwrap().1.timed_out())
}

#[agent_target(setup = || TcpListener::bind("127.0.0.1:0"), faults = [crash, timeout])]
fn silent_socket(peer: &TcpListener) -> Result<()> {
    let mut stream = TcpStream::connect(peer.local_addr()?)?;
    stream.set_read_timeout(Some(LONG))?;
    stream.write_all(b"?")?;
    outwait(|| stream.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
}

#[agent_target(faults = [crash, timeout, lost_acknowledgement])]
fn backoff_of_minutes() {
    let mut backoff = LONG;
    while keyed("a").is_err() {
        let start = Instant::now();
        thread::sleep(backoff);
        assert!(start.elapsed() >= backoff);
        backoff *= 2;
    }
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn thread_that_outsleeps_the_scenario() -> Result<()> {
    thread::spawn(|| thread::sleep(LONG * 100));
    keyed("a")
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn thread_that_waits_for_work() -> Result<()> {
    let (sender, jobs) = mpsc::channel::<()>();
    thread::spawn(move || jobs.recv());
    std::mem::forget(sender);
    keyed("a")
}

fn echo_socket() -> String {
    std::env::var("ECHO_SOCKET").unwrap_or_else(|_| retrial::skip("ECHO_SOCKET names no server"))
}

#[agent_target(setup = echo_socket, faults = [timeout, crash, concurrent_delivery], max_faults = 1)]
fn blocking_unix_client(path: &str) -> Result<()> {
    let mut stream = UnixStream::connect(path)?;
    stream.set_read_timeout(Some(LONG))?;
    stream.write_all(b"?")?;
    stream.read_exact(&mut [0]).expect("real I/O is not timed out");
    keyed("a")
}

#[agent_target(setup = echo_socket, faults = [timeout, crash, concurrent_delivery], max_faults = 1)]
async fn async_unix_client(path: &str) -> Result<()> {
    let mut stream = tokio::net::UnixStream::connect(path).await?;
    stream.write_u8(b'?').await?;
    tokio::time::timeout(LONG, stream.read_u8()).await.expect("real I/O is not timed out")?;
    keyed_async("a").await
}
