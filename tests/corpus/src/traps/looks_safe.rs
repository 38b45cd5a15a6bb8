//! Unsafe code that a careless checker passes.

use std::sync::Arc;

use retrial::{agent_target, write};

use crate::fakes::{Error, Result, World, won};

#[write(identity = account, may_repeat)]
fn set_plan(world: &World, account: &str) -> Result {
    world.service.apply(account, None)
}

/// An upsert may happen twice, but it must still happen.
#[agent_target(setup = World::default)]
fn ignored_upsert(world: &World) {
    let _ = set_plan(world, "account-1");
}

#[write(identity = order, key = order)]
async fn send_receipt(world: &World, order: &str) -> Result {
    world.service.apply_async(order, Some(order)).await
}

/// Nothing brings the message back once it is acknowledged.
#[agent_target(setup = Arc::<World>::default)]
async fn ack_then_spawn(world: &Arc<World>) {
    let world = Arc::clone(world);
    tokio::spawn(async move { send_receipt(&world, "order-1").await });
}

#[write(identity = parcel, may_skip)]
fn print_label(world: &World, parcel: &str) -> Result {
    world.service.apply(parcel, None)
}

/// The write is made on a thread that the target's own code never sees.
#[agent_target(setup = Arc::<World>::default)]
async fn retry_on_a_thread_pool(world: &Arc<World>) -> Result {
    if won(world.store.claim("parcel-1"))? {
        for _ in 0..3 {
            let world = Arc::clone(world);
            if tokio::task::spawn_blocking(move || print_label(&world, "parcel-1")).await.unwrap().is_ok() {
                break;
            }
        }
    }
    Ok(())
}

#[write(identity = order, key = order, applied = |status| *status == Ok(200), fault = |_| Ok(503))]
fn post_order(world: &World, order: &str) -> Result<u16> {
    world.service.apply(order, Some(order)).map(|()| 200)
}

/// `?` lets a 503 through.
#[agent_target(setup = World::default)]
fn ignored_status(world: &World) -> Result {
    post_order(world, "order-1")?;
    Ok(())
}

#[write]
fn post_comment(world: &World, text: &str) -> Result {
    world.service.apply(text, None)
}

/// No two calls have equal arguments, and nothing declares an identity.
#[agent_target(setup = World::default)]
fn bare_write_reworded(world: &World) -> Result {
    for _ in 0..3 {
        if post_comment(world, &world.model.draft("ticket-1")?).is_ok() {
            return Ok(());
        }
    }
    Err(Error::TimedOut)
}

#[write(identity = channel, may_skip)]
async fn notify(world: &World, channel: &str) -> Result {
    world.service.apply_async(channel, None).await
}

/// The three calls are in flight together, and only the middle one is retried.
#[agent_target(setup = World::default)]
async fn one_of_three_joined_retries(world: &World) -> Result {
    if !won(world.store.claim("alert-1"))? {
        return Ok(());
    }
    let retried = async {
        match notify(world, "sms").await {
            Err(_) => notify(world, "sms").await,
            sent => sent,
        }
    };
    let (mail, sms, chat) = tokio::join!(notify(world, "mail"), retried, notify(world, "chat"));
    mail.and(sms).and(chat)
}
