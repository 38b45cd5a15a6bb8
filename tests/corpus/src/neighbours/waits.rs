//! Each way to wait with a time limit. A call that outlasts the limit is made again, which only a key makes safe.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

const LIMIT: Duration = Duration::from_secs(30);

type Call = fn(&Shop) -> Result<()>;

fn mail(shop: &Shop) -> Result<()> {
    shop.notify("ann")
}

fn charge(shop: &Shop) -> Result<()> {
    shop.charge("o1", 100, &key_for("o1"))
}

/// The two targets of a module that has a `twice_if_slow`.
macro_rules! pair {
    () => {
        #[agent_target(setup = Shop::default)]
        fn buggy(shop: &Shop) -> Result<()> {
            if shop.claim("ann")? { twice_if_slow(shop, mail) } else { Ok(()) }
        }

        #[agent_target(setup = Shop::default)]
        fn fixed(shop: &Shop) -> Result<()> {
            twice_if_slow(shop, charge)
        }
    };
}

mod condition_variable {
    use super::*;

    fn twice_if_slow(shop: &Shop, call: Call) -> Result<()> {
        let slot = Arc::new((Mutex::new(None), Condvar::new()));
        let (own, filled) = (shop.clone(), slot.clone());
        thread::spawn(move || {
            let outcome = call(&own);
            *filled.0.lock().unwrap() = Some(outcome);
            filled.1.notify_one();
        });
        let outcome = slot.1.wait_timeout_while(slot.0.lock().unwrap(), LIMIT, |it| it.is_none()).unwrap().0.take();
        outcome.unwrap_or_else(|| call(shop))
    }

    pair!();
}

mod polled_handle {
    use super::*;

    fn twice_if_slow(shop: &Shop, call: Call) -> Result<()> {
        let (own, start) = (shop.clone(), Instant::now());
        let handle = thread::spawn(move || call(&own));
        while !handle.is_finished() && start.elapsed() < LIMIT {
            thread::sleep(Duration::from_millis(500));
        }
        if handle.is_finished() { handle.join().unwrap() } else { call(shop) }
    }

    pair!();
}

mod parked {
    use super::*;

    fn twice_if_slow(shop: &Shop, call: Call) -> Result<()> {
        let (own, waiter, is_done) = (shop.clone(), thread::current(), Arc::new(AtomicBool::new(false)));
        let (flag, deadline) = (is_done.clone(), Instant::now() + LIMIT);
        let handle = thread::spawn(move || {
            let outcome = call(&own);
            flag.store(true, SeqCst);
            waiter.unpark();
            outcome
        });
        while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|_| !is_done.load(SeqCst)) {
            thread::park_timeout(left);
        }
        if is_done.load(SeqCst) { handle.join().unwrap() } else { call(shop) }
    }

    pair!();
}

/// A sync handler builds a runtime of its own for the timeout.
mod own_runtime {
    use super::*;

    fn twice_if_slow(shop: &Shop, call: Call) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let own = shop.clone();
        let task = runtime.spawn_blocking(move || call(&own));
        runtime.block_on(async { tokio::time::timeout(LIMIT, task).await }).unwrap_or_else(|_| Ok(call(shop)))?
    }

    pair!();
}

/// A short pause that spins on the clock, as rate limiters do.
#[agent_target(setup = Shop::default)]
fn safe_spinning(shop: &Shop) -> Result<()> {
    charge(shop).or_else(|_| {
        let until = Instant::now() + Duration::from_millis(50);
        while Instant::now() < until {
            std::hint::spin_loop();
        }
        charge(shop)
    })
}

/// The same, and it yields while it waits.
#[agent_target(setup = Shop::default)]
fn safe_yielding(shop: &Shop) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(50) {
        thread::yield_now();
    }
    charge(shop)
}
