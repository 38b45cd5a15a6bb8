//! A dedup set in a `LazyLock`. A restart or a second replica has an empty one, and mails again.

use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::Shop;

static SEEN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    if SEEN.lock().unwrap().insert(order.to_owned()) {
        shop.notify(order)?;
    }
    Ok(())
}

/// The control: the same bug, with the set where the guide says to put it.
#[agent_target(setup = Shop::default, boot = |_| Mutex::new(HashSet::<String>::new()), messages = ["o1"])]
fn buggy_in_boot(shop: &Shop, seen: &Mutex<HashSet<String>>, order: &str) -> Result<()> {
    if seen.lock().unwrap().insert(order.to_owned()) {
        shop.notify(order)?;
    }
    Ok(())
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    if shop.claim(order)? {
        shop.notify(order)?;
    }
    Ok(())
}
