//! Bugs that show only at a time which an ordinary scenario does not reach.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use chrono::{Datelike, FixedOffset, Utc};
use retrial::{agent_target, read};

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

    #[agent_target(setup = Shop::default)]
    fn buggy_in_another_zone(shop: &Shop) -> Result<()> {
        let kathmandu = FixedOffset::east_opt(5 * 3600 + 45 * 60).unwrap();
        shop.charge("o1", 100, &format!("o1-{}", Utc::now().with_timezone(&kathmandu).date_naive()))
    }

    /// A child process gets the date that is set too.
    #[agent_target(setup = Shop::default)]
    fn buggy_beside_another_process(shop: &Shop) -> Result<()> {
        std::process::Command::new("true").status()?;
        buggy(shop)
    }

    /// The program gives up on a date before it was written, as one that checks a certificate does.
    #[agent_target(setup = Shop::default)]
    fn safe_only_from_today(shop: &Shop) -> Result<()> {
        if Utc::now().year() < 2025 {
            std::process::abort();
        }
        shop.charge("o1", 100, &key_for("o1"))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy_only_from_today(shop: &Shop) -> Result<()> {
        anyhow::ensure!(Utc::now().year() >= 2025, "the certificate is not yet valid");
        buggy(shop)
    }

    /// It works on no date but today's, so no midnight can be put between its attempts.
    #[agent_target(setup = Shop::default)]
    fn safe_only_today(shop: &Shop) -> Result<()> {
        anyhow::ensure!(![2023, 2024, 2034, 2035].contains(&Utc::now().year()), "the certificate is not valid");
        shop.charge("o1", 100, &key_for("o1"))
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

/// The date of the attempt is in what is looked up, or in what the effect is called.
mod dated_lookup {
    use super::*;

    #[read]
    fn was_charged_on(shop: &Shop, day: &str) -> Result<bool> {
        Ok(shop.books().keys.iter().any(|key| key.starts_with(day)))
    }

    fn today() -> String {
        Utc::now().with_timezone(&FixedOffset::west_opt(8 * 3600).unwrap()).date_naive().to_string()
    }

    fn charge_once_on(shop: &Shop, day: &str) -> Result<()> {
        if was_charged_on(shop, day)? { Ok(()) } else { shop.charge("o1", 100, day) }
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        charge_once_on(shop, &today())
    }

    #[agent_target(setup = Shop::default)]
    fn buggy_identity(shop: &Shop) -> Result<()> {
        let invoice = format!("rent-{}", today());
        shop.charge(&invoice, 100, &invoice)
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        charge_once_on(shop, &shop.get_or_insert("o1", &today())?)
    }

    /// A retry on the next day takes the work for stale.
    #[agent_target(setup = Shop::default)]
    fn buggy_skipped(shop: &Shop) -> Result<()> {
        if shop.get_or_insert("o1", &today())? == today() { shop.charge("o1", 100, &key_for("o1")) } else { Ok(()) }
    }

    /// The key is replaced after some hours, which no retry here takes.
    #[agent_target(setup = Shop::default)]
    fn safe_with_an_expiry(shop: &Shop) -> Result<()> {
        let now = Utc::now().timestamp();
        let since: i64 = shop.get_or_insert("o1", &now.to_string())?.parse()?;
        shop.charge("o1", 100, &format!("o1-{}", (now - since).max(0) / (6 * 3600)))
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

    /// The message comes again, and the task that was to try again does so as well.
    #[agent_target(setup = shop)]
    async fn buggy_second_try(shop: &Arc<Shop>) -> Result<()> {
        let charged = shop.charge_async("o1", 100, &key_for("o1")).await;
        if charged.is_err() {
            let shop = shop.clone();
            tokio::spawn(async move {
                tokio::time::sleep(60 * MINUTE).await;
                shop.charge_async("o1", 100, "o1-again").await
            });
        }
        charged
    }

    #[agent_target(setup = shop)]
    async fn safe_second_try(shop: &Arc<Shop>) -> Result<()> {
        let charged = shop.charge_async("o1", 100, &key_for("o1")).await;
        if charged.is_err() {
            charge_later(shop);
        }
        charged
    }

    /// A watchdog ends the process after an hour, which is a death like any other.
    #[agent_target(setup = shop)]
    async fn buggy_with_a_watchdog(shop: &Arc<Shop>) -> Result<()> {
        tokio::spawn(async {
            tokio::time::sleep(60 * MINUTE).await;
            std::process::abort()
        });
        shop.charge_async("o1", 100, &key_for("o1")).await
    }

    #[retrial::write(may_repeat, may_skip)]
    fn sweep() -> Result<()> {
        Ok(())
    }

    #[agent_target(setup = shop)]
    async fn safe_chore(shop: &Arc<Shop>) -> Result<()> {
        tokio::spawn(async {
            tokio::time::sleep(60 * MINUTE).await;
            sweep()
        });
        shop.charge_async("o1", 100, &key_for("o1")).await
    }

    /// Each attempt leaves a task behind, and a write that comes an hour late counts like any other.
    #[agent_target(setup = shop)]
    async fn buggy_chore(shop: &Arc<Shop>) -> Result<()> {
        let own = shop.clone();
        tokio::spawn(async move {
            tokio::time::sleep(60 * MINUTE).await;
            own.notify("the operator")
        });
        shop.charge_async("o1", 100, &key_for("o1")).await
    }
}
