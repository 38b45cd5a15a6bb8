//! The service's SQL. Statements inside a transaction are no sites, because nothing takes effect before the commit.

use retrial::{read, write};
use sqlx::{AnyConnection, AnyPool, Result, query, query_scalar};

/// The tables.
pub const SCHEMA: &str = include_str!("schema.sql");

/// The job: money has arrived for an account.
#[derive(Clone, Copy, Debug)]
pub struct Deposit {
    pub id: &'static str,
    pub account: &'static str,
    pub cents: i64,
}

/// Whether a committed transaction has credited the deposit.
#[read(skip(pool))]
pub async fn is_credited(pool: &AnyPool, deposit: &str) -> Result<bool> {
    Ok(query("SELECT 1 FROM entries WHERE deposit = $1").bind(deposit).fetch_optional(pool).await?.is_some())
}

/// Takes the right to credit the deposit, or says that it is taken. While another open transaction holds the claim,
/// this waits inside the database to see whether that one commits.
pub async fn claim(tx: &mut AnyConnection, deposit: &Deposit) -> Result<bool> {
    let done = query("INSERT INTO claims VALUES ($1) ON CONFLICT DO NOTHING").bind(deposit.id).execute(tx).await?;
    Ok(done.rows_affected() == 1)
}

/// Credits the account.
pub async fn add_entry(tx: &mut AnyConnection, deposit: &Deposit) -> Result<()> {
    let insert = query("INSERT INTO entries VALUES ($1, $2, $3)");
    insert.bind(deposit.id).bind(deposit.account).bind(deposit.cents).execute(tx).await.map(drop)
}

/// Puts the deposit's receipt in the outbox.
pub async fn queue_receipt(tx: &mut AnyConnection, deposit: &Deposit) -> Result<()> {
    query("INSERT INTO outbox VALUES ($1)").bind(deposit.id).execute(tx).await.map(drop)
}

/// The deposits whose receipts are in the outbox.
#[read(skip(pool))]
pub async fn queued_receipts(pool: &AnyPool) -> Result<Vec<String>> {
    query_scalar("SELECT deposit FROM outbox ORDER BY deposit").fetch_all(pool).await
}

/// Takes a receipt out of the outbox.
#[write(identity = deposit, may_repeat, may_skip, skip(pool))]
pub async fn dequeue_receipt(pool: &AnyPool, deposit: &str) -> Result<()> {
    query("DELETE FROM outbox WHERE deposit = $1").bind(deposit).execute(pool).await.map(drop)
}
