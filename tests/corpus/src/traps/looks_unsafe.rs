//! Safe code on which a careless checker raises an alarm.

use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;

use retrial::{agent_target, read, write};

use crate::fakes::{Error, Result, World, won};

#[write(identity = seat)]
fn reserve(world: &World, seat: &str) -> Result {
    world.service.insert_unique(seat)
}

#[write(identity = seat, undoes = "reserve")]
fn release(world: &World, seat: &str) -> Result {
    world.service.remove(seat)
}

#[write(identity = order, key = order)]
fn charge(world: &World, order: &str) -> Result {
    world.service.apply(order, Some(order))
}

/// The seat is reserved twice, but released in between.
#[agent_target(setup = World::default, skip_faults = [concurrent_delivery])]
fn reserve_release_reserve_alone(world: &World) -> Result {
    reserve_release_reserve(world)
}

/// Here the alarm is right: a second worker that gives up releases the seat that the first goes on to charge for.
#[agent_target(setup = World::default)]
fn reserve_release_reserve(world: &World) -> Result {
    for _ in 0..3 {
        won(reserve(world, "seat-1"))?;
        match charge(world, "order-1") {
            Err(Error::Refused) => release(world, "seat-1")?,
            outcome => return outcome,
        }
    }
    Err(Error::Refused)
}

#[write(identity = mail)]
fn add_to_outbox(world: &World, mail: &str) -> Result {
    world.service.insert_unique(mail)
}

#[read]
fn is_in_outbox(world: &World, mail: &str) -> Result<bool> {
    Ok(world.service.has(mail))
}

#[write(identity = mail, key = mail)]
fn send(world: &World, mail: &str) -> Result {
    world.backup.apply(mail, Some(mail))
}

fn relay(world: &World) -> Result {
    if is_in_outbox(world, "mail-1")? { send(world, "mail-1") } else { Ok(()) }
}

/// The delivery never sends anything.
#[agent_target(setup = World::default, settle = relay)]
fn outbox(world: &World) -> Result {
    won(add_to_outbox(world, "mail-1")).map(drop)
}

#[write(identity = order, key = order)]
fn ship(world: &World, order: &str, at: SystemTime) -> Result {
    world.service.apply(&format!("{order} at {at:?}"), Some(order))
}

/// The arguments differ in every attempt and every run.
#[agent_target(setup = World::default)]
fn timestamp_in_arguments(world: &World) -> Result {
    ship(world, "order-1", SystemTime::now())
}

#[write(key = key)]
fn add_point(world: &World, user: &str, key: &str) -> Result {
    world.service.apply(user, Some(key))
}

/// Two effects on one user are right, since there are two messages.
#[agent_target(setup = World::default, messages = ["visit-1", "visit-2"])]
fn point_per_message(world: &World, visit: &&str) -> Result {
    add_point(world, "user-1", visit)
}

#[write]
fn charge_tool(world: &World, order: &str) -> Result {
    charge(world, order)
}

/// The outer write has no key, and runs again on every redelivery.
#[agent_target(setup = World::default)]
fn tool_wraps_keyed_write(world: &World) -> Result {
    charge_tool(world, "order-1")
}

#[read]
fn has_bonus(world: &World, user: &str) -> Result<bool> {
    Ok(world.service.has(user))
}

#[write(identity = user)]
fn pay_bonus(world: &World, user: &str) -> Result {
    world.service.apply(user, None)
}

/// The second worker blocks on the lock, where no site tells the checker so.
#[agent_target(setup = World::default, faults = [duplicate_delivery, concurrent_delivery])]
fn under_std_mutex(world: &World) -> Result {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock().unwrap();
    if has_bonus(world, "user-1")? { Ok(()) } else { pay_bonus(world, "user-1") }
}

#[read]
async fn has_gift(world: &World, user: &str) -> Result<bool> {
    Ok(world.service.has(user))
}

#[write(identity = user)]
async fn send_gift(world: &World, user: &str) -> Result {
    world.service.apply_async(user, None).await
}

/// The second worker's runtime goes idle, and only the first worker can wake it.
#[agent_target(setup = World::default, faults = [duplicate_delivery, concurrent_delivery])]
async fn under_tokio_mutex(world: &World) -> Result {
    static LOCK: LazyLock<tokio::sync::Mutex<()>> = LazyLock::new(Default::default);
    let _held = LOCK.lock().await;
    if has_gift(world, "user-1").await? { Ok(()) } else { send_gift(world, "user-1").await }
}
