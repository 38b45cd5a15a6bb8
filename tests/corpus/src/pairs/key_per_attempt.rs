//! A key that is made inside the retry loop deduplicates nothing.

use std::time::Duration;

use retrial::{agent_target, write};

use crate::fakes::{Error, Result, World, fresh_number};

#[write(identity = order, key = key)]
async fn charge(world: &World, order: &str, key: &str) -> Result {
    world.service.apply_async(order, Some(key)).await
}

async fn checkout(world: &World, make_key: fn(&str) -> String) -> Result {
    for backoff in [1, 2, 4] {
        if charge(world, "order-1", &make_key("order-1")).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(backoff)).await;
    }
    Err(Error::TimedOut)
}

#[agent_target(setup = World::default)]
async fn buggy(world: &World) -> Result {
    checkout(world, |_| format!("key-{}", fresh_number())).await
}

#[agent_target(setup = World::default)]
async fn fixed(world: &World) -> Result {
    checkout(world, str::to_owned).await
}
