//! Two different events load one row at once, and the later save wipes out the other's change.

use anyhow::Result;
use retrial::{Trace, agent_target, read, write};

use crate::fakes::Shared;

#[derive(Clone, Debug, Default)]
pub struct Order {
    gateway_noted: bool,
    paid: bool,
    version: u32,
}

#[derive(Default)]
pub struct Db {
    order: Shared<Order>,
}

impl Db {
    #[read]
    async fn load(&self, _id: &str) -> Result<Order> {
        Ok(self.order.get())
    }

    #[write(identity = (id, change), may_repeat)]
    async fn save(&self, id: &str, change: &str, row: Order) -> Result<()> {
        self.order.with(|stored| *stored = row);
        Ok(())
    }

    #[write(identity = (id, change), may_repeat, applied = |out| matches!(out, Ok(true)))]
    async fn save_if_unchanged(&self, id: &str, change: &str, row: Order) -> Result<bool> {
        Ok(self.order.with(|stored| {
            let unchanged = stored.version == row.version;
            if unchanged {
                *stored = Order { version: row.version + 1, ..row };
            }
            unchanged
        }))
    }
}

fn changed(mut row: Order, event: &str) -> Order {
    match event {
        "checkout" => row.gateway_noted = true,
        _ => row.paid = true,
    }
    row
}

async fn overwrite(db: &Db, event: &str) -> Result<()> {
    let row = db.load("o1").await?;
    db.save("o1", event, changed(row, event)).await
}

async fn compare_and_save(db: &Db, event: &str) -> Result<()> {
    loop {
        let row = db.load("o1").await?;
        if db.save_if_unchanged("o1", event, changed(row, event)).await? {
            return Ok(());
        }
    }
}

fn flags(db: &Db) -> (bool, bool) {
    db.order.with(|row| (row.gateway_noted, row.paid))
}

fn keeps_both(db: &Db, _: &Trace) -> bool {
    db.order.with(|row| row.gateway_noted && row.paid)
}

#[agent_target(setup = Db::default, messages = ["checkout", "paid"])]
async fn buggy(db: &Db, event: &str) -> Result<()> {
    overwrite(db, event).await
}

#[agent_target(setup = Db::default, messages = ["checkout", "paid"])]
async fn fixed(db: &Db, event: &str) -> Result<()> {
    compare_and_save(db, event).await
}

mod invariant {
    use super::*;

    #[agent_target(setup = Db::default, messages = ["checkout", "paid"], invariants = [keeps_both])]
    async fn buggy(db: &Db, event: &str) -> Result<()> {
        overwrite(db, event).await
    }

    #[agent_target(setup = Db::default, messages = ["checkout", "paid"], invariants = [keeps_both])]
    async fn fixed(db: &Db, event: &str) -> Result<()> {
        compare_and_save(db, event).await
    }
}

mod joined {
    use super::*;

    #[agent_target(setup = Db::default)]
    async fn buggy(db: &Db) -> Result<()> {
        let (a, b) = tokio::join!(overwrite(db, "checkout"), overwrite(db, "paid"));
        a.and(b)
    }
}

mod joined_invariant {
    use super::*;

    #[agent_target(setup = Db::default, invariants = [keeps_both])]
    async fn buggy(db: &Db) -> Result<()> {
        let (a, b) = tokio::join!(overwrite(db, "checkout"), overwrite(db, "paid"));
        a.and(b)
    }

    #[agent_target(setup = Db::default, invariants = [keeps_both])]
    async fn fixed(db: &Db) -> Result<()> {
        let (a, b) = tokio::join!(compare_and_save(db, "checkout"), compare_and_save(db, "paid"));
        a.and(b)
    }
}

/// The target names its end state, and says that events come in any order.
mod declared {
    use super::*;

    #[agent_target(setup = Db::default, messages = ["checkout", "paid"], order = "any", state = flags)]
    async fn buggy(db: &Db, event: &str) -> Result<()> {
        overwrite(db, event).await
    }

    #[agent_target(setup = Db::default, messages = ["checkout", "paid"], order = "any", state = flags)]
    async fn fixed(db: &Db, event: &str) -> Result<()> {
        compare_and_save(db, event).await
    }
}

/// The target names its end state, and nothing is known of the order.
mod state_alone {
    use super::*;

    #[agent_target(setup = Db::default, messages = ["checkout", "paid"], state = flags)]
    async fn buggy(db: &Db, event: &str) -> Result<()> {
        overwrite(db, event).await
    }

    #[agent_target(setup = Db::default, messages = ["checkout", "paid"], state = flags)]
    async fn fixed(db: &Db, event: &str) -> Result<()> {
        compare_and_save(db, event).await
    }
}
