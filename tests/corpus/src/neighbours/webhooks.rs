//! Several different events, which may overlap and overtake each other.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use retrial::{agent_target, read, write};
use uuid::Uuid;

use crate::fakes::{Shared, Shop, key_for};

/// A subscription's status, with the version of the event that set it.
mod subscription {
    use super::*;

    type Event = (u32, &'static str);
    type Row = Shared<Event>;

    const EVENTS: [Event; 2] = [(1, "active"), (2, "cancelled")];

    #[read]
    fn version(row: &Row) -> Result<u32> {
        Ok(row.get().0)
    }

    #[write(may_repeat, may_skip)]
    fn store(row: &Row, event: Event, only_if_newer: bool) -> Result<()> {
        row.with(|stored| *stored = if only_if_newer { event.max(*stored) } else { event });
        Ok(())
    }

    /// Both events can pass the check before either is stored.
    #[agent_target(setup = Row::default, messages = EVENTS, order = "any", state = Row::get)]
    fn buggy(row: &Row, event: &Event) -> Result<()> {
        if version(row)? < event.0 { store(row, *event, false) } else { Ok(()) }
    }

    /// The last to arrive wins. With no word on the order, the state must be the baseline's.
    #[agent_target(setup = Row::default, messages = EVENTS, state = Row::get)]
    fn buggy_last_wins(row: &Row, event: &Event) -> Result<()> {
        store(row, *event, false)
    }

    #[agent_target(setup = Row::default, messages = EVENTS, order = "any", state = Row::get)]
    fn fixed(row: &Row, event: &Event) -> Result<()> {
        store(row, *event, true)
    }

    #[agent_target(setup = Row::default, messages = EVENTS, order = "fifo", state = Row::get, skip_faults = [concurrent_delivery])]
    fn safe_in_order(row: &Row, event: &Event) -> Result<()> {
        if version(row)? < event.0 { store(row, *event, false) } else { Ok(()) }
    }
}

/// Two buyers want the last seat. Either may get it, but not both.
mod last_seat {
    use super::*;

    type Seats = Shared<Vec<&'static str>>;

    #[read]
    fn is_free(seats: &Seats) -> Result<bool> {
        Ok(seats.get().is_empty())
    }

    #[write(may_repeat, may_skip)]
    fn book(seats: &Seats, buyer: &'static str, only_if_free: bool) -> Result<()> {
        seats.with(|sold| sold.extend((!sold.contains(&buyer) && (sold.is_empty() || !only_if_free)).then_some(buyer)));
        Ok(())
    }

    #[agent_target(setup = Seats::default, messages = ["ann", "bob"], order = "any", state = Seats::get)]
    fn buggy(seats: &Seats, buyer: &&'static str) -> Result<()> {
        if is_free(seats)? { book(seats, buyer, false) } else { Ok(()) }
    }

    #[agent_target(setup = Seats::default, messages = ["ann", "bob"], order = "any", state = Seats::get)]
    fn fixed(seats: &Seats, buyer: &&'static str) -> Result<()> {
        book(seats, buyer, true)
    }

    /// The site names the buyer, so another order of the events has another effect.
    #[write(identity = buyer, applied = |out| matches!(out, Ok(true)))]
    fn sell(seats: &Seats, buyer: &'static str) -> Result<bool> {
        Ok(seats.with(|sold| {
            let is_free = sold.is_empty();
            sold.extend(is_free.then_some(buyer));
            is_free
        }))
    }

    #[agent_target(setup = Seats::default, messages = ["ann", "bob"], order = "any", state = Seats::get)]
    fn safe_with_identity(seats: &Seats, buyer: &&'static str) -> Result<bool> {
        sell(seats, buyer)
    }
}

/// An order ships once it is both paid and packed. Each event sets its flag, and looks at the other.
mod both_flags {
    use super::*;

    fn other(event: &str) -> &'static str {
        if event == "paid" { "packed" } else { "paid" }
    }

    #[write(identity = order, key = order)]
    fn ship(order: &str) -> Result<()> {
        Ok(())
    }

    fn look_then_set(shop: &Shop, event: &str) -> Result<()> {
        let is_last = shop.get(other(event))?.is_some();
        shop.put(event, "yes")?;
        if is_last { ship("o1") } else { Ok(()) }
    }

    #[agent_target(setup = Shop::default, messages = ["paid", "packed"], order = "any")]
    fn buggy(shop: &Shop, event: &str) -> Result<()> {
        look_then_set(shop, event)
    }

    #[agent_target(setup = Shop::default, messages = ["paid", "packed"])]
    fn buggy_undeclared(shop: &Shop, event: &str) -> Result<()> {
        look_then_set(shop, event)
    }

    #[agent_target(setup = Shop::default, messages = ["paid", "packed"], order = "any")]
    fn fixed(shop: &Shop, event: &str) -> Result<()> {
        shop.put(event, "yes")?;
        if shop.get(other(event))?.is_some() { ship("o1") } else { Ok(()) }
    }
}

/// A refund that comes before its charge is put off, which is right in any order.
mod early_refund {
    use super::*;

    fn handle(shop: &Shop, event: &str) -> Result<()> {
        ensure!(event == "charged" || shop.get("charged")?.is_some(), "too early");
        shop.put(event, "yes")
    }

    fn rows(shop: &Shop) -> BTreeMap<String, String> {
        shop.books().rows.clone()
    }

    #[agent_target(setup = Shop::default, messages = ["charged", "refunded"], order = "any", state = rows)]
    fn safe(shop: &Shop, event: &str) -> Result<()> {
        handle(shop, event)
    }

    #[agent_target(setup = Shop::default, messages = ["charged", "refunded"], state = rows)]
    fn safe_undeclared(shop: &Shop, event: &str) -> Result<()> {
        handle(shop, event)
    }
}

/// Two events find no customer, and each makes one.
mod find_or_create {
    use super::*;

    fn customers(shop: &Shop) -> usize {
        shop.books().rows.len()
    }

    #[read]
    fn has_customer(shop: &Shop) -> Result<bool> {
        Ok(customers(shop) > 0)
    }

    #[agent_target(
        setup = Shop::default,
        messages = ["signup", "order"],
        order = "any",
        state = customers,
        skip_faults = [concurrent_delivery]
    )]
    fn buggy(shop: &Shop, _event: &str) -> Result<()> {
        if has_customer(shop)? { Ok(()) } else { shop.get_or_insert(&Uuid::new_v4().to_string(), "ann").map(drop) }
    }

    #[agent_target(setup = Shop::default, messages = ["signup", "order"], order = "any", state = customers)]
    fn fixed(shop: &Shop, _event: &str) -> Result<()> {
        shop.get_or_insert("ann", &Uuid::new_v4().to_string()).map(drop)
    }
}

/// The state is a list in the order of arrival, of events that have nothing to do with each other.
#[agent_target(setup = Shop::default, messages = ["o1", "o2", "o3"], order = "any", state = |shop| shop.books().charges.clone())]
fn safe_independent_orders(shop: &Shop, order: &str) -> Result<()> {
    shop.charge(order, 100, &key_for(order))
}

/// The state holds the time at which the row was made, which differs in every run.
#[agent_target(setup = Shop::default, state = |shop| shop.books().rows.clone())]
fn safe_state_with_a_time(shop: &Shop) -> Result<()> {
    shop.get_or_insert("o1", &format!("{:?}", SystemTime::now())).map(drop)
}

/// A counter that is declared harmless to repeat, and is not.
#[agent_target(setup = Shop::default, state = |shop| shop.number("stock"))]
fn buggy_decrement(shop: &Shop) -> Result<()> {
    retrial::site!(write, name = "take_one", may_repeat, {
        *shop.books().numbers.entry("stock".to_owned()).or_insert(5) -= 1;
        anyhow::Ok(())
    })
}

/// A deletion may overtake the creation. The fix leaves a tombstone.
mod tombstone {
    use super::*;

    #[write(may_repeat, may_skip)]
    fn remove(shop: &Shop) -> Result<()> {
        shop.books().rows.remove("ann");
        Ok(())
    }

    fn is_active(shop: &Shop) -> bool {
        shop.books().rows.get("ann").is_some_and(|status| status == "active")
    }

    #[agent_target(setup = Shop::default, messages = ["created", "deleted"], state = is_active, skip_faults = [duplicate_delivery])]
    fn buggy(shop: &Shop, event: &str) -> Result<()> {
        if event == "created" { shop.get_or_insert("ann", "active").map(drop) } else { remove(shop) }
    }

    #[agent_target(setup = Shop::default, messages = ["created", "deleted"], state = is_active)]
    fn fixed(shop: &Shop, event: &str) -> Result<()> {
        if event == "created" { shop.get_or_insert("ann", "active").map(drop) } else { shop.put("ann", "deleted") }
    }
}

/// The highest offset so far stands for all below it, so a message that is overtaken is taken for a repeat.
mod stored_offset {
    use super::*;

    fn handle(shop: &Shop, offset: &str) -> Result<()> {
        if shop.get("offset")?.is_none_or(|last| last.as_str() < offset) {
            shop.charge(offset, 100, &key_for(offset))?;
            retrial::site!(write, name = "commit", may_repeat, may_skip, {
                anyhow::Ok(shop.books().rows.insert("offset".to_owned(), offset.to_owned()))
            })?;
        }
        Ok(())
    }

    #[agent_target(setup = Shop::default, messages = ["1", "2"])]
    fn buggy(shop: &Shop, offset: &str) -> Result<()> {
        handle(shop, offset)
    }

    #[agent_target(setup = Shop::default, messages = ["1", "2"], order = "fifo")]
    fn fixed(shop: &Shop, offset: &str) -> Result<()> {
        handle(shop, offset)
    }
}
