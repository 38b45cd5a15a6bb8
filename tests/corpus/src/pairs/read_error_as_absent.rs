//! A lookup that failed is taken to have found nothing.

use retrial::{Trace, agent_target, read, write};

use crate::fakes::{Result, World};

fn with_customer() -> Result<World> {
    let world = World::default();
    world.service.apply("customer-1", None)?;
    Ok(world)
}

fn one_customer(world: &World, _: &Trace) {
    assert_eq!(world.service.count("customer-1"), 1);
}

#[read]
fn exists(world: &World, customer: &str) -> Result<bool> {
    Ok(world.service.has(customer))
}

#[write(identity = customer)]
fn create(world: &World, customer: &str) -> Result {
    world.service.apply(customer, None)
}

#[agent_target(setup = with_customer, invariants = [one_customer])]
fn buggy(world: &World) -> Result {
    if exists(world, "customer-1").unwrap_or(false) { Ok(()) } else { create(world, "customer-1") }
}

#[agent_target(setup = with_customer, invariants = [one_customer])]
fn fixed(world: &World) -> Result {
    if exists(world, "customer-1")? { Ok(()) } else { create(world, "customer-1") }
}
