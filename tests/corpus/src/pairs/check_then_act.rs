//! Two workers both find no row, and both insert one.

use retrial::{agent_target, read, write};

use crate::fakes::{Result, World, won};

#[read]
async fn has_credit(world: &World, order: &str) -> Result<bool> {
    Ok(world.service.has(order))
}

#[write(identity = order)]
async fn insert_credit(world: &World, order: &str, unique: bool) -> Result {
    if unique { world.service.insert_unique(order) } else { world.service.apply(order, None) }
}

#[agent_target(setup = World::default)]
async fn buggy(world: &World) -> Result {
    if !has_credit(world, "order-1").await? {
        insert_credit(world, "order-1", false).await?;
    }
    Ok(())
}

#[agent_target(setup = World::default)]
async fn fixed(world: &World) -> Result {
    won(insert_credit(world, "order-1", true).await).map(drop)
}
