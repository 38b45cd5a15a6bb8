//! Bugs that show only at a time which an ordinary scenario does not reach.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use chrono::Utc;
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

const MINUTE: Duration = Duration::from_secs(60);

/// A key that changes only when a retry comes in the next hour, day or month.
mod dated_key {
    use super::*;

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        shop.charge("o1", 100, &format!("o1-{}", Utc::now().date_naive()))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy_month(shop: &Shop) -> Result<()> {
        shop.charge("o1", 100, &format!("o1-{}", Utc::now().format("%Y-%m")))
    }

    #[agent_target(setup = Shop::default, redeliveries = 0)]
    fn buggy_quick_retry(shop: &Shop) -> Result<()> {
        let charge = || {
            let hour = retrial::clock::now().duration_since(UNIX_EPOCH)?.as_secs() / 3600;
            shop.charge("o1", 100, &format!("o1-{hour}"))
        };
        charge().or_else(|_| {
            std::thread::sleep(Duration::from_millis(100));
            charge()
        })
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        let day = shop.get_or_insert("o1", &Utc::now().date_naive().to_string())?;
        shop.charge("o1", 100, &format!("o1-{day}"))
    }
}

/// A write that is left to a task, which waits for longer than `redeliver_after`.
mod late_task {
    use super::*;

    fn shop() -> Arc<Shop> {
        Arc::default()
    }

    fn charge_later(shop: &Arc<Shop>) {
        let shop = shop.clone();
        tokio::spawn(async move {
            tokio::time::sleep(5 * MINUTE).await;
            shop.charge_async("o1", 100, &key_for("o1")).await
        });
    }

    #[agent_target(setup = shop)]
    async fn buggy(shop: &Arc<Shop>) -> Result<()> {
        charge_later(shop);
        shop.put("o1", "accepted")
    }

    #[agent_target(setup = shop)]
    async fn buggy_beside_a_ticker(shop: &Arc<Shop>) -> Result<()> {
        tokio::spawn(async {
            loop {
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
        });
        charge_later(shop);
        shop.put("o1", "accepted")
    }

    #[agent_target(setup = shop, redeliver_after = "10m")]
    async fn buggy_with_time_enough(shop: &Arc<Shop>) -> Result<()> {
        charge_later(shop);
        shop.put("o1", "accepted")
    }

    #[agent_target(setup = shop)]
    async fn safe_chore(shop: &Arc<Shop>) -> Result<()> {
        let own = shop.clone();
        tokio::spawn(async move {
            tokio::time::sleep(60 * MINUTE).await;
            own.put("cache", "cleared")
        });
        shop.charge_async("o1", 100, &key_for("o1")).await
    }
}
