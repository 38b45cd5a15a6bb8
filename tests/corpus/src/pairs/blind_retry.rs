//! A send that timed out may have gone through, so trying it again can send twice.

use retrial::{agent_target, write};

use crate::fakes::{Error, Result, World, won};

#[write(identity = ticket, may_skip)]
fn send(world: &World, ticket: &str) -> Result {
    world.service.apply(ticket, None)
}

fn reply(world: &World, should_retry: fn(&Error) -> bool) -> Result {
    if won(world.store.claim("ticket-1"))? {
        for _ in 0..3 {
            match send(world, "ticket-1") {
                Err(error) if should_retry(&error) => {}
                outcome => return outcome,
            }
        }
    }
    Ok(())
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    reply(world, |_| true)
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    reply(world, |error| *error == Error::Refused)
}
