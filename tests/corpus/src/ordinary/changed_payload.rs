//! The amount depends on a coupon that the first attempt uses up, so a retry charges another amount.

use anyhow::Result;
use retrial::{agent_target, site};

use crate::fakes::{Shop, key_for};

/// The first charge is refused, and the retry takes the full price.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    let cents = if shop.claim("coupon")? { 80 } else { 100 };
    shop.charge(order, cents, &key_for(order))
}

/// The first charge lands, and the retry sends another amount under its key. Stripe rejects that for ever.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy_same_key(shop: &Shop, order: &str) -> Result<()> {
    let paid: i64 = site!(read, name = "paid", anyhow::Ok(shop.books().charges.iter().map(|charge| charge.1).sum()))?;
    shop.charge(order, 100 - paid, &key_for(order))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    let cents = if shop.get_or_insert("coupon", order)? == order { 80 } else { 100 };
    shop.charge(order, cents, &key_for(order))
}
