//! The examples of "Annotations".

use anyhow::Result;
use retrial::{agent_target, read, site, write};

struct Card;

struct World;

impl World {
    async fn start() -> Result<Self> {
        Ok(Self)
    }
}

struct Transaction;

impl Transaction {
    async fn commit(self) -> Result<()> {
        Ok(())
    }
}

mod provider {
    pub async fn price(_: &str) -> anyhow::Result<u32> {
        Ok(1200)
    }

    pub async fn charge(_: u32, _: &str, _: &super::Card) -> anyhow::Result<()> {
        Ok(())
    }
}

#[read]
async fn price_of(order: &str) -> Result<u32> {
    provider::price(order).await
}

#[write(identity = order, key = key, payload = cents, skip(card))]
async fn charge(order: &str, cents: u32, key: &str, card: &Card) -> Result<()> {
    provider::charge(cents, key, card).await
}

/// Gives the ids that the queue did not take.
#[write(identities = ids.iter(), rejected = |out| out.iter().flatten())]
fn send_batch(ids: &[u32]) -> Result<Vec<u32>> {
    Ok(queue::send(ids))
}

mod queue {
    pub fn send(_: &[u32]) -> Vec<u32> {
        Vec::new()
    }
}

#[agent_target(faults = [before_operation_failure, timeout])]
fn batch() -> Result<()> {
    send_batch(&[1, 2]).map(drop)
}

async fn on_order(_: &World, order: &str) -> Result<()> {
    charge(order, price_of(order).await?, order, &Card).await?;
    let tx = Transaction;
    site!(write, name = "commit", identity = order, may_repeat, tx.commit().await)?;
    Ok(())
}

#[agent_target(setup = World::start, messages = ["a-1", "a-2"], max_faults = 1)]
async fn run(world: &World, order: &str) -> Result<()> {
    on_order(world, order).await
}
