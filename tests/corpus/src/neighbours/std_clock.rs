//! Leases, breakers, windows and deadlines on the standard clock, and keys made of chance.

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use retrial::{agent_target, write};
use uuid::Uuid;

use crate::fakes::{Shared, Shop, key_for};

const MINUTE: Duration = Duration::from_secs(60);

fn charge(shop: &Shop) -> Result<()> {
    shop.charge("o1", 100, &key_for("o1"))
}

/// A lease that a crash leaves behind. The bug takes a held one to mean that the work is done.
mod held_lease {
    use super::*;

    #[derive(Default)]
    struct World {
        shop: Shop,
        until: Shared<Option<Instant>>,
    }

    #[write(may_repeat, may_skip)]
    fn acquire(world: &World) -> Result<bool> {
        let now = Instant::now();
        Ok(world.until.with(|until| {
            let is_free = until.is_none_or(|until| until <= now);
            if is_free {
                *until = Some(now + 3 * MINUTE);
            }
            is_free
        }))
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result<()> {
        if acquire(world)? { charge(&world.shop) } else { Ok(()) }
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result<()> {
        ensure!(acquire(world)?, "leased");
        charge(&world.shop)
    }
}

/// A breaker that opens after a failure. The bug acknowledges what it turns away.
mod breaker {
    use super::*;

    type OpenUntil = Cell<Option<Instant>>;

    fn call(shop: &Shop, open_until: &OpenUntil) -> Option<Result<()>> {
        let is_closed = open_until.get().is_none_or(|until| until <= Instant::now());
        is_closed.then(|| charge(shop).inspect_err(|_| open_until.set(Some(Instant::now() + 3 * MINUTE))))
    }

    #[agent_target(setup = Shop::default, boot = |_| OpenUntil::default())]
    fn buggy(shop: &Shop, open_until: &OpenUntil) -> Result<()> {
        call(shop, open_until).unwrap_or(Ok(()))
    }

    #[agent_target(setup = Shop::default, boot = |_| OpenUntil::default())]
    fn fixed(shop: &Shop, open_until: &OpenUntil) -> Result<()> {
        call(shop, open_until).unwrap_or_else(|| bail!("the breaker is open"))
    }

    #[agent_target(setup = Shop::default)]
    fn safe_in_a_static(shop: &Shop) -> Result<()> {
        static OPEN_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);
        ensure!(OPEN_UNTIL.lock().unwrap().is_none_or(|until| until <= Instant::now()), "the breaker is open");
        charge(shop).inspect_err(|_| *OPEN_UNTIL.lock().unwrap() = Some(Instant::now() + 3 * MINUTE))
    }
}

/// A mark that expires. The bug's does so before the message comes again.
mod short_window {
    use super::*;

    #[derive(Default)]
    struct World {
        shop: Shop,
        marked: Shared<Option<SystemTime>>,
    }

    #[write(may_repeat, may_skip)]
    fn mark(world: &World, window: Duration) -> Result<bool> {
        world.marked.with(|marked| {
            let is_free = marked.map(|at| at.elapsed()).transpose()?.is_none_or(|age| age > window);
            if is_free {
                *marked = Some(SystemTime::now());
            }
            Ok(is_free)
        })
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result<()> {
        if mark(world, MINUTE)? { world.shop.notify("ann") } else { Ok(()) }
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result<()> {
        if mark(world, 7 * 24 * 60 * MINUTE)? { world.shop.notify("ann") } else { Ok(()) }
    }
}

/// Retries until a deadline. The bug then gives up in silence, which only an outage or a stall shows.
mod deadline {
    use super::*;

    fn keep_trying(shop: &Shop) -> bool {
        let start = Instant::now();
        while start.elapsed() < 10 * MINUTE {
            if charge(shop).is_ok() {
                return true;
            }
            thread::sleep(MINUTE);
        }
        false
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) {
        keep_trying(shop);
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        ensure!(keep_trying(shop), "out of time");
        Ok(())
    }
}

/// A call on a thread, which is made again if no answer comes in time.
mod timed_receive {
    use super::*;

    fn twice_if_slow(shop: &Shop, call: fn(&Shop) -> Result<()>) -> Result<()> {
        let (sender, answer) = mpsc::channel();
        let own = shop.clone();
        thread::spawn(move || sender.send(call(&own)));
        answer.recv_timeout(MINUTE).unwrap_or_else(|_| call(shop))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        if shop.claim("ann")? { twice_if_slow(shop, |shop| shop.notify("ann")) } else { Ok(()) }
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        twice_if_slow(shop, charge)
    }
}

/// Keys that one process repeats, and the next does not.
mod key_of_the_process {
    use super::*;

    const LINES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

    #[agent_target(setup = Shop::default)]
    fn buggy_process_id(shop: &Shop) -> Result<()> {
        shop.charge("o1", 100, &format!("o1-{}", std::process::id()))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy_hash_order(shop: &Shop) -> Result<()> {
        shop.charge("o1", 100, &HashSet::from(LINES).into_iter().collect::<String>())
    }

    #[agent_target(setup = Shop::default, boot = |_| Uuid::now_v7())]
    fn buggy_session_id(shop: &Shop, session: &Uuid) -> Result<()> {
        shop.charge("o1", 100, &format!("o1-{session}"))
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        shop.charge("o1", 100, &BTreeSet::from(LINES).into_iter().collect::<String>())
    }
}

/// The order of the calls is chance, and so are the pauses between attempts.
#[agent_target(setup = Shop::default)]
fn safe_with_jitter(shop: &Shop) -> Result<()> {
    for order in HashSet::from(["o1", "o2"]) {
        shop.charge(order, 100, &key_for(order)).or_else(|_| {
            thread::sleep(Duration::from_millis(rand::random_range(100..5000)));
            shop.charge(order, 100, &key_for(order))
        })?;
    }
    Ok(())
}
