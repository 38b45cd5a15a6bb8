//! A request that timed out is still on its way when the lookup says that it never arrived.

use retrial::{agent_target, read, write};

use crate::fakes::{Result, World, won};

#[write(identity = order, key = key, may_skip, may_land_late)]
fn place(world: &World, order: &str, key: Option<&str>) -> Result {
    world.service.apply(order, key)
}

#[read]
fn is_placed(world: &World, order: &str) -> Result<bool> {
    Ok(world.service.has(order))
}

fn trade(world: &World, key: Option<&str>) -> Result {
    if won(world.store.claim("order-1"))? && place(world, "order-1", key).is_err() && !is_placed(world, "order-1")? {
        place(world, "order-1", key)?;
    }
    Ok(())
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    trade(world, None)
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    trade(world, Some("order-1"))
}
