//! A worker stalls, loses its lease to another, and then carries on.

use retrial::{agent_target, read, write};

use crate::fakes::{Lease, Result, World};

#[read]
fn has_result(world: &World, job: &str) -> Result<bool> {
    Ok(world.service.has(job))
}

#[write(identity = job)]
fn insert_result(world: &World, job: &str, fence: Option<Lease>) -> Result {
    let insert = || world.service.apply(job, None);
    fence.map_or_else(insert, |lease| world.store.fenced(lease, insert))
}

fn work(world: &World, fenced: bool) -> Result {
    let lease = world.store.lease("job-1")?;
    if !has_result(world, "job-1")? {
        insert_result(world, "job-1", fenced.then_some(lease))?;
    }
    world.store.release(lease)
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    work(world, false)
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    work(world, true)
}
