//! A process-wide `Mutex` around check-then-act. A second replica does not share it.

use std::sync::Mutex;

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::Shop;

static LOCK: Mutex<()> = Mutex::new(());

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    let _held = LOCK.lock().unwrap();
    if !shop.was_notified(order)? {
        shop.notify(order)?;
    }
    Ok(())
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    let _held = LOCK.lock().unwrap();
    if shop.claim(order)? {
        shop.notify(order)?;
    }
    Ok(())
}
