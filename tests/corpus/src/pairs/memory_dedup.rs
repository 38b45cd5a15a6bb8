//! A set of seen ids in the worker's memory is gone after a restart.

use std::collections::HashSet;
use std::sync::Mutex;

use retrial::{agent_target, write};

use crate::fakes::{Result, World, won};

type Seen = Mutex<HashSet<&'static str>>;

fn boot(_: &World) -> Seen {
    Seen::default()
}

#[write(identity = event, may_skip)]
fn send(world: &World, event: &str) -> Result {
    world.service.apply(event, None)
}

#[agent_target(setup = World::default, boot = boot)]
fn buggy(world: &World, seen: &Seen) -> Result {
    let is_new = seen.lock().unwrap().insert("event-1");
    if is_new { send(world, "event-1") } else { Ok(()) }
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result {
    let is_new = won(world.store.claim("event-1"))?;
    if is_new { send(world, "event-1") } else { Ok(()) }
}
