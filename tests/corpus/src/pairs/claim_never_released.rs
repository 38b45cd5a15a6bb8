//! A lock with no expiry outlives the worker that crashed while it held it.

use retrial::{agent_target, write};

use crate::fakes::{Result, World};

#[write(identity = invoice, key = invoice)]
fn send(world: &World, invoice: &str) -> Result {
    world.service.apply(invoice, Some(invoice))
}

fn send_and_mark(world: &World) -> Result {
    send(world, "invoice-1")?;
    world.store.put("done", "yes")
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    if world.store.get("done")?.is_some() {
        return Ok(());
    }
    world.store.claim("lock")?;
    send_and_mark(world).or_else(|error| world.store.delete("lock").and(Err(error)))
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    if world.store.get("done")?.is_some() {
        return Ok(());
    }
    let lease = world.store.lease("lock")?;
    send_and_mark(world).or_else(|error| world.store.release(lease).and(Err(error)))
}
