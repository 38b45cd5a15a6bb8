//! More pairs of the same kinds, in the shapes that are hardest to run: tasks, threads, locks and timers.

mod locks;
mod logic;
mod nesting;
mod tasks;
mod threads;
mod timers;

use retrial::{read, write};

use crate::fakes::{Result, World};

#[write(identity = order, key = key)]
fn bill(world: &World, order: &str, key: Option<&str>) -> Result {
    world.service.apply(order, key)
}

#[write(identity = order, key = key)]
async fn bill_async(world: &World, order: &str, key: Option<&str>) -> Result {
    world.service.apply_async(order, key).await
}

#[read]
fn is_billed(world: &World, order: &str) -> Result<bool> {
    Ok(world.service.has(order))
}

fn bill_unless_billed(world: &World) -> Result {
    if is_billed(world, "order-1")? { Ok(()) } else { bill(world, "order-1", None) }
}
