//! Deadlines, and code that reads the clock.

use std::time::{Duration, UNIX_EPOCH};

use retrial::{agent_target, choose, clock, write};
use tokio::time::{sleep, timeout};

use super::bill;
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

/// The caller's deadline passes inside the body, after the effect.
mod slow_body {
    use super::*;

    #[write(identity = "mail-1", key = key, may_skip)]
    async fn send(world: &World, key: Option<&str>) -> Result {
        world.service.apply("mail-1", key)?;
        tokio::time::sleep(Duration::from_secs(choose("speed", [1, 10]))).await;
        Ok(())
    }

    async fn run(world: &World, key: Option<&str>) -> Result {
        if won(world.store.claim("mail-1"))?
            && tokio::time::timeout(Duration::from_secs(5), send(world, key)).await.is_err()
        {
            send(world, key).await?;
        }
        Ok(())
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        run(world, None).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        run(world, Some("mail-1")).await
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
