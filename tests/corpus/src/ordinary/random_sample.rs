//! A keyed charge, and a metric for a random half of the deliveries. Safe.

use anyhow::Result;
use retrial::{agent_target, write};

use crate::fakes::{Shop, key_for};

#[write(may_repeat, may_skip)]
fn metric(name: &str) -> Result<()> {
    let _ = name;
    Ok(())
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn safe(shop: &Shop, order: &str) -> Result<()> {
    shop.charge(order, 100, &key_for(order))?;
    if rand::random_bool(0.5) {
        let _ = metric("charged");
    }
    Ok(())
}
