//! A key made from the text changes when a model words the text anew.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use retrial::{agent_target, write};

use crate::fakes::{Result, World};

#[write(identity = ticket, key = key)]
fn send(world: &World, ticket: &str, text: &str, key: &str) -> Result {
    world.service.apply(&format!("{ticket}: {text}"), Some(key))
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result {
    let text = world.model.draft("ticket-1")?;
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(("ticket-1", &text));
    send(world, "ticket-1", &text, &format!("{hash:x}"))
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    let text = world.store.put_if_absent("draft", &world.model.draft("ticket-1")?)?;
    send(world, "ticket-1", &text, "ticket-1/reply")
}
