//! The payment's webhook overtakes the checkout, finds no order, and is acknowledged for good.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use retrial::{Trace, agent_target, read, write};

use crate::fakes::Shared;

#[derive(Debug)]
pub enum Event {
    Checkout(&'static str),
    Paid(&'static str),
}
use Event::{Checkout, Paid};

#[derive(Default)]
pub struct Db {
    paid: Shared<BTreeMap<String, bool>>,
    may_lag: bool,
}

impl Db {
    #[write(identity = order, applied = |out| matches!(out, Ok(true)))]
    fn create(&self, order: &str) -> Result<bool> {
        Ok(self.paid.with(|rows| !rows.contains_key(order) && rows.insert(order.to_owned(), false).is_none()))
    }

    #[read]
    fn exists(&self, order: &str) -> Result<bool> {
        let visible = !self.may_lag || retrial::choose("order committed", [true, false]);
        Ok(visible && self.paid.get().contains_key(order))
    }

    #[write(identity = order, may_repeat)]
    fn set_paid(&self, order: &str) -> Result<()> {
        self.paid.with(|rows| rows.insert(order.to_owned(), true));
        Ok(())
    }
}

fn handle(db: &Db, event: &Event, ask_again: bool) -> Result<()> {
    match event {
        Checkout(order) => db.create(order).map(drop),
        Paid(order) if db.exists(order)? => db.set_paid(order),
        Paid(order) if ask_again => bail!("{order} is not here yet"),
        Paid(_) => Ok(()),
    }
}

fn ends_paid(db: &Db, _: &Trace) -> bool {
    db.paid.get().get("o1") == Some(&true)
}

#[agent_target(setup = Db::default, messages = [Checkout("o1"), Paid("o1")])]
fn buggy(db: &Db, event: &Event) -> Result<()> {
    handle(db, event, false)
}

#[agent_target(setup = Db::default, messages = [Checkout("o1"), Paid("o1")])]
fn fixed(db: &Db, event: &Event) -> Result<()> {
    handle(db, event, true)
}

mod invariant {
    use super::*;

    #[agent_target(setup = Db::default, messages = [Checkout("o1"), Paid("o1")], invariants = [ends_paid])]
    fn buggy(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, false)
    }

    #[agent_target(setup = Db::default, messages = [Checkout("o1"), Paid("o1")], invariants = [ends_paid])]
    fn fixed(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, true)
    }
}

mod reversed {
    use super::*;

    #[agent_target(setup = Db::default, messages = [Paid("o1"), Checkout("o1")], invariants = [ends_paid])]
    fn buggy(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, false)
    }

    #[agent_target(setup = Db::default, messages = [Paid("o1"), Checkout("o1")], invariants = [ends_paid])]
    fn fixed(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, true)
    }
}

mod chosen {
    use super::*;

    fn lagging() -> Db {
        Db { may_lag: true, ..Db::default() }
    }

    #[agent_target(setup = lagging, messages = [Checkout("o1"), Paid("o1")])]
    fn buggy(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, false)
    }

    #[agent_target(setup = lagging, messages = [Checkout("o1"), Paid("o1")])]
    fn fixed(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, true)
    }
}

/// The target says that events come in any order.
mod declared {
    use super::*;

    #[agent_target(setup = Db::default, messages = [Checkout("o1"), Paid("o1")], order = "any")]
    fn buggy(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, false)
    }

    #[agent_target(setup = Db::default, messages = [Checkout("o1"), Paid("o1")], order = "any")]
    fn fixed(db: &Db, event: &Event) -> Result<()> {
        handle(db, event, true)
    }
}
