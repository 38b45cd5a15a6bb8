//! Writes that are made in tasks, or beside other futures.

use std::sync::Arc;
use std::time::Duration;

use retrial::{agent_target, read, write};
use tokio::sync::{mpsc, oneshot};

use super::bill_async;
use crate::fakes::{Error, Result, World, won};

/// A task that `boot` started does the write, and the delivery only posts to it.
mod actor {
    use super::*;

    type Mailbox = mpsc::UnboundedSender<oneshot::Sender<Result>>;

    async fn boot(world: &Arc<World>) -> Mailbox {
        let (world, (mailbox, mut requests)) =
            (Arc::clone(world), mpsc::unbounded_channel::<oneshot::Sender<Result>>());
        tokio::spawn(async move {
            while let Some(reply) = requests.recv().await {
                let _ = reply.send(bill_async(&world, "order-1", Some("order-1")).await);
            }
        });
        mailbox
    }

    #[agent_target(setup = Arc::<World>::default, boot = boot)]
    async fn buggy(_: &Arc<World>, mailbox: &Mailbox) -> Result {
        mailbox.send(oneshot::channel().0).or(Err(Error::Refused))
    }

    #[agent_target(setup = Arc::<World>::default, boot = boot)]
    async fn fixed(_: &Arc<World>, mailbox: &Mailbox) -> Result {
        let (reply, outcome) = oneshot::channel();
        mailbox.send(reply).or(Err(Error::Refused))?;
        outcome.await.or(Err(Error::TimedOut))?
    }
}

/// A task repeats the write half a minute after the acknowledgement.
mod delayed {
    use super::*;

    async fn bill_twice(world: &Arc<World>, key: Option<&'static str>) -> Result {
        bill_async(world, "order-1", key).await?;
        let world = Arc::clone(world);
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(30)).await;
            bill_async(&world, "order-1", key).await
        });
        Ok(())
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn buggy(world: &Arc<World>) -> Result {
        bill_twice(world, None).await
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn fixed(world: &Arc<World>) -> Result {
        bill_twice(world, Some("order-1")).await
    }
}

/// A task that never ends makes calls beside the delivery.
mod heartbeat {
    use super::*;

    struct Heart;

    async fn boot(world: &Arc<World>) -> Heart {
        let world = Arc::clone(world);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(50)).await;
                let _ = world.store.put("alive", "yes");
            }
        });
        Heart
    }

    #[agent_target(setup = Arc::<World>::default, boot = boot)]
    async fn buggy(world: &Arc<World>, _: &Heart) -> Result {
        bill_async(world, "order-1", None).await
    }

    #[agent_target(setup = Arc::<World>::default, boot = boot)]
    async fn fixed(world: &Arc<World>, _: &Heart) -> Result {
        bill_async(world, "order-1", Some("order-1")).await
    }
}

/// A task panics on an error, and the delivery starts another.
mod supervised {
    use super::*;

    async fn run(world: &Arc<World>, key: Option<&'static str>) -> Result {
        for _ in 0..3 {
            let world = Arc::clone(world);
            if tokio::spawn(async move { bill_async(&world, "order-1", key).await.unwrap() }).await.is_ok() {
                return Ok(());
            }
        }
        Err(Error::TimedOut)
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn buggy(world: &Arc<World>) -> Result {
        run(world, None).await
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn fixed(world: &Arc<World>) -> Result {
        run(world, Some("order-1")).await
    }
}

/// `try_join!` drops a write that has already been sent, and the handler sends it again.
mod dropped_in_flight {
    use super::*;

    #[write(identity = "mail-1", key = key, may_skip)]
    async fn send(world: &World, key: Option<&str>) -> Result {
        world.service.apply("mail-1", key)?;
        tokio::time::sleep(Duration::from_millis(50)).await;
        Ok(())
    }

    #[read]
    async fn lookup() -> Result {
        Ok(())
    }

    async fn run(world: &World, key: Option<&str>) -> Result {
        if !won(world.store.claim("mail-1"))? {
            return Ok(());
        }
        let sent = async { Ok(send(world, key).await) };
        match tokio::try_join!(biased; sent, lookup()) {
            Ok((sent, ())) => sent,
            Err(_) => send(world, key).await,
        }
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
