//! Two partial refunds of one payment share a key, so the provider swallows the second.

use retrial::{agent_target, write};

use crate::fakes::{Result, World};

#[write(identity = request, key = key)]
fn refund(world: &World, request: &str, key: &str) -> Result {
    world.service.apply(request, Some(key))
}

#[agent_target(setup = World::default, messages = ["request-1", "request-2"])]
fn buggy(world: &World, request: &&str) -> Result {
    refund(world, request, "payment-1")
}

#[agent_target(setup = World::default, messages = ["request-1", "request-2"])]
fn fixed(world: &World, request: &&str) -> Result {
    refund(world, request, &format!("payment-1/{request}"))
}
