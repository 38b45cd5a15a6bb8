//! Bugs on a path that only an earlier fault leads to, where a search that prunes too much never looks.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

fn charge(shop: &Shop) -> Result<()> {
    shop.charge("o1", 100, &key_for("o1"))
}

/// Only a redelivery has a retry loop, and the bug acknowledges when that runs out.
mod last_chance {
    use super::*;

    fn charge_hard(shop: &Shop) -> Result<()> {
        charge(shop).or_else(|_| charge(shop)).or_else(|_| charge(shop))
    }

    #[agent_target(setup = Shop::default, skip_faults = [concurrent_delivery])]
    fn buggy(shop: &Shop) -> Result<()> {
        if shop.claim("o1")? { charge(shop) } else { charge_hard(shop).or(Ok(())) }
    }

    #[agent_target(setup = Shop::default, skip_faults = [concurrent_delivery])]
    fn fixed(shop: &Shop) -> Result<()> {
        if shop.claim("o1")? { charge(shop) } else { charge_hard(shop) }
    }
}

/// Only a failure looks at the clock. The bug drops a message that has become old by then.
mod too_old {
    use super::*;

    struct World {
        shop: Shop,
        sent: Instant,
    }

    fn world() -> World {
        World { shop: Shop::default(), sent: Instant::now() }
    }

    #[agent_target(setup = world, latency = "1h")]
    fn buggy(world: &World) -> Result<()> {
        let is_old = || world.sent.elapsed() > Duration::from_secs(30 * 60);
        charge(&world.shop).or_else(|error| if is_old() { Ok(()) } else { Err(error) })
    }

    #[agent_target(setup = world, latency = "1h")]
    fn fixed(world: &World) -> Result<()> {
        charge(&world.shop).map_err(|error| anyhow!("{error}, after {:?}", world.sent.elapsed()))
    }
}
