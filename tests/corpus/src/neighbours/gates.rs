//! A gate with a quota, which an attempt that fails may use up.

use anyhow::Result;
use retrial::{Verdict, agent_target, choose, gate};

use crate::fakes::{Shop, key_for};

fn verdict(is_allowed: bool) -> Verdict {
    if is_allowed { Verdict::allow() } else { Verdict::deny("over_quota") }
}

/// Takes one of the day's `limit` payments, and with `is_by_order` only one for each order.
#[gate(subject = order, verdict = |is_allowed| verdict(*is_allowed))]
fn take_quota(shop: &Shop, order: &str, limit: usize, is_by_order: bool) -> bool {
    let rows = &mut shop.books().rows;
    let row = if is_by_order { order.to_owned() } else { rows.len().to_string() };
    rows.contains_key(&row) || (rows.len() < limit && rows.insert(row, String::new()).is_none())
}

fn pay(shop: &Shop, order: &str, limit: usize, is_by_order: bool) -> Result<()> {
    if take_quota(shop, order, limit, is_by_order) { shop.charge(order, 100, &key_for(order)) } else { Ok(()) }
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    pay(shop, order, 1, false)
}

/// The retry of the first message gets through, and the second message pays for it.
#[agent_target(setup = Shop::default, messages = ["o1", "o2"], order = "fifo", max_faults = 1)]
fn buggy_for_the_next_message(shop: &Shop, order: &str) -> Result<()> {
    pay(shop, order, 2, false)
}

#[agent_target(setup = Shop::default, messages = ["o1", "o2", "o3"], order = "fifo")]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    pay(shop, order, 2, true)
}

#[gate(verdict = |is_approved| verdict(*is_approved))]
fn ask_a_person() -> bool {
    choose("approval", [true, false])
}

#[agent_target(setup = Shop::default)]
fn safe_if_a_person_refuses(shop: &Shop) -> Result<()> {
    if ask_a_person() { shop.charge("o1", 100, &key_for("o1")) } else { Ok(()) }
}
