//! Workers that keep each other out, or fail to.

use std::sync::{Condvar, Mutex, PoisonError};

use retrial::agent_target;

use super::{bill, bill_unless_billed};
use crate::fakes::{Result, World, fresh_number, won};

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

/// The worker that finds the lease held acknowledges, and then the holder fails.
mod conflict_acknowledges {
    use super::*;

    #[agent_target(setup = World::default, redeliver_after = "2m")]
    fn buggy(world: &World) -> Result {
        if won(world.store.lease("job").map(drop))? { bill(world, "order-1", Some("order-1")) } else { Ok(()) }
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        world.store.lease("job")?;
        bill(world, "order-1", Some("order-1"))
    }
}

/// Each worker writes its own name and reads it back. Fooling that takes both preemptions.
mod write_then_verify {
    use super::*;

    fn run(world: &World, atomic: bool) -> Result {
        let me = fresh_number().to_string();
        if world.store.get("owner")?.is_some() {
            return Ok(());
        }
        if atomic {
            world.store.put_if_absent("owner", &me)?;
        } else {
            world.store.put("owner", &me)?;
        }
        if world.store.get("owner")? == Some(me) {
            bill(world, "order-1", None)?;
        }
        Ok(())
    }

    #[agent_target(setup = World::default, faults = [concurrent_delivery])]
    fn buggy(world: &World) -> Result {
        run(world, false)
    }

    #[agent_target(setup = World::default, faults = [concurrent_delivery])]
    fn fixed(world: &World) -> Result {
        run(world, true)
    }
}
