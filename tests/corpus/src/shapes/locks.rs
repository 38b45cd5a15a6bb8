use std::sync::{Condvar, Mutex, PoisonError, RwLock};

use retrial::agent_target;
use tokio::sync::Semaphore;

use super::{bill, bill_unless_billed};
use crate::fakes::{Result, World};

/// A lock in one worker's memory keeps no other worker out.
mod per_worker_mutex {
    use super::*;

    static SHARED: Mutex<()> = Mutex::new(());

    fn boot(_: &World) -> Mutex<()> {
        Mutex::new(())
    }

    #[agent_target(setup = World::default, boot = boot)]
    fn buggy(world: &World, own: &Mutex<()>) -> Result {
        let _held = own.lock().unwrap();
        bill_unless_billed(world)
    }

    #[agent_target(setup = World::default, boot = boot)]
    fn fixed(world: &World, own: &Mutex<()>) -> Result {
        let _held = (own.lock().unwrap(), SHARED.lock().unwrap());
        bill_unless_billed(world)
    }
}

/// Readers do not exclude each other.
mod read_lock {
    use super::*;

    static LOCK: RwLock<()> = RwLock::new(());

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        let _held = LOCK.read().unwrap();
        bill_unless_billed(world)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        let _held = LOCK.write().unwrap();
        bill_unless_billed(world)
    }
}

/// The permit is dropped at once.
mod semaphore {
    use super::*;

    static PERMITS: Semaphore = Semaphore::const_new(1);

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        drop(PERMITS.acquire().await);
        bill_unless_billed(world)
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        let _held = PERMITS.acquire().await;
        bill_unless_billed(world)
    }
}

/// The second worker takes two locks in the other order.
mod lock_order {
    use super::*;

    static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];

    fn work(world: &World, forwards: bool) -> Result {
        let _outer = LOCKS[usize::from(!forwards)].lock().unwrap_or_else(PoisonError::into_inner);
        world.store.get("settings")?;
        let _inner = LOCKS[usize::from(forwards)].lock().unwrap_or_else(PoisonError::into_inner);
        bill(world, "order-1", Some("order-1"))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        work(world, world.store.claim("first").is_ok())
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        work(world, true)
    }
}

/// A turnstile made of a condition variable, which lets two through.
mod condition {
    use super::*;

    static INSIDE: Mutex<u32> = Mutex::new(0);
    static LEFT: Condvar = Condvar::new();

    struct Inside;

    impl Inside {
        fn enter(capacity: u32) -> Self {
            *LEFT.wait_while(INSIDE.lock().unwrap(), |inside| *inside == capacity).unwrap() += 1;
            Self
        }
    }

    impl Drop for Inside {
        fn drop(&mut self) {
            *INSIDE.lock().unwrap() -= 1;
            LEFT.notify_one();
        }
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        let _inside = Inside::enter(2);
        bill_unless_billed(world)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        let _inside = Inside::enter(1);
        bill_unless_billed(world)
    }
}

/// A drop guard releases the lock, but no guard runs in a crash.
mod unlock_on_drop {
    use super::*;

    struct Unlock<'a>(&'a World);

    impl Drop for Unlock<'_> {
        fn drop(&mut self) {
            let _ = self.0.store.delete("lock");
        }
    }

    #[agent_target(setup = World::default, faults = [crash])]
    fn buggy(world: &World) -> Result {
        world.store.claim("lock")?;
        let _guard = Unlock(world);
        bill(world, "order-1", Some("order-1"))
    }

    #[agent_target(setup = World::default, faults = [crash])]
    fn fixed(world: &World) -> Result {
        world.store.lease("lock")?;
        let _guard = Unlock(world);
        bill(world, "order-1", Some("order-1"))
    }
}
