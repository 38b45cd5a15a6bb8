//! The queue and its worker. The database's own clock decides when a lease is over.

use std::time::Duration;

use retrial::write;
use sqlx::{PgPool, Result, query, query_scalar};

use crate::provider::Provider;

/// The one table.
pub const SCHEMA: &str = "CREATE TABLE jobs (
    id text PRIMARY KEY,
    leased_until timestamptz NOT NULL DEFAULT '-infinity',
    is_done boolean NOT NULL DEFAULT false
)";
const POLL: Duration = Duration::from_secs(5);

/// Adds the job for an order, unless it is there.
#[write(identity = order, may_repeat, skip(pool))]
pub async fn enqueue(pool: &PgPool, order: &str) -> Result<()> {
    query("INSERT INTO jobs (id) VALUES ($1) ON CONFLICT DO NOTHING").bind(order).execute(pool).await.map(drop)
}

/// Takes a lease on a job that has none.
#[write(may_repeat, may_skip, applied = |out| matches!(out, Ok(Some(_))), skip(pool))]
async fn claim(pool: &PgPool) -> Result<Option<String>> {
    let claim = "UPDATE jobs SET leased_until = now() + interval '5 minutes' WHERE id = (
        SELECT id FROM jobs WHERE NOT is_done AND leased_until < now() LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING id";
    query_scalar(claim).fetch_optional(pool).await
}

#[write(identity = order, may_repeat, skip(pool))]
async fn finish(pool: &PgPool, order: &str) -> Result<()> {
    query("UPDATE jobs SET is_done = true WHERE id = $1").bind(order).execute(pool).await.map(drop)
}

/// Works off the jobs, for ever. Without a key, the attempt that follows a lease charges again.
pub async fn work(pool: PgPool, provider: Provider, sends_key: bool) {
    let step = async || {
        let Some(order) = claim(&pool).await? else { return anyhow::Ok(()) };
        provider.charge(&order, sends_key.then_some(&order)).await?;
        Ok(finish(&pool, &order).await?)
    };
    loop {
        tokio::time::sleep(POLL).await;
        if let Err(error) = step().await {
            eprintln!("the job stays in the queue: {error}");
        }
    }
}
