use std::sync::Arc;
use std::time::Duration;

use retrial::agent_target;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::bill_async;
use crate::fakes::{Error, Result, World};

/// A set of tasks whose results are dropped.
mod join_set {
    use super::*;

    fn start(world: &Arc<World>) -> JoinSet<Result> {
        let bill = |order| {
            let world = Arc::clone(world);
            async move { bill_async(&world, order, Some(order)).await }
        };
        ["order-1", "order-2"].map(bill).into_iter().collect()
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn buggy(world: &Arc<World>) -> Result {
        start(world).join_all().await;
        Ok(())
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn fixed(world: &Arc<World>) -> Result {
        start(world).join_all().await.into_iter().collect()
    }
}

/// The first error drops the other write while it is in flight.
mod try_joined {
    use super::*;

    async fn both(world: &World, key: Option<&str>) -> Result {
        tokio::try_join!(bill_async(world, "order-1", key), bill_async(world, "order-2", Some("order-2"))).map(drop)
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        both(world, None).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        both(world, Some("order-1")).await
    }
}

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
