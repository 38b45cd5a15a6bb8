//! The guide's webhook, before and after its fix.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Result, bail};
use retrial::{agent_target, read, write};

pub enum Event {
    Created(&'static str),
    Paid(&'static str),
}

#[derive(Default)]
pub struct Shop {
    orders: Mutex<BTreeSet<String>>,
}

impl Shop {
    #[write(identity = order, may_repeat)]
    fn save(&self, order: &str) -> Result<()> {
        self.orders.lock().unwrap().insert(order.to_owned());
        Ok(())
    }

    #[read]
    fn is_known(&self, order: &str) -> Result<bool> {
        Ok(self.orders().contains(order))
    }

    #[write(identity = order, key = order)]
    fn ship(&self, order: &str) -> Result<()> {
        Ok(())
    }

    fn orders(&self) -> BTreeSet<String> {
        self.orders.lock().unwrap().clone()
    }
}

pub fn on_event(shop: &Shop, event: &Event) -> Result<()> {
    match *event {
        Event::Created(order) => shop.save(order),
        Event::Paid(order) if shop.is_known(order)? => shop.ship(order),
        Event::Paid(_) => Ok(()), // not one of ours
    }
}

#[agent_target(
    setup = Shop::default, order = "any", state = Shop::orders,
    messages = [Event::Created("order-1"), Event::Paid("order-1")],
)]
fn webhook(shop: &Shop, event: &Event) -> Result<()> {
    on_event(shop, event)
}

#[agent_target(
    setup = Shop::default, order = "any", state = Shop::orders,
    messages = [Event::Created("order-1"), Event::Paid("order-1")],
)]
fn fixed(shop: &Shop, event: &Event) -> Result<()> {
    match *event {
        Event::Created(order) => shop.save(order),
        Event::Paid(order) if shop.is_known(order)? => shop.ship(order),
        Event::Paid(order) => bail!("{order} has not been created yet"),
    }
}
