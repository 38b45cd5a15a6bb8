//! A webhook that grants store credit when an order is paid.
//!
//! Looking for the credit first stops a second delivery that comes later, but not one that comes at the same time.

use anyhow::Result;
use retrial::{agent_target, read, write};

use crate::database::Database;

fn without_constraint() -> rusqlite::Result<Database> {
    Database::with_schema("CREATE TABLE credits (order_id TEXT)")
}

fn with_constraint() -> rusqlite::Result<Database> {
    Database::with_schema("CREATE TABLE credits (order_id TEXT UNIQUE)")
}

#[read(skip(db))]
fn has_credit(db: &Database, order: &str) -> Result<bool> {
    Ok(db.connection().prepare("SELECT 1 FROM credits WHERE order_id = ?1")?.exists([order])?)
}

/// Returns the number of rows inserted. An insert that the database ignores is `Ok`, but no effect.
#[write(identity = order, applied = |rows| matches!(rows, Ok(1)), skip(db))]
fn grant_credit(db: &Database, order: &str) -> Result<usize> {
    Ok(db.connection().execute("INSERT OR IGNORE INTO credits VALUES (?1)", [order])?)
}

#[agent_target(setup = without_constraint, xfail = "two workers can both find no credit")]
fn buggy(db: &Database) -> Result<()> {
    if !has_credit(db, "order-42")? {
        grant_credit(db, "order-42")?;
    }
    Ok(())
}

#[agent_target(setup = with_constraint)]
fn fixed(db: &Database) -> Result<()> {
    grant_credit(db, "order-42")?;
    Ok(())
}
