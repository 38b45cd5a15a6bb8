//! The options that settle a condition, or that say more of an effect. A `fixed` twin is safe.

use std::io::Result;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use retrial::{agent_target, write};

use crate::conditions::{mail_once, on_event};
use crate::world::{Store, post_to, serve, ship};

#[agent_target(strict = false, faults = [concurrent_delivery], max_faults = 1)]
fn lenient() -> Result<()> {
    mail_once()
}

#[agent_target(strict = false, xfail = "it keeps its mark in memory", faults = [concurrent_delivery], max_faults = 1)]
fn known() -> Result<()> {
    mail_once()
}

#[agent_target(strict, allow = [process_memory(HAS_MAILED)], faults = [concurrent_delivery], max_faults = 1)]
fn allowed() -> Result<()> {
    mail_once()
}

#[agent_target(allow = [process_memory(MAILED), lost_write], faults = [concurrent_delivery], max_faults = 1)]
fn misnamed() -> Result<()> {
    mail_once()
}

/// The help of the condition on the token gave this line.
#[agent_target(setup = || serve(|| Ok(())), allow = [unseen_write("POST /v1/oauth/token")], max_faults = 0)]
fn token_allowed(server: &SocketAddr) -> Result<()> {
    post_to(server, "/v1/oauth/token")?;
    post_to(server, "/v1/accounts/acct_17/transfers")?;
    ship("order-1")
}

#[agent_target(setup = || serve(|| Ok(())), allow = [unseen_write("POST /v1/accounts/acct_17/transfers")], max_faults = 0)]
fn exact_path_allowed(server: &SocketAddr) -> Result<()> {
    post_to(server, "/v1/accounts/acct_17/transfers")?;
    ship("order-1")
}

#[agent_target(setup = Store::default, messages = ["created", "paid"], order = "any", max_faults = 1)]
fn any_order(store: &Store, event: &str) -> Result<()> {
    on_event(store, event)
}

/// The condition is about no one site, so this accepts nothing.
#[agent_target(
    setup = Store::default, messages = ["created", "paid"], faults = [reorder], max_faults = 1,
    allow = [message_order(ship)],
)]
fn order_at_a_site(store: &Store, event: &str) -> Result<()> {
    on_event(store, event)
}

#[agent_target(setup = Store::default, messages = ["created", "paid"], order = "fifo", max_faults = 1)]
fn fifo(store: &Store, event: &str) -> Result<()> {
    on_event(store, event)
}

#[agent_target(setup = Store::default, state = Store::rows, faults = [lost_acknowledgement], max_faults = 1)]
fn state(store: &Store) -> Result<()> {
    store.put("points", store.get("points")?.unwrap_or(0) + 10)
}

#[agent_target(setup = Store::default, state = Store::rows, max_faults = 1)]
fn state_fixed(store: &Store) -> Result<()> {
    store.put("points", 10)
}

#[write(identity = order, key = order, payload = cents)]
fn pay(order: &str, cents: u32) -> Result<()> {
    Ok(())
}

#[agent_target(setup = AtomicU32::default, faults = [lost_acknowledgement], max_faults = 1)]
fn payload(fees: &AtomicU32) -> Result<()> {
    pay("order-1", 1200 + fees.fetch_add(50, SeqCst))
}

#[write(identities = entries.iter(), rejected = |out| out.iter().flatten())]
fn send_batch(entries: &[&'static str]) -> Result<Vec<&'static str>> {
    Ok(entries.iter().copied().filter(|entry| *entry == "b" && retrial::choose("throttled", [false, true])).collect())
}

#[agent_target(faults = [choose], max_faults = 1)]
fn batch() -> Result<()> {
    send_batch(&["a", "b"]).map(drop)
}

#[agent_target(faults = [choose], max_faults = 1)]
fn batch_resent() -> Result<()> {
    if send_batch(&["a", "b"])?.is_empty() { Ok(()) } else { send_batch(&["a", "b"]).map(drop) }
}

#[agent_target(faults = [choose], max_faults = 1)]
fn batch_fixed() -> Result<()> {
    let mut left = vec!["a", "b"];
    while !left.is_empty() {
        left = send_batch(&left)?;
    }
    Ok(())
}
