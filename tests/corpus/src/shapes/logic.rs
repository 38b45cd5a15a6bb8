use retrial::{agent_target, choose, read, site, write};

use super::{bill, is_billed};
use crate::fakes::{Error, Result, World, fresh_number, won};

/// One failure brings the whole batch back.
mod batch {
    use super::*;

    const ORDERS: [&str; 3] = ["order-1", "order-2", "order-3"];

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        ORDERS.into_iter().try_for_each(|order| bill(world, order, None))
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        ORDERS.into_iter().try_for_each(|order| bill(world, order, Some(order)))
    }
}

/// Seeing the first effect is taken to mean that both happened.
mod first_of_two {
    use super::*;

    fn both(world: &World) -> Result {
        bill(world, "order-1", Some("order-1"))?;
        bill(world, "order-2", Some("order-2"))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        if is_billed(world, "order-1")? { Ok(()) } else { both(world) }
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        if is_billed(world, "order-2")? { Ok(()) } else { both(world) }
    }
}

/// A model sometimes calls the tool again, and the key is the id of the call.
mod model_repeats_call {
    use super::*;

    fn run(world: &World, key: fn(u32) -> String) -> Result {
        (0..choose("calls", [1, 2])).try_for_each(|call| bill(world, "order-1", Some(&key(call))))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        run(world, |call| format!("call-{call}"))
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        run(world, |_| "order-1".to_owned())
    }
}

/// A failed call panics, and the message comes again.
mod unwraps {
    use super::*;

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        bill(world, "order-1", None).unwrap();
        Ok(())
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        bill(world, "order-1", Some("order-1")).unwrap();
        Ok(())
    }
}

/// Two messages share a key, and no identity is declared.
mod key_without_identity {
    use super::*;

    #[write(key = key)]
    fn add_point(world: &World, key: &str) -> Result {
        world.service.apply("point", Some(key))
    }

    #[agent_target(setup = World::default, messages = [1, 2])]
    fn buggy(world: &World, visit: &i32) -> Result {
        add_point(world, &visit.signum().to_string())
    }

    #[agent_target(setup = World::default, messages = [1, 2])]
    fn fixed(world: &World, visit: &i32) -> Result {
        add_point(world, &visit.to_string())
    }
}

/// The write returns no `Result`.
mod infallible {
    use super::*;

    #[write(key = key)]
    fn log(world: &World, key: Option<&str>) {
        world.service.apply("line", key).unwrap();
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        log(world, None);
        Ok(())
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        log(world, Some("line-1"));
        Ok(())
    }
}

/// The site is an expression.
mod inline {
    use super::*;

    async fn pay(world: &World, key: &str) -> Result {
        site!(
            write,
            name = "pay_inline",
            identity = "order-1",
            key = key,
            world.service.apply_async("order-1", Some(key)).await
        )
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result {
        pay(world, &fresh_number().to_string()).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result {
        pay(world, "order-1").await
    }
}

/// A lagging index is asked whether the call that failed took effect.
mod stale_after_error {
    use super::*;

    #[read(eventually_consistent)]
    fn search(world: &World) -> Result<bool> {
        Ok(world.service.has("row-1"))
    }

    #[write(identity = "row-1", key = key, may_skip)]
    fn create(world: &World, key: Option<&str>) -> Result {
        world.service.apply("row-1", key)
    }

    fn create_once(world: &World, key: Option<&str>) -> Result {
        if won(world.store.claim("row-1"))? && !search(world)? && create(world, key).is_err() && !search(world)? {
            create(world, key)?;
        }
        Ok(())
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        create_once(world, None)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        create_once(world, Some("row-1"))
    }
}

/// After an undo, the same key no longer brings the effect back.
mod undone_but_keyed {
    use super::*;

    #[write(identity = "seat-1", key = "seat-1")]
    fn hold(world: &World) -> Result {
        world.service.apply("seat-1", Some("seat-1"))
    }

    #[write(identity = "seat-1", undoes = "hold")]
    fn unhold(world: &World) -> Result {
        world.service.remove("seat-1")
    }

    fn confirm(world: &World) -> Result {
        bill(world, "order-1", Some("order-1"))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        hold(world)?;
        confirm(world).or_else(|error| unhold(world).and(Err(error)))
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        hold(world)?;
        confirm(world)
    }
}

/// Keys are per site, so one key on two calls is no collision.
mod same_key_two_sites {
    use super::*;

    #[write(identity = "order-1", key = key)]
    fn mail(world: &World, key: Option<&str>) -> Result {
        world.backup.apply("order-1", key)
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        bill(world, "order-1", Some("order-1"))?;
        mail(world, None)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        bill(world, "order-1", Some("order-1"))?;
        mail(world, Some("order-1"))
    }
}

/// A conflict is retried without end.
mod retries_for_ever {
    use super::*;

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        while world.store.claim("lock") == Err(Error::Conflict) {}
        bill(world, "order-1", Some("order-1"))
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        won(world.store.claim("lock"))?;
        bill(world, "order-1", Some("order-1"))
    }
}
