//! The service's SQL.

use retrial::{read, write};
use sqlx::{PgPool, Result, query, query_scalar};

/// The tables.
pub const SCHEMA: &str = include_str!("schema.sql");

/// Marks the order as paid and queues its receipt, in one statement. A second call changes nothing.
#[write(identity = order, key = order, skip(pool))]
pub async fn mark_paid(pool: &PgPool, order: &str) -> Result<()> {
    let both = "WITH new AS (INSERT INTO paid_orders VALUES ($1) ON CONFLICT DO NOTHING RETURNING id)
                INSERT INTO outbox SELECT id FROM new";
    query(both).bind(order).execute(pool).await.map(drop)
}

/// An order whose receipt is in the outbox.
#[read(skip(pool))]
pub async fn next_receipt(pool: &PgPool) -> Result<Option<String>> {
    query_scalar("SELECT id FROM outbox ORDER BY id LIMIT 1").fetch_optional(pool).await
}

/// Takes a receipt out of the outbox.
#[write(identity = order, may_repeat, may_skip, skip(pool))]
pub async fn dequeue_receipt(pool: &PgPool, order: &str) -> Result<()> {
    query("DELETE FROM outbox WHERE id = $1").bind(order).execute(pool).await.map(drop)
}
