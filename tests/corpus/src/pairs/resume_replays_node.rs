//! A graph resumes after an interrupt by running the interrupted node again from its top.

use retrial::{agent_target, write};

use crate::fakes::{Result, World};

#[write(identity = thread, key = key)]
fn ask_for_approval(world: &World, thread: &str, key: Option<&str>) -> Result {
    world.service.apply(thread, key)
}

#[agent_target(setup = World::default, messages = ["start", "resume"])]
fn buggy(world: &World, _command: &&str) -> Result {
    ask_for_approval(world, "thread-1", None)
}

#[agent_target(setup = World::default, messages = ["start", "resume"])]
fn fixed(world: &World, _command: &&str) -> Result {
    if world.store.get("checkpoint")?.is_none() {
        ask_for_approval(world, "thread-1", Some("thread-1/approval"))?;
        world.store.put("checkpoint", "asked")?;
    }
    Ok(())
}
