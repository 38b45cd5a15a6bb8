//! A timeout at one mail provider falls back on another. The two sites do not declare a shared `effect`.

use anyhow::Result;
use retrial::{agent_target, write};

use crate::fakes::Shop;

#[write(identity = to, may_skip)]
fn send_with_ses(to: &str) -> Result<()> {
    let _ = to;
    Ok(())
}

#[write(identity = to, may_skip)]
fn send_with_smtp(to: &str) -> Result<()> {
    let _ = to;
    Ok(())
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    if shop.claim(order)? { send_with_ses(order).or_else(|_| send_with_smtp(order)) } else { Ok(()) }
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    if shop.claim(order)? { send_with_ses(order) } else { Ok(()) }
}
