//! Several updates of one row, of which the last must not be lost.

use std::time::SystemTime;

use anyhow::Result;
use retrial::{agent_target, write};
use serde::Serialize;

use crate::fakes::{Shop, key_for};

mod final_status {
    use super::*;

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        shop.put("job", "running")?;
        shop.charge("o1", 100, &key_for("o1"))?;
        shop.put("job", "done").or(Ok(()))
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        shop.put("job", "running")?;
        shop.charge("o1", 100, &key_for("o1"))?;
        shop.put("job", "done")
    }
}

/// Each update has the time in it, which no two runs share.
mod stamped_row {
    use super::*;

    #[derive(Serialize)]
    struct Row {
        is_paid: bool,
        is_shipped: bool,
        changed_at: SystemTime,
    }

    #[write(identity = order, may_repeat)]
    fn save_row(order: &str, _row: &Row) -> Result<()> {
        Ok(())
    }

    fn save(is_paid: bool, is_shipped: bool) -> Result<()> {
        save_row("o1", &Row { is_paid, is_shipped, changed_at: SystemTime::now() })
    }

    #[agent_target]
    fn buggy() -> Result<()> {
        save(false, false)?;
        save(true, false)?;
        save(true, true).or(Ok(()))
    }

    #[agent_target]
    fn fixed() -> Result<()> {
        save(false, false)?;
        save(true, false)?;
        save(true, true)
    }

    /// The updates differ in nothing but the time.
    #[agent_target]
    fn safe_touch() -> Result<()> {
        save(true, true)?;
        save(true, true).or(Ok(()))
    }
}
