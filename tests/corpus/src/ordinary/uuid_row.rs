//! An insert whose primary key is a new UUID, annotated with that key. Each retry adds an invoice.

use anyhow::Result;
use retrial::{agent_target, write};
use uuid::Uuid;

use crate::fakes::Shop;

#[write(identity = id)]
fn insert_invoice(shop: &Shop, id: &str, order: &str) -> Result<()> {
    shop.books().rows.insert(id.to_owned(), order.to_owned());
    Ok(())
}

#[write(identity = id, may_repeat)]
fn upsert_invoice(shop: &Shop, id: &str, order: &str) -> Result<()> {
    shop.books().rows.insert(id.to_owned(), order.to_owned());
    Ok(())
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    insert_invoice(shop, &Uuid::new_v4().to_string(), order)
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    let id = shop.get_or_insert(order, &Uuid::new_v4().to_string())?;
    upsert_invoice(shop, &id, order)
}
