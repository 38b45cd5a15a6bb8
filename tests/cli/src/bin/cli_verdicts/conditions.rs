//! A target for each condition that needs no other process and no long wait, named after it.

use std::io::{Error, Result};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use retrial::{agent_target, write};

use crate::world::{Store, mail, post, serve, ship};

static HAS_MAILED: AtomicBool = AtomicBool::new(false);

pub fn mail_once() -> Result<()> {
    if HAS_MAILED.swap(true, SeqCst) { Ok(()) } else { mail("order-1") }
}

#[agent_target(faults = [concurrent_delivery], max_faults = 1)]
fn process_memory() -> Result<()> {
    mail_once()
}

#[agent_target(setup = AtomicBool::default, faults = [crash], max_faults = 1)]
fn cleanup_on_crash(is_locked: &AtomicBool) -> Result<()> {
    struct Guard<'a>(&'a AtomicBool);

    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            self.0.store(false, SeqCst);
        }
    }

    if is_locked.swap(true, SeqCst) {
        return Err(Error::other("the order is locked"));
    }
    let _guard = Guard(is_locked);
    ship("order-1")
}

/// Ships an order that is paid, unless it has not heard of it yet.
pub fn on_event(store: &Store, event: &str) -> Result<()> {
    match event {
        "created" => store.put("order-1", 1),
        _ if store.get("order-1")?.is_some() => ship("order-1"),
        _ => Ok(()),
    }
}

#[agent_target(setup = Store::default, messages = ["created", "paid"], faults = [reorder, overlap], max_faults = 1)]
fn message_order(store: &Store, event: &str) -> Result<()> {
    on_event(store, event)
}

#[write(identities = orders.iter(), rejected = |out| out.iter().flatten(), may_repeat)]
fn archive(orders: &[&'static str]) -> Result<Vec<&'static str>> {
    Ok(Vec::new())
}

#[agent_target(faults = [timeout, choose], max_faults = 1)]
fn not_searched() -> Result<()> {
    archive(&["order-1"]).map(drop)
}

#[write(identity = order, undoes = "ship")]
fn recall(order: &str) -> Result<()> {
    Ok(())
}

#[agent_target(setup = AtomicBool::default, faults = [duplicate_delivery], max_faults = 1)]
fn undo_repeated(has_shipped: &AtomicBool) -> Result<()> {
    if !has_shipped.swap(true, SeqCst) {
        ship("order-1")?;
    }
    recall("order-1")
}

#[write(identity = order, key = order)]
fn charge(order: &str, memo: &str) -> Result<()> {
    let _ = memo;
    Ok(())
}

#[agent_target(setup = AtomicU32::default, faults = [lost_acknowledgement], max_faults = 1)]
fn payload_changed(attempts: &AtomicU32) -> Result<()> {
    charge("order-1", &format!("attempt {} of the charge", attempts.fetch_add(1, SeqCst) + 1))
}

fn mail_next(counter: &AtomicU32) -> Result<()> {
    mail(&format!("invoice-{}", counter.fetch_add(1, SeqCst) + 1))
}

#[agent_target(setup = AtomicU32::default, faults = [timeout], max_faults = 1)]
fn identity_changed(counter: &AtomicU32) -> Result<()> {
    mail_next(counter)
}

#[agent_target(setup = AtomicU32::default, faults = [lost_acknowledgement], max_faults = 1)]
fn extra_write(counter: &AtomicU32) -> Result<()> {
    mail_next(counter)
}

#[agent_target(faults = [lost_acknowledgement], max_faults = 1)]
fn shared_effect() -> Result<()> {
    ship("order-1").or_else(|_| mail("order-1"))
}

#[agent_target(setup = || serve(|| Ok(())), faults = [timeout], max_faults = 1)]
fn unseen_write(server: &SocketAddr) -> Result<()> {
    post(server)?;
    ship("order-1")
}

#[agent_target(setup = || serve(|| ship("order-1")), faults = [timeout], max_faults = 1)]
fn handler_in_world(server: &SocketAddr) -> Result<()> {
    post(server)
}
