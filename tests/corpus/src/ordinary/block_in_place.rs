//! A sync client called through `block_in_place`, as on a `#[tokio::main]` runtime.

use anyhow::Result;
use retrial::agent_target;
use tokio::task::block_in_place;

use crate::fakes::{Shop, key_for};

#[agent_target(setup = Shop::default, messages = ["o1"])]
async fn buggy(shop: &Shop, order: &str) -> Result<()> {
    block_in_place(|| shop.notify(order))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
async fn fixed(shop: &Shop, order: &str) -> Result<()> {
    block_in_place(|| shop.charge(order, 100, &key_for(order)))
}

/// Only the retry path blocks.
#[agent_target(setup = Shop::default, messages = ["o1"])]
async fn safe_on_retry(shop: &Shop, order: &str) -> Result<()> {
    if !shop.claim_async(order).await? {
        block_in_place(|| eprintln!("{order} is a redelivery"));
    }
    shop.charge_async(order, 100, &key_for(order)).await
}

/// A sync target with a multi-thread runtime of its own.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn safe_own_runtime(shop: &Shop, order: &str) -> Result<()> {
    let (shop, order) = (shop.clone(), order.to_owned());
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(runtime.spawn(async move { block_in_place(|| shop.charge(&order, 100, &key_for(&order))) }))?
}
