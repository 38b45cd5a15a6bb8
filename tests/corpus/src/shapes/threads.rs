//! Writes that are made on other threads.

use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

use retrial::agent_target;

use super::bill;
use crate::fakes::{Error, Result, World};

type Job = Box<dyn FnOnce() + Send>;

/// One long-lived thread that runs jobs in order.
struct Pool(mpsc::Sender<Job>);

impl Pool {
    fn start() -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        Self(sender)
    }

    fn bill(&self, world: &Arc<World>, key: Option<&'static str>) -> Result {
        let (world, (reply, outcome)) = (Arc::clone(world), mpsc::channel());
        self.0.send(Box::new(move || drop(reply.send(bill(&world, "order-1", key))))).or(Err(Error::Refused))?;
        outcome.recv().or(Err(Error::TimedOut))?
    }
}

/// Two threads make one write each, and the delivery waits for both.
mod scoped {
    use super::*;

    fn fan_out(world: &World, keyed: bool) -> Result {
        thread::scope(|scope| {
            let threads =
                ["order-1", "order-2"].map(|order| scope.spawn(move || bill(world, order, keyed.then_some(order))));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        fan_out(world, false)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        fan_out(world, true)
    }
}

/// The thread is still running when the delivery returns.
mod detached {
    use super::*;

    fn start(world: &Arc<World>) -> thread::JoinHandle<Result> {
        let world = Arc::clone(world);
        thread::spawn(move || bill(&world, "order-1", Some("order-1")))
    }

    #[agent_target(setup = Arc::<World>::default)]
    fn buggy(world: &Arc<World>) -> Result {
        start(world);
        Ok(())
    }

    #[agent_target(setup = Arc::<World>::default)]
    fn fixed(world: &Arc<World>) -> Result {
        start(world).join().unwrap()
    }
}

/// The pool is the worker's, and older than any delivery.
mod worker_pool {
    use super::*;

    fn boot(_: &Arc<World>) -> Pool {
        Pool::start()
    }

    #[agent_target(setup = Arc::<World>::default, boot = boot)]
    fn buggy(world: &Arc<World>, pool: &Pool) -> Result {
        pool.bill(world, None)
    }

    #[agent_target(setup = Arc::<World>::default, boot = boot)]
    fn fixed(world: &Arc<World>, pool: &Pool) -> Result {
        pool.bill(world, Some("order-1"))
    }
}

/// The pool is a static, like rayon's: `setup` starts it, and it serves every worker.
mod global_pool {
    use super::*;

    static POOL: LazyLock<Pool> = LazyLock::new(Pool::start);

    fn setup() -> Arc<World> {
        LazyLock::force(&POOL);
        Arc::default()
    }

    #[agent_target(setup = setup)]
    fn buggy(world: &Arc<World>) -> Result {
        POOL.bill(world, None)
    }

    #[agent_target(setup = setup)]
    fn fixed(world: &Arc<World>) -> Result {
        POOL.bill(world, Some("order-1"))
    }
}

/// A sync handler builds its own runtime.
mod own_runtime {
    use super::*;

    fn block(world: &World, key: Option<&str>) -> Result {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(crate::shapes::bill_async(world, "order-1", key))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        block(world, None)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        block(world, Some("order-1"))
    }
}
