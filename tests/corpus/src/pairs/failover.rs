//! Each provider deduplicates, but neither knows what the other has sent.

use retrial::{agent_target, write};

use crate::fakes::{Result, World, fresh_number};

#[write(effect = "receipt", identity = order, key = order)]
async fn send_by_primary(world: &World, order: &str) -> Result {
    world.service.apply_async(order, Some(order)).await
}

#[write(effect = "receipt", identity = order, key = order)]
async fn send_by_backup(world: &World, order: &str) -> Result {
    world.backup.apply_async(order, Some(order)).await
}

#[agent_target(setup = World::default)]
async fn buggy(world: &World) -> Result {
    if send_by_primary(world, "order-1").await.is_err() {
        send_by_backup(world, "order-1").await?;
    }
    Ok(())
}

#[agent_target(setup = World::default)]
async fn fixed(world: &World) -> Result {
    // The preference changes with every delivery, so only the stored choice keeps this safe.
    let preferred = if fresh_number() % 2 == 1 { "primary" } else { "backup" };
    match world.store.put_if_absent("provider", preferred)?.as_str() {
        "primary" => send_by_primary(world, "order-1").await,
        _ => send_by_backup(world, "order-1").await,
    }
}
