//! Targets that show how far a search went.

use std::fs::File;
use std::io::{Result, Write};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use retrial::{Trace, agent_target};

use crate::shop::{keyed, refund};

fn append(file: &str, line: &str) -> Result<()> {
    File::options().append(true).create(true).open(file)?.write_all(format!("{line}\n").as_bytes())
}

fn log_scenario(trace: &Trace) -> Result<()> {
    append("scenarios", trace.scenario())?;
    append("jobs", &retrial::job_index().to_string())
}

#[agent_target(faults = [before_operation_failure, timeout, lost_acknowledgement], invariants = [log_scenario])]
fn wide() -> Result<()> {
    ["a", "b", "c"].into_iter().try_for_each(|id| refund(id, Some(id)).map(drop))
}

/// It drops its key on the third attempt, so it takes two faults to go wrong.
#[agent_target(faults = [lost_acknowledgement])]
fn deep() -> Result<()> {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    if ATTEMPTS.fetch_add(1, SeqCst) < 2 { keyed() } else { refund("pay-1", None).map(drop) }
}

/// One fault loses a write, and two duplicate one.
#[agent_target(faults = [before_operation_failure, lost_acknowledgement])]
fn twice_wrong() {
    let _ = refund("fee", Some("fee"));
    let _ = keyed().or_else(|_| keyed()).or_else(|_| refund("pay-1", None).map(drop));
}

/// It has no search but a scenario of its own.
#[agent_target(max_faults = 0, scenarios = ["lost_acknowledgement@refund#1"], xfail = "it used to send no key")]
fn pinned() -> Result<()> {
    keyed()
}

/// Once its baseline has passed, it leaves the file `asleep` and sleeps until it is interrupted.
#[agent_target(faults = [timeout], jobs = 1, clock = "real")]
fn sleepy() -> Result<()> {
    if keyed().is_err() {
        File::create("asleep")?;
        std::thread::sleep(Duration::from_secs(600));
    }
    Ok(())
}

/// It spins for two seconds of real time.
#[agent_target(max_faults = 0, clock = "real")]
fn slow() -> Result<()> {
    let started = std::time::Instant::now();
    while started.elapsed() < Duration::from_secs(2) {
        std::hint::spin_loop();
    }
    keyed()
}
