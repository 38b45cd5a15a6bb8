//! The key is right, but the redelivery comes after the provider has forgotten it.

use retrial::{agent_target, read, write};

use crate::fakes::{Result, World};

#[write(identity = payout, key = payout, key_ttl = "24h")]
fn pay(world: &World, payout: &str) -> Result {
    world.service.apply(payout, Some(payout))
}

#[read]
fn is_paid(world: &World, payout: &str) -> Result<bool> {
    Ok(world.service.has(payout))
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    if world.store.get("done")?.is_some() {
        return Ok(());
    }
    pay(world, "payout-1")?;
    world.store.put("done", "yes")
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    if world.store.get("done")?.is_some() {
        return Ok(());
    }
    if !is_paid(world, "payout-1")? {
        pay(world, "payout-1")?;
    }
    world.store.put("done", "yes")
}
