use std::time::{Duration, UNIX_EPOCH};

use retrial::{agent_target, clock, write};
use tokio::time::{sleep, timeout};

use super::{bill, bill_async};
use crate::fakes::{Error, Result, World, won};

#[write(identity = user, key = key, may_skip)]
async fn page(world: &World, user: &str, key: Option<&str>) -> Result {
    world.service.apply_async(user, key).await
}

/// Only the caller's own deadline leads to the retry.
mod own_timeout {
    use super::*;

    async fn alert(world: &World, key: Option<&str>) -> Result {
        if won(world.store.claim("alert-1"))?
            && timeout(Duration::from_secs(5), page(world, "user-1", key)).await.is_err()
        {
            page(world, "user-1", key).await?;
        }
        Ok(())
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        alert(world, None).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        alert(world, Some("alert-1")).await
    }
}

/// A second request starts when the first is slow, and the first to finish wins.
mod hedged {
    use super::*;

    async fn alert(world: &World, key: Option<&str>) -> Result {
        if !won(world.store.claim("alert-1"))? {
            return Ok(());
        }
        let hedge = async {
            sleep(Duration::from_secs(1)).await;
            page(world, "user-1", key).await
        };
        tokio::select! {
            biased;
            outcome = page(world, "user-1", key) => outcome,
            outcome = hedge => outcome,
        }
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        alert(world, None).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        alert(world, Some("alert-1")).await
    }
}

/// Giving up on a slow call counts as success.
mod deadline_acknowledges {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(5);

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        timeout(LIMIT, bill_async(world, "order-1", Some("order-1"))).await.unwrap_or(Ok(()))
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        timeout(LIMIT, bill_async(world, "order-1", Some("order-1"))).await.unwrap_or(Err(Error::TimedOut))
    }
}

/// The key holds the minute, which has changed by the next delivery.
mod key_from_clock {
    use super::*;

    fn minute() -> String {
        (clock::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 60).to_string()
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        bill(world, "order-1", Some(&minute()))
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        bill(world, "order-1", Some(&world.store.put_if_absent("key", &minute())?))
    }
}

/// The second worker sleeps until the lease is free, then trusts what it read before.
mod polls_for_lease {
    use super::*;

    fn work(world: &World, keyed: bool) -> Result {
        if world.store.get("done")?.is_some() {
            return Ok(());
        }
        let lease = loop {
            match world.store.lease("job") {
                Err(Error::Conflict) => clock::sleep(Duration::from_secs(25)),
                outcome => break outcome?,
            }
        };
        bill(world, "order-1", keyed.then_some("order-1"))?;
        world.store.put("done", "yes")?;
        world.store.release(lease)
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        work(world, false)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        work(world, true)
    }
}

/// A request can be late by minutes, but it does not outlast a key that is kept for a day.
mod late_write_and_key_ttl {
    use super::*;

    #[write(identity = "trade-1", key = key, key_ttl = "24h", may_skip, may_land_late)]
    fn trade(world: &World, key: Option<&str>) -> Result {
        world.service.apply("trade-1", key)
    }

    fn trade_once(world: &World, key: Option<&str>) -> Result {
        if won(world.store.claim("trade-1"))? { trade(world, key).or_else(|_| trade(world, key)) } else { Ok(()) }
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        trade_once(world, None)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        trade_once(world, Some("trade-1"))
    }
}
