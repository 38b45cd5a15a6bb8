//! Sites for any target to call.

use std::io::Result;

use retrial::{read, write};

#[read]
pub fn look() -> Result<()> {
    Ok(())
}

#[write(identity = id, key = id)]
pub fn keyed(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[write(identity = id)]
pub fn plain(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[write(identity = id, key = id)]
pub async fn keyed_async(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[write(identity = id)]
pub async fn plain_async(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

/// Tries until `attempt` succeeds, which the two faults of a scenario cannot prevent.
pub fn persist(attempt: impl Fn() -> Result<()>) {
    while attempt().is_err() {}
}
