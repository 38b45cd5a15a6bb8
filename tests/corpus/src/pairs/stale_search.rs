//! A search index that lags does not show the record that the last event made.

use retrial::{agent_target, read, write};

use crate::fakes::{Result, World};

#[read(eventually_consistent)]
async fn search(world: &World, account: &str) -> Result<usize> {
    Ok(world.service.count(account))
}

#[write(identity = account, key = key)]
async fn create(world: &World, account: &str, key: &str) -> Result {
    world.service.apply_async(account, Some(key)).await
}

async fn create_if_missing(world: &World, key: &str) -> Result {
    if search(world, "account-1").await? == 0 {
        create(world, "account-1", key).await?;
    }
    Ok(())
}

#[agent_target(setup = World::default, messages = ["event-1", "event-2"])]
async fn buggy(world: &World, event: &&str) -> Result {
    create_if_missing(world, event).await
}

#[agent_target(setup = World::default, messages = ["event-1", "event-2"])]
async fn fixed(world: &World, _event: &&str) -> Result {
    create_if_missing(world, "account-1").await
}
