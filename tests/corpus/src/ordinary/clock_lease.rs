//! A 30 s lease on `chrono::Utc::now`. With a keyed charge it is safe; as the only guard it is not.

use anyhow::{Result, bail};
use chrono::Utc;
use retrial::{agent_target, write};

use crate::fakes::{Shop, key_for};

#[write(may_repeat, may_skip)]
fn acquire(shop: &Shop, order: &str, now: i64) -> Result<bool> {
    let mut state = shop.books();
    let until = state.numbers.entry(order.to_owned()).or_insert(0);
    let free = *until <= now;
    if free {
        *until = now + 30;
    }
    Ok(free)
}

/// A worker that stalls past its lease mails although another has.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    if acquire(shop, order, Utc::now().timestamp())? && !shop.was_notified(order)? {
        shop.notify(order)?;
    }
    Ok(())
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    if shop.get(order)?.is_some() {
        return Ok(());
    }
    if !acquire(shop, order, Utc::now().timestamp())? {
        bail!("leased to another worker");
    }
    shop.charge(order, 100, &key_for(order))?;
    shop.put(order, "done")
}
