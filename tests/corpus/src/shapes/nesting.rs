//! Writes that wrap another write, and writes that merely overlap with one.

use std::sync::Arc;
use std::time::Duration;

use retrial::{agent_target, write};

use super::{bill, bill_async};
use crate::fakes::{Result, World};

/// The wrapper's inner write is made in a task.
mod wrapper_spawns {
    use super::*;

    #[write]
    async fn tool(world: &Arc<World>, key: Option<&'static str>) -> Result {
        let world = Arc::clone(world);
        tokio::spawn(async move { bill_async(&world, "order-1", key).await }).await.unwrap()
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn buggy(world: &Arc<World>) -> Result {
        tool(world, None).await
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn fixed(world: &Arc<World>) -> Result {
        tool(world, Some("order-1")).await
    }
}

/// The wrapper's inner write is made on the blocking pool.
mod wrapper_offloads {
    use super::*;

    #[write]
    async fn tool(world: &Arc<World>, key: Option<&'static str>) -> Result {
        let world = Arc::clone(world);
        tokio::task::spawn_blocking(move || bill(&world, "order-1", key)).await.unwrap()
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn buggy(world: &Arc<World>) -> Result {
        tool(world, None).await
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn fixed(world: &Arc<World>) -> Result {
        tool(world, Some("order-1")).await
    }
}

/// A write waits for real I/O while an unrelated one is made on the blocking pool.
mod beside_the_pool {
    use super::*;

    #[write(identity = "receipt-1", key = key)]
    async fn mail(world: &World, key: Option<&str>) -> Result {
        tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(1))).await.unwrap();
        world.backup.apply("receipt-1", key)
    }

    async fn run(world: &Arc<World>, key: Option<&str>) -> Result {
        let other = Arc::clone(world);
        let billing = tokio::task::spawn_blocking(move || bill(&other, "order-1", Some("order-1")));
        mail(world, key).await.and(billing.await.unwrap())
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn buggy(world: &Arc<World>) -> Result {
        run(world, None).await
    }

    #[agent_target(setup = Arc::<World>::default)]
    async fn fixed(world: &Arc<World>) -> Result {
        run(world, Some("receipt-1")).await
    }
}
