//! The worker with and without a key, and the world around it.

use anyhow::{Result, ensure};
use retrial::{Trace, agent_target};
use retrial_cli::wire::Database;
use sqlx::PgPool;

use crate::provider::Provider;
use crate::queue;

/// What outlives a crash of the worker.
struct World {
    database: Database,
    provider: Provider,
}

fn setup() -> Result<World> {
    Ok(World { database: Database::start(queue::SCHEMA)?, provider: Provider::default() })
}

/// Starts the worker as the service's `main` would, so that a crash ends it and a restart brings it back.
async fn boot<const SENDS_KEY: bool>(world: &World) -> Result<PgPool> {
    let pool = PgPool::connect(&world.database.url()).await?;
    tokio::spawn(queue::work(pool.clone(), world.provider.clone(), SENDS_KEY));
    Ok(pool)
}

/// Checks retrial's own count against the provider's books.
fn books_agree(world: &World, _: &Trace) -> Result<()> {
    let books = world.provider.books();
    ensure!(books == ["order-1"], "the provider's books have these charges: {books:?}");
    Ok(())
}

#[agent_target(
    setup = setup, boot = boot::<false>, messages = ["order-1"], invariants = [books_agree], max_faults = 1,
    xfail = "the attempt that follows a lease charges again",
)]
async fn no_key(_: &World, pool: &PgPool, order: &str) -> Result<()> {
    Ok(queue::enqueue(pool, order).await?)
}

#[agent_target(setup = setup, boot = boot::<true>, messages = ["order-1"], invariants = [books_agree], max_faults = 1)]
async fn key_from_order(_: &World, pool: &PgPool, order: &str) -> Result<()> {
    Ok(queue::enqueue(pool, order).await?)
}
