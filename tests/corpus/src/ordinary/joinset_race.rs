//! A `JoinSet` mails a list in which one address comes twice. Both tasks can pass the check.

use anyhow::Result;
use retrial::agent_target;
use tokio::task::JoinSet;

use crate::fakes::Shop;

const LIST: [&str; 3] = ["ann", "bob", "ann"];

async fn join(mut tasks: JoinSet<Result<()>>) -> Result<()> {
    while let Some(result) = tasks.join_next().await {
        result??;
    }
    Ok(())
}

#[agent_target(setup = Shop::default, skip_faults = [concurrent_delivery])]
async fn buggy(shop: &Shop) -> Result<()> {
    let mut tasks = JoinSet::new();
    for to in LIST {
        let shop = shop.clone();
        tasks.spawn(async move { if shop.was_notified(to)? { Ok(()) } else { shop.notify_async(to).await } });
    }
    join(tasks).await
}

/// The check and the mail are sync, and the tasks race only on a multi-thread runtime.
#[agent_target(setup = Shop::default, skip_faults = [concurrent_delivery])]
async fn buggy_sync_sites(shop: &Shop) -> Result<()> {
    let mut tasks = JoinSet::new();
    for to in LIST {
        let shop = shop.clone();
        tasks.spawn(async move { if shop.was_notified(to)? { Ok(()) } else { shop.notify(to) } });
    }
    join(tasks).await
}

#[agent_target(setup = Shop::default)]
async fn fixed(shop: &Shop) -> Result<()> {
    let mut tasks = JoinSet::new();
    for to in LIST {
        let shop = shop.clone();
        tasks.spawn(async move { if shop.claim_async(to).await? { shop.notify_async(to).await } else { Ok(()) } });
    }
    join(tasks).await
}
