//! Correct handlers with statics that a restart may lose. None of them deserves a condition.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, OnceLock, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use retrial::{Trace, agent_target, read, write};
use tokio::sync::{OnceCell, Semaphore};

use crate::fakes::{Shop, key_for};

fn charge(shop: &Shop) -> Result<()> {
    shop.charge("o1", 100, &key_for("o1"))
}

#[agent_target(setup = Shop::default)]
fn metrics(shop: &Shop) -> Result<()> {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    static TIMINGS: Mutex<Vec<Duration>> = Mutex::new(Vec::new());
    let start = Instant::now();
    HANDLED.fetch_add(1, SeqCst);
    charge(shop)?;
    TIMINGS.lock().unwrap().push(start.elapsed());
    Ok(())
}

#[agent_target(setup = Shop::default)]
fn lazy_regex(shop: &Shop) -> Result<()> {
    static ORDER: LazyLock<Regex> = LazyLock::new(|| Regex::new("^o[0-9]+$").unwrap());
    ensure!(ORDER.is_match("o1"), "no order id");
    charge(shop)
}

/// The set only saves a call, and the claim decides.
#[agent_target(setup = Shop::default)]
fn cache_before_a_claim(shop: &Shop) -> Result<()> {
    static DONE: RwLock<BTreeSet<&str>> = RwLock::new(BTreeSet::new());
    if !DONE.read().unwrap().contains("ann") && shop.claim("ann")? {
        shop.notify("ann")?;
    }
    DONE.write().unwrap().insert("ann");
    Ok(())
}

#[agent_target(setup = Shop::default)]
async fn cached_token(shop: &Shop) -> Result<()> {
    #[read]
    async fn fetch_token() -> Result<String> {
        Ok("token".to_owned())
    }
    static TOKEN: OnceCell<String> = OnceCell::const_new();
    TOKEN.get_or_try_init(fetch_token).await?;
    charge(shop)
}

#[agent_target(setup = Shop::default)]
async fn limit_on_calls_in_flight(shop: &Shop) -> Result<()> {
    static PERMITS: Semaphore = Semaphore::const_new(1);
    let _permit = PERMITS.acquire().await?;
    shop.charge_async("o1", 100, &key_for("o1")).await
}

#[agent_target(setup = Shop::default)]
fn shared_runtime(shop: &Shop) -> Result<()> {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap());
    RUNTIME.block_on(shop.charge_async("o1", 100, &key_for("o1")))
}

/// The set keeps one process from doing the work twice at once, and the key does the rest.
#[agent_target(setup = Shop::default)]
fn in_flight_set(shop: &Shop) -> Result<()> {
    static IN_FLIGHT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    ensure!(IN_FLIGHT.lock().unwrap().insert("o1"), "in flight");
    scopeguard::defer! { IN_FLIGHT.lock().unwrap().remove("o1"); }
    charge(shop)
}

/// `setup` fills the static as `main` would, and the handler counts in it.
mod settings_with_a_counter {
    use super::*;

    struct App {
        cents: i64,
        handled: AtomicU64,
    }

    static APP: OnceLock<App> = OnceLock::new();

    fn start() -> Shop {
        APP.get_or_init(|| App { cents: 100, handled: AtomicU64::new(0) });
        Shop::default()
    }

    #[agent_target(setup = start)]
    fn safe(shop: &Shop) -> Result<()> {
        let app = APP.get().context("not initialised")?;
        app.handled.fetch_add(1, SeqCst);
        shop.charge("o1", app.cents, &key_for("o1"))
    }
}

/// `setup` loads a table, and the handler only reads it, under a lock that it holds across a site.
mod loaded_prices {
    use super::*;

    static PRICES: RwLock<BTreeMap<&str, i64>> = RwLock::new(BTreeMap::new());

    fn start() -> Shop {
        PRICES.write().unwrap().insert("o1", 100);
        Shop::default()
    }

    #[agent_target(setup = start)]
    fn safe(shop: &Shop) -> Result<()> {
        let prices = PRICES.read().unwrap();
        shop.charge("o1", *prices.get("o1").context("no price")?, &key_for("o1"))
    }
}

/// The static is a handle on the outside world, as a pool is, and only sites go through it.
#[agent_target]
fn lazy_client() -> Result<()> {
    static SHOP: LazyLock<Shop> = LazyLock::new(Shop::default);
    if SHOP.claim("ann")? { SHOP.notify("ann") } else { Ok(()) }
}

/// The fake is a static that only sites change, and an invariant reads.
mod fake_in_a_static {
    use super::*;

    static ROWS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

    #[write(identity = row, applied = |out| matches!(out, Ok(true)))]
    fn insert(row: &'static str) -> Result<bool> {
        Ok(ROWS.lock().unwrap().insert(row))
    }

    fn has_one_row(_: &Trace) -> bool {
        ROWS.lock().unwrap().len() == 1
    }

    #[agent_target(invariants = [has_one_row])]
    fn safe() -> Result<bool> {
        insert("o1")
    }
}
