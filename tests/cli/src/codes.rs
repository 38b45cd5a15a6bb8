//! A target for each of the basic errors and warnings, named after it.

use std::io::Result;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use retrial::{Trace, agent_target, read};

use crate::shop::{keyed, refund};

#[agent_target]
fn duplicate_write() -> Result<()> {
    refund("pay-1", None).map(drop)
}

#[agent_target(invariants = [is_delivered])]
fn lost_write() {
    let _ = keyed();
}

#[agent_target(messages = ["pay-1", "pay-2"])]
fn key_reused(id: &str) -> Result<()> {
    refund(id, Some("one key for all")).map(drop)
}

fn books_balance(_: &Trace) -> std::result::Result<(), String> {
    Err("the books are 1200 short".to_owned())
}

#[agent_target(invariants = [books_balance])]
fn invariant_violated() -> Result<()> {
    keyed()
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn hang() {
    if keyed().is_err() {
        loop {
            std::thread::park();
        }
    }
}

#[agent_target(faults = [timeout], max_faults = 1, invariants = [is_delivered])]
fn aborted() {
    if keyed().is_err() {
        std::process::abort();
    }
}

#[agent_target(faults = [lost_acknowledgement], max_faults = 1)]
fn extra_write() -> Result<()> {
    static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
    refund(&format!("pay-{}", ATTEMPTS.fetch_add(1, SeqCst)), None).map(drop)
}

#[agent_target(faults = [lost_acknowledgement], redeliveries = 1)]
fn never_acknowledged() -> Result<()> {
    keyed()
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn panic() {
    keyed().expect("the refund went through");
}

#[read]
fn weather() -> bool {
    true
}

#[agent_target(faults = [duplicate_delivery], max_faults = 1, jobs = 1)]
fn nondeterministic() -> Result<()> {
    if crate::visits("nondeterministic")? == 3 {
        weather();
    }
    keyed()
}

fn is_delivered(trace: &Trace) -> bool {
    trace.deliveries().len() > 0
}
