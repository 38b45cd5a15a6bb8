//! Corners of the rules by which effects are counted.

use retrial::{agent_target, choose, read, write};

use super::bill;
use crate::fakes::{Result, World, won};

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

/// The effect is not in the baseline.
mod only_on_failure {
    use super::*;

    #[write(key = key)]
    fn apologise(world: &World, key: Option<&str>) -> Result {
        world.backup.apply("sorry", key)
    }

    fn run(world: &World, key: Option<&str>) -> Result {
        bill(world, "order-1", Some("order-1")).or_else(|error| apologise(world, key).and(Err(error)))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result {
        run(world, None)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result {
        run(world, Some("apology-1"))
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

/// `boot` sends again what it finds pending.
mod boot_repeats {
    use super::*;

    #[write(may_skip)]
    fn send(world: &World) -> Result {
        world.service.apply("mail-1", None)
    }

    fn boot(world: &World) -> Result {
        if world.store.get("pending")?.as_deref() == Some("claimed") {
            send(world)?;
        }
        Ok(())
    }

    #[agent_target(setup = World::default, boot = boot)]
    fn buggy(world: &World, _: &()) -> Result {
        if won(world.store.claim("pending"))? {
            send(world)?;
            world.store.put("pending", "sent")?;
        }
        Ok(())
    }

    #[agent_target(setup = World::default, boot = boot)]
    fn fixed(world: &World, _: &()) -> Result {
        if won(world.store.claim("attempted"))? {
            send(world)?;
        }
        Ok(())
    }
}
