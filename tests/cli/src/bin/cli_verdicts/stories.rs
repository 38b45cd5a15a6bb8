//! Stories that would be hard to read if every call were told in full.

use std::io::Result;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use retrial::{agent_target, read, write};

use crate::world::mail;

#[read]
fn next_job() -> Result<Option<u32>> {
    Ok(None)
}

#[read]
fn jobs_due_by(_now: SystemTime) -> Result<Vec<u32>> {
    Ok(Vec::new())
}

#[read]
fn page(_number: u32) -> Result<Vec<u32>> {
    Ok(Vec::new())
}

fn poll_and_mail(poll: fn() -> Result<()>) -> Result<()> {
    for _ in 0..10 {
        poll()?;
        thread::sleep(Duration::from_secs(1));
    }
    mail("order-1")
}

#[agent_target(faults = [lost_acknowledgement], max_faults = 1)]
fn plain_poll() -> Result<()> {
    poll_and_mail(|| next_job().map(drop))
}

#[agent_target(faults = [lost_acknowledgement], max_faults = 1)]
fn poll_of_two_calls() -> Result<()> {
    poll_and_mail(|| next_job().and_then(|_| jobs_due_by(SystemTime::now())).map(drop))
}

#[agent_target(faults = [lost_acknowledgement], max_faults = 1)]
fn pages() -> Result<()> {
    (1..=4).try_for_each(|number| page(number).map(drop))?;
    mail("order-1")
}

#[derive(Debug, Default)]
#[expect(dead_code, reason = "only its `Debug` text is read")]
struct Pool {
    size: u32,
    idle_connections: u32,
}

#[derive(Debug, Default)]
#[expect(dead_code, reason = "only its `Debug` text is read")]
struct Settings {
    acquire_timeout_seconds: u32,
    statement_cache_capacity: u32,
}

#[write(identity = order, key = key)]
fn insert(_pool: &Pool, _read: &Settings, _write: &Settings, order: &str, key: &str) -> Result<()> {
    Ok(())
}

#[agent_target(setup = AtomicU32::default, faults = [lost_acknowledgement], max_faults = 1)]
fn long_arguments(attempts: &AtomicU32) -> Result<()> {
    let key = format!("{}try-{}/v1", "tenant-and-region/".repeat(4), attempts.fetch_add(1, SeqCst) + 1);
    insert(&Pool::default(), &Settings::default(), &Settings::default(), "order-1", &key)
}

/// Two modules in one file, each with a site that its target does not reach.
macro_rules! neighbour {
    ($name:ident) => {
        mod $name {
            #[retrial::read]
            #[expect(dead_code, reason = "the reports must name a site that nothing reaches")]
            fn unused() {}

            #[retrial::write(key = 1)]
            fn used() {}

            #[retrial::agent_target(max_faults = 0)]
            fn run() {
                used();
            }
        }
    };
}

neighbour!(left);
neighbour!(right);
