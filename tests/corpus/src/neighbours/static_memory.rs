//! What a handler must not forget is kept in a static, in each of the ways that people write one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, Once, OnceLock, RwLock};

use anyhow::{Context, Result};
use retrial::{agent_target, write};
use uuid::Uuid;

use crate::fakes::Shop;

fn mail_if(is_new: bool, shop: &Shop) -> Result<()> {
    if is_new { shop.notify("ann") } else { Ok(()) }
}

#[agent_target(setup = Shop::default)]
fn once_lock(shop: &Shop) -> Result<()> {
    static SEEN: OnceLock<Mutex<HashSet<&str>>> = OnceLock::new();
    let is_new = SEEN.get_or_init(Mutex::default).lock().unwrap().insert("ann");
    mail_if(is_new, shop)
}

#[agent_target(setup = Shop::default)]
fn rw_lock(shop: &Shop) -> Result<()> {
    static SEEN: RwLock<BTreeSet<&str>> = RwLock::new(BTreeSet::new());
    let is_new = SEEN.write().unwrap().insert("ann");
    mail_if(is_new, shop)
}

#[agent_target(setup = Shop::default)]
fn atomic_flag(shop: &Shop) -> Result<()> {
    static SENT: AtomicBool = AtomicBool::new(false);
    mail_if(!SENT.swap(true, SeqCst), shop)
}

#[agent_target(setup = Shop::default)]
fn bloom_filter(shop: &Shop) -> Result<()> {
    static BITS: [AtomicBool; 1 << 18] = [const { AtomicBool::new(false) }; 1 << 18];
    mail_if(!BITS[200_000].swap(true, SeqCst), shop)
}

#[agent_target(setup = Shop::default, messages = [1, 2], order = "fifo")]
fn high_water_mark(shop: &Shop, offset: &u64) -> Result<()> {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if LAST.fetch_max(*offset, SeqCst) < *offset { shop.notify(&offset.to_string()) } else { Ok(()) }
}

#[agent_target(setup = Shop::default)]
fn call_once(shop: &Shop) {
    static WELCOME: Once = Once::new();
    WELCOME.call_once(|| drop(shop.notify("ann")));
}

#[agent_target(setup = Shop::default)]
fn parking_lot_in_once_cell(shop: &Shop) -> Result<()> {
    static SEEN: once_cell::sync::Lazy<parking_lot::Mutex<HashSet<&str>>> =
        once_cell::sync::Lazy::new(Default::default);
    let is_new = SEEN.lock().insert("ann");
    mail_if(is_new, shop)
}

#[agent_target(setup = Shop::default)]
fn in_lazy_static(shop: &Shop) -> Result<()> {
    lazy_static::lazy_static! {
        static ref SEEN: Mutex<HashSet<&'static str>> = Mutex::default();
    }
    let is_new = SEEN.lock().unwrap().insert("ann");
    mail_if(is_new, shop)
}

#[agent_target(setup = Shop::default)]
async fn tokio_mutex(shop: &Shop) -> Result<()> {
    static SEEN: tokio::sync::Mutex<Vec<&str>> = tokio::sync::Mutex::const_new(Vec::new());
    let mut seen = SEEN.lock().await;
    if !seen.contains(&"ann") {
        seen.push("ann");
        shop.notify_async("ann").await?;
    }
    Ok(())
}

/// A restarted worker is a new thread, so this one is plainly lost.
#[agent_target(setup = Shop::default)]
fn in_thread_local(shop: &Shop) -> Result<()> {
    thread_local!(static SEEN: RefCell<HashSet<&'static str>> = RefCell::default());
    mail_if(SEEN.with_borrow_mut(|seen| seen.insert("ann")), shop)
}

trait Filter {
    fn is_new(&self) -> bool;
}

impl Filter for str {
    fn is_new(&self) -> bool {
        static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        SEEN.lock().unwrap().insert(self.to_owned())
    }
}

/// The static's symbol begins with a type of another crate.
#[agent_target(setup = Shop::default)]
fn in_trait_method(shop: &Shop) -> Result<()> {
    mail_if("ann".is_new(), shop)
}

/// The set is behind a pointer, and `setup` has made it, so the static's own bytes never change.
mod set_up_behind_a_pointer {
    use super::*;

    static SEEN: OnceLock<Arc<Mutex<HashSet<&str>>>> = OnceLock::new();

    fn seen() -> &'static Mutex<HashSet<&'static str>> {
        SEEN.get_or_init(Arc::default)
    }

    fn start() -> Shop {
        seen();
        Shop::default()
    }

    #[agent_target(setup = start)]
    fn buggy(shop: &Shop) -> Result<()> {
        let is_new = seen().lock().unwrap().insert("ann");
        mail_if(is_new, shop)
    }
}

/// `setup` fills the static as `main` would, and the handler cannot run without it.
mod set_up_like_main {
    use super::*;

    static SEEN: OnceLock<Mutex<HashSet<&str>>> = OnceLock::new();

    fn start() -> Shop {
        SEEN.set(Mutex::default()).unwrap();
        Shop::default()
    }

    fn is_new() -> Result<bool> {
        Ok(SEEN.get().context("not initialised")?.lock().unwrap().insert("ann"))
    }

    #[agent_target(setup = start)]
    fn buggy(shop: &Shop) -> Result<()> {
        mail_if(is_new()?, shop)
    }
}

/// The key is random, and only this process remembers it.
#[agent_target(setup = Shop::default)]
fn cached_key(shop: &Shop) -> Result<()> {
    static KEYS: Mutex<BTreeMap<&str, Uuid>> = Mutex::new(BTreeMap::new());
    let key = *KEYS.lock().unwrap().entry("o1").or_insert_with(Uuid::new_v4);
    shop.charge("o1", 100, &key.to_string())
}

/// The key is made once for each process.
#[agent_target(setup = Shop::default)]
fn instance_id_in_key(shop: &Shop) -> Result<()> {
    static INSTANCE: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
    shop.charge("o1", 100, &format!("{}-o1", *INSTANCE))
}

/// The first message is acknowledged while it is only in a buffer.
#[agent_target(setup = Shop::default, messages = ["a", "b"], order = "fifo", faults = [crash])]
fn buffered_until_full(shop: &Shop, row: &&'static str) -> Result<()> {
    static BUFFER: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut buffer = BUFFER.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    buffer.insert(row);
    if buffer.len() == 2 {
        buffer.iter().try_for_each(|row| shop.put(row, "stored"))?;
        buffer.clear();
    }
    Ok(())
}

/// A flag that is set and cleared again keeps two deliveries apart, but only within one process.
#[agent_target(setup = Shop::default, faults = [concurrent_delivery])]
fn busy_flag(shop: &Shop) -> Result<()> {
    static BUSY: AtomicBool = AtomicBool::new(false);
    anyhow::ensure!(!BUSY.swap(true, SeqCst), "busy");
    scopeguard::defer! { BUSY.store(false, SeqCst) }
    mail_if(!shop.was_notified("ann")?, shop)
}

/// The client's wrapper holds the set, and only the call inside it is the effect.
#[agent_target(setup = Shop::default)]
fn inside_a_wrapper(shop: &Shop) -> Result<()> {
    #[write(identity = to, may_skip)]
    fn send_once(shop: &Shop, to: &'static str) -> Result<()> {
        static SEEN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let is_new = SEEN.lock().unwrap().insert(to);
        mail_if(is_new, shop)
    }
    send_once(shop, "ann")
}

/// One static holds the set, and a count that a site keeps.
mod beside_a_counter {
    use super::*;

    struct App {
        seen: Mutex<BTreeSet<&'static str>>,
        requests: AtomicU64,
    }

    static APP: App = App { seen: Mutex::new(BTreeSet::new()), requests: AtomicU64::new(0) };

    #[write(identity = to, may_skip)]
    fn send(shop: &Shop, to: &str) -> Result<()> {
        APP.requests.fetch_add(1, SeqCst);
        shop.books().mails.push(to.to_owned());
        Ok(())
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        let is_new = APP.seen.lock().unwrap().insert("ann");
        if is_new { send(shop, "ann") } else { Ok(()) }
    }
}

/// The set forgets after an hour, as a cache with a time to live does.
#[agent_target(setup = Shop::default)]
fn with_an_expiry(shop: &Shop) -> Result<()> {
    static SEEN: Mutex<Option<std::time::Instant>> = Mutex::new(None);
    let last = SEEN.lock().unwrap().replace(std::time::Instant::now());
    mail_if(last.is_none_or(|last| last.elapsed().as_secs() > 3600), shop)
}

/// A lock for each key, in a table that only grows.
#[agent_target(setup = Shop::default)]
async fn lock_for_each_key(shop: &Shop) -> Result<()> {
    static LOCKS: Mutex<BTreeMap<&str, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let lock = LOCKS.lock().unwrap().entry("ann").or_default().clone();
    let _held = lock.lock().await;
    mail_if(!shop.was_notified("ann")?, shop)
}

/// `boot` hands out the static, so the memory only looks like the worker's own.
mod behind_boot {
    use super::*;

    static SEEN: LazyLock<Arc<Mutex<HashSet<&str>>>> = LazyLock::new(Arc::default);

    #[agent_target(setup = Shop::default, boot = |_| SEEN.clone())]
    fn buggy(shop: &Shop, seen: &Arc<Mutex<HashSet<&'static str>>>) -> Result<()> {
        let is_new = seen.lock().unwrap().insert("ann");
        mail_if(is_new, shop)
    }
}
