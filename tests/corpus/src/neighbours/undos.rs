//! A saga's compensation, which gives money back each time that it takes effect.

use anyhow::Result;
use retrial::{agent_target, write};

#[write(identity = order, key = order)]
fn debit_wallet(order: &str) -> Result<()> {
    Ok(())
}

#[write(identity = order, key = key, undoes = "debit_wallet")]
fn credit_wallet(order: &str, key: Option<&str>) -> Result<()> {
    Ok(())
}

/// Taking back the same debit twice changes nothing.
#[write(identity = order, undoes = "debit_wallet", may_repeat)]
fn void_debit(order: &str) -> Result<()> {
    Ok(())
}

fn place(order: &str, undo: impl Fn() -> Result<()>) -> Result<()> {
    debit_wallet(order)?;
    if order == "sold-out" { undo() } else { Ok(()) }
}

#[agent_target(messages = ["o1", "sold-out"])]
fn buggy(order: &str) -> Result<()> {
    place(order, || credit_wallet(order, None))
}

#[agent_target(messages = ["o1", "sold-out"])]
fn fixed(order: &str) -> Result<()> {
    place(order, || credit_wallet(order, Some(order)))
}

#[agent_target(messages = ["o1", "sold-out"])]
fn safe_void(order: &str) -> Result<()> {
    place(order, || void_debit(order))
}
