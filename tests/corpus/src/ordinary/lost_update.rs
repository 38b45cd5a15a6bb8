//! Two different deposits to one account, each read-modify-write. Handled at once, one is lost.

use anyhow::Result;
use retrial::{Trace, agent_target, read, write};

use crate::fakes::Shop;

#[read]
fn balance(shop: &Shop) -> Result<i64> {
    Ok(shop.number("balance"))
}

/// One transaction: records the event under a unique constraint, and sets the balance.
#[write(identity = event, applied = |out| matches!(out, Ok(true)))]
fn set_balance(shop: &Shop, event: &str, balance: i64) -> Result<bool> {
    let mut state = shop.books();
    let new = state.keys.insert(event.to_owned());
    if new {
        state.numbers.insert("balance".into(), balance);
    }
    Ok(new)
}

#[write(identity = event, applied = |out| matches!(out, Ok(true)))]
fn add_to_balance(shop: &Shop, event: &str, cents: i64) -> Result<bool> {
    let mut state = shop.books();
    let new = state.keys.insert(event.to_owned());
    if new {
        *state.numbers.entry("balance".into()).or_default() += cents;
    }
    Ok(new)
}

fn adds_up(shop: &Shop, _: &Trace) -> bool {
    shop.number("balance") == 200
}

#[agent_target(setup = Shop::default, messages = ["d1", "d2"], invariants = [adds_up])]
fn buggy(shop: &Shop, event: &str) -> Result<bool> {
    set_balance(shop, event, balance(shop)? + 100)
}

#[agent_target(setup = Shop::default, messages = ["d1", "d2"], invariants = [adds_up])]
fn fixed(shop: &Shop, event: &str) -> Result<bool> {
    add_to_balance(shop, event, 100)
}
