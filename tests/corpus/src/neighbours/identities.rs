//! Effects that are one and the same, although their sites or their identities differ.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use retrial::{agent_target, write};
use uuid::Uuid;

use crate::fakes::Shop;

#[write(identity = id, key = id)]
fn issue(id: &str) -> Result<()> {
    Ok(())
}

/// The id of an invoice, in each way that makes a new one for a retry.
mod invoice_id {
    use super::*;

    #[agent_target]
    fn buggy_time_ordered() -> Result<()> {
        issue(&Uuid::now_v7().to_string())
    }

    #[agent_target]
    fn buggy_counter() -> Result<()> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        issue(&LAST.fetch_add(1, SeqCst).to_string())
    }

    /// One of the two is stable, and the other is not.
    #[agent_target]
    fn buggy_second_of_two() -> Result<()> {
        issue("o1")?;
        issue(&format!("fee-{}", rand::random::<u32>()))
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        issue(&shop.get_or_insert("o1", &Uuid::now_v7().to_string())?)
    }
}

/// A second provider takes over from the first.
mod second_provider {
    use super::*;

    #[write(identity = to, may_skip)]
    async fn first(to: &str) -> Result<()> {
        Ok(())
    }

    #[write(identity = to, may_skip)]
    async fn second(to: &str) -> Result<()> {
        Ok(())
    }

    /// Its own timeout does not say that the first has sent nothing.
    #[agent_target(setup = Shop::default)]
    async fn buggy_if_slow(shop: &Shop) -> Result<()> {
        if shop.claim("ann")? && tokio::time::timeout(Duration::from_secs(5), first("ann")).await.is_err() {
            second("ann").await?;
        }
        Ok(())
    }

    #[write(identity = to, key = to, may_skip)]
    fn first_keyed(to: &str) -> Result<()> {
        Ok(())
    }

    #[write(identity = to, key = to, may_skip)]
    fn second_keyed(to: &str) -> Result<()> {
        Ok(())
    }

    /// A redelivery, for whatever reason, goes to the other provider, which knows none of the first one's keys.
    #[agent_target(setup = Shop::default)]
    fn buggy_on_redelivery(shop: &Shop) -> Result<()> {
        if shop.claim("ann")? { first_keyed("ann") } else { second_keyed("ann") }
    }

    /// Both are due, with no fault too.
    #[agent_target]
    fn safe_mail_and_text() -> Result<()> {
        let mailed = first_keyed("ann");
        second_keyed("ann").and(mailed)
    }
}
