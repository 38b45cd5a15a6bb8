//! Two messages at once in one process, which drops the second if its session is busy.

use anyhow::Result;
use retrial::agent_target;
use tokio::sync::Mutex;

use crate::fakes::{Shop, key_for};

fn session(_: &Shop) -> Mutex<()> {
    Mutex::new(())
}

#[agent_target(setup = Shop::default, boot = session, messages = ["o1", "o2"], order = "any", max_faults = 1)]
async fn buggy(shop: &Shop, session: &Mutex<()>, order: &str) -> Result<()> {
    let Ok(_busy) = session.try_lock() else { return Ok(()) };
    shop.charge_async(order, 500, &key_for(order)).await
}

#[agent_target(setup = Shop::default, boot = session, messages = ["o1", "o2"], order = "any", max_faults = 1)]
async fn fixed(shop: &Shop, session: &Mutex<()>, order: &str) -> Result<()> {
    let _busy = session.lock().await;
    shop.charge_async(order, 500, &key_for(order)).await
}
