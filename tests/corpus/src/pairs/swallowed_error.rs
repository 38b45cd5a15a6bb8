//! The error is logged, the event is marked done, and the customer never gets the upgrade.

use retrial::{agent_target, write};

use crate::fakes::{Result, World};

#[write(identity = account, key = account)]
async fn upgrade(world: &World, account: &str) -> Result {
    world.service.apply_async(account, Some(account)).await
}

#[agent_target(setup = World::default)]
async fn buggy(world: &World) -> Result {
    if world.store.get("done")?.is_none() {
        if let Err(error) = upgrade(world, "account-1").await {
            eprintln!("upgrade failed: {error}");
        }
        world.store.put("done", "yes")?;
    }
    Ok(())
}

#[agent_target(setup = World::default)]
async fn fixed(world: &World) -> Result {
    if world.store.get("done")?.is_none() {
        upgrade(world, "account-1").await?;
        world.store.put("done", "yes")?;
    }
    Ok(())
}
