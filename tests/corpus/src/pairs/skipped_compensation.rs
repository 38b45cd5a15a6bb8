//! A saga undoes only the steps that it saw succeed, and so leaves a reservation behind.

use retrial::{Trace, agent_target, write};

use crate::fakes::{Result, World};

#[write(identity = order, key = order, may_skip)]
fn reserve(world: &World, order: &str) -> Result {
    world.service.apply(order, Some(order))
}

#[write(identity = order, undoes = "reserve", may_repeat)]
fn release(world: &World, order: &str) -> Result {
    world.service.remove(order)
}

fn reserved_only_if_confirmed(world: &World, _: &Trace) -> Result {
    let confirmed = world.store.get("outcome")?.as_deref() == Some("confirmed");
    assert_eq!(world.service.has("order-1"), confirmed);
    Ok(())
}

fn saga(world: &World, always_release: bool) -> Result {
    let reserved = reserve(world, "order-1").is_ok();
    let outcome = world.store.put_if_absent("outcome", if reserved { "confirmed" } else { "aborted" })?;
    if outcome == "aborted" && (reserved || always_release) {
        release(world, "order-1")?;
    }
    Ok(())
}

#[agent_target(setup = World::default, invariants = [reserved_only_if_confirmed])]
fn buggy(world: &World) -> Result {
    saga(world, false)
}

#[agent_target(setup = World::default, invariants = [reserved_only_if_confirmed])]
fn fixed(world: &World) -> Result {
    saga(world, true)
}
