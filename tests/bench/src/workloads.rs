//! The targets that the benchmarks search.

use std::io::Result;

use retrial::{agent_target, read, write};

/// How many writes `distinct_writes` makes.
pub const WRITES: &str = "RETRIAL_BENCH_WRITES";

#[write(identity = id)]
fn send(id: u32) -> Result<u32> {
    Ok(id)
}

#[agent_target(redeliveries = 0, max_faults = 1, faults = [before_operation_failure, lost_acknowledgement, duplicate_delivery])]
fn distinct_writes() -> Result<()> {
    let writes = std::env::var(WRITES).ok().and_then(|writes| writes.parse().ok()).unwrap_or(1);
    (0..writes).try_for_each(|id| send(id).map(drop))
}

#[read]
fn look_up(id: &str) -> Result<bool> {
    Ok(!id.is_empty())
}

#[write(identity = id, key = id)]
fn store(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[agent_target]
fn five_calls() -> Result<()> {
    look_up("customer")?;
    store("order")?;
    look_up("stock")?;
    store("payment")?;
    store("receipt")
}
