//! An event that is marked done before the work is skipped for ever if the work fails.

use retrial::{agent_target, write};

use crate::fakes::{Result, World, won};

#[write(identity = order, key = order)]
fn fulfil(world: &World, order: &str) -> Result {
    world.service.apply(order, Some(order))
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    if won(world.store.claim("done"))? {
        fulfil(world, "order-1")?;
    }
    Ok(())
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    if world.store.get("done")?.is_none() {
        fulfil(world, "order-1")?;
        world.store.put("done", "yes")?;
    }
    Ok(())
}
