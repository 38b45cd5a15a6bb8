//! Stories whose help depends on what they show.

use std::io::Result;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use retrial::{agent_target, choose};

use crate::world::{Store, mail, ship};

#[agent_target(faults = [choose])]
fn another_answer() -> Result<()> {
    if choose("stock", ["ready", "pending"]) == "ready" { ship("order-1") } else { Ok(()) }
}

/// It has an outbox, and its relay takes an entry out before the entry has been sent.
#[agent_target(setup = || Arc::new(Store::default()), faults = [timeout], max_faults = 1)]
fn outbox(store: &Arc<Store>) -> Result<()> {
    store.put("outbox", 1)?;
    let store = store.clone();
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(1));
        store.put("outbox", 0).and_then(|()| ship("order-1"))
    });
    Ok(())
}

/// Each delivery mails one of two orders, so the baseline leaves one.
#[agent_target(setup = Store::default, faults = [duplicate_delivery], max_faults = 1)]
fn short_baseline(store: &Store) -> Result<()> {
    let done = store.get("done")?.unwrap_or(0);
    mail(["order-1", "order-2"][done as usize])?;
    store.put("done", done + 1)
}
