//! A lock that only a guard frees, in a handler that also has a real database, whose transactions a kill does end.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use retrial::{agent_target, write};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tempfile::TempDir;

use crate::fakes::{Shared, Shop, key_for};

const MINUTE: Duration = Duration::from_secs(60);

struct World {
    folder: TempDir,
    locked_since: Shared<Option<Instant>>,
}

impl World {
    fn new() -> Result<Self> {
        let world = Self { folder: tempfile::tempdir()?, locked_since: Shared::default() };
        world.open()?.execute_batch("CREATE TABLE statements (month TEXT PRIMARY KEY)")?;
        Ok(world)
    }

    fn open(&self) -> Result<Connection> {
        let connection = Connection::open(self.folder.path().join("db"))?;
        connection.pragma_update(None, "synchronous", "OFF")?;
        Ok(connection)
    }

    fn lock(&self, expiry: Duration) -> Result<impl Drop> {
        ensure!(self.locked_since.get().is_none_or(|since| since.elapsed() > expiry), "the month is being closed");
        self.locked_since.with(|since| *since = Some(Instant::now()));
        Ok(scopeguard::guard((), |()| self.locked_since.with(|since| *since = None)))
    }
}

fn insert(connection: &Connection) -> Result<usize> {
    Ok(connection.execute("INSERT OR IGNORE INTO statements VALUES ('2030-01')", [])?)
}

#[write(identity = "2030-01", applied = |inserted| matches!(inserted, Ok(1)))]
fn insert_statement(connection: &Connection) -> Result<usize> {
    insert(connection)
}

#[write(identity = "2030-01", may_repeat)]
fn commit_statement(transaction: Transaction<'_>) -> Result<()> {
    Ok(transaction.commit()?)
}

mod one_statement {
    use super::*;

    #[agent_target(setup = World::new, max_faults = 1)]
    fn buggy(world: &World) -> Result<()> {
        let _held = world.lock(Duration::MAX)?;
        insert_statement(&world.open()?).map(drop)
    }

    #[agent_target(setup = World::new, max_faults = 1)]
    fn fixed(world: &World) -> Result<()> {
        let _held = world.lock(MINUTE)?;
        insert_statement(&world.open()?).map(drop)
    }
}

/// With no `Drop`, the transaction stays open too, which is the simulation's fault and not the handler's.
mod open_transaction {
    use super::*;

    fn close_month(world: &World, patience: Duration) -> Result<()> {
        let mut connection = world.open()?;
        connection.busy_timeout(patience)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        insert(&transaction)?;
        commit_statement(transaction)
    }

    #[agent_target(setup = World::new, faults = [crash])]
    fn buggy(world: &World) -> Result<()> {
        let _held = world.lock(Duration::MAX)?;
        close_month(world, MINUTE)
    }

    #[agent_target(setup = World::new, faults = [crash])]
    fn fixed(world: &World) -> Result<()> {
        let _held = world.lock(MINUTE)?;
        close_month(world, Duration::from_secs(5))
    }

    #[agent_target(setup = World::new, faults = [crash])]
    fn safe_with_no_patience(world: &World) -> Result<()> {
        close_month(world, Duration::ZERO)
    }
}

/// A guard that frees the lock only in a panic, which a kill is not.
mod freed_by_a_panic {
    use super::*;

    fn charge(shop: &Shop, expiry: Duration) -> Result<()> {
        let now = retrial::clock::now().duration_since(std::time::UNIX_EPOCH)?.as_secs() as i64;
        ensure!(shop.number("locked_until") < now, "locked");
        shop.books().numbers.insert("locked_until".to_owned(), now + expiry.as_secs() as i64);
        let unlock = || _ = shop.books().numbers.remove("locked_until");
        scopeguard::defer_on_unwind! { unlock() }
        let charged = shop.charge("o1", 100, &key_for("o1"));
        unlock();
        charged
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        charge(shop, 1_000_000 * MINUTE)
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        charge(shop, MINUTE)
    }
}
