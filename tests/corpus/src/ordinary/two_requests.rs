//! One annotated function creates an invoice and then sends it. A failure in between leaves it unsent for good.

use anyhow::Result;
use retrial::{agent_target, write};

use crate::fakes::Shop;

fn create(shop: &Shop, order: &str) -> bool {
    shop.books().rows.insert(order.to_owned(), "draft".into()).is_none()
}

fn send(shop: &Shop, order: &str) {
    shop.books().rows.insert(order.to_owned(), "sent".into());
}

#[write(identity = order, applied = |out| matches!(out, Ok(true)))]
fn create_and_send(shop: &Shop, order: &str) -> Result<bool> {
    let new = create(shop, order);
    if new {
        send(shop, order);
    }
    Ok(new)
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<bool> {
    create_and_send(shop, order)
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    shop.get_or_insert(order, "draft")?;
    shop.put(order, "sent")
}
