//! The first retry is careful, but the fallback behind it is not.

use retrial::{agent_target, write};

use crate::fakes::{Error, Result, World, won};

#[write(identity = chat, may_skip)]
async fn send(world: &World, chat: &str, format: &str) -> Result {
    world.service.apply_async(&format!("{chat} as {format}"), None).await
}

async fn reply(world: &World, should_fall_back: fn(&Error) -> bool) -> Result {
    if !won(world.store.claim("chat-1"))? {
        return Ok(());
    }
    match send(world, "chat-1", "html").await {
        Err(Error::Refused) => match send(world, "chat-1", "html").await {
            Err(error) if should_fall_back(&error) => send(world, "chat-1", "plain text").await,
            outcome => outcome,
        },
        outcome => outcome,
    }
}

#[agent_target(setup = World::default)]
async fn buggy(world: &World) -> Result {
    reply(world, |_| true).await
}

#[agent_target(setup = World::default)]
async fn fixed(world: &World) -> Result {
    reply(world, |error| *error == Error::Refused).await
}
