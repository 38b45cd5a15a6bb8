//! What a write says, with and without a declared `payload`.

use std::collections::HashMap;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use retrial::{agent_target, read, write};
use serde::Serialize;
use uuid::Uuid;

use crate::fakes::{Shop, key_for};

#[derive(Serialize)]
struct Request {
    cents: i64,
    trace_id: String,
}

impl Request {
    fn of(cents: i64) -> Self {
        Self { cents, trace_id: Uuid::new_v4().to_string() }
    }
}

#[write(identity = order, key = order, payload = request.cents)]
fn pay(order: &str, request: &Request) -> Result<()> {
    Ok(())
}

/// The first attempt uses up the coupon.
mod coupon {
    use super::*;

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        pay("o1", &Request::of(if shop.claim("coupon")? { 80 } else { 100 }))
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        pay("o1", &Request::of(if shop.get_or_insert("coupon", "o1")? == "o1" { 80 } else { 100 }))
    }
}

/// A failed look-up falls back on the list price.
mod default_price {
    use super::*;

    #[read]
    fn agreed_price() -> Result<i64> {
        Ok(80)
    }

    #[agent_target]
    fn buggy() -> Result<()> {
        pay("o1", &Request::of(agreed_price().unwrap_or(100)))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy_undeclared(shop: &Shop) -> Result<()> {
        shop.charge("o1", agreed_price().unwrap_or(100), &key_for("o1"))
    }

    #[agent_target]
    fn fixed() -> Result<()> {
        pay("o1", &Request::of(agreed_price()?))
    }
}

/// The payload holds a value that is new in every run. The fix stores it first.
mod voucher {
    use super::*;

    #[write(identity = to, key = to, payload = code)]
    fn mail_voucher(to: &str, code: &str) -> Result<()> {
        Ok(())
    }

    #[agent_target]
    fn buggy() -> Result<()> {
        mail_voucher("ann", &Uuid::new_v4().to_string())
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        mail_voucher("ann", &shop.get_or_insert("voucher", &Uuid::new_v4().to_string())?)
    }

    #[agent_target(setup = Shop::default)]
    fn safe_stored_time(shop: &Shop) -> Result<()> {
        mail_voucher("ann", &shop.get_or_insert("voucher", &format!("{:?}", SystemTime::now()))?)
    }
}

/// Arguments that are recorded differently each time, although they say the same.
mod same_meaning {
    use super::*;

    #[write(identity = order, key = order)]
    fn post_form(order: &str, _form: &HashMap<&str, &str>) -> Result<()> {
        Ok(())
    }

    #[agent_target]
    fn safe_hash_map() -> Result<()> {
        post_form("o1", &HashMap::from([("amount", "100"), ("currency", "eur"), ("customer", "ann"), ("note", "")]))
    }

    #[write(identity = order, key = order, skip(_deadline))]
    fn post_until(order: &str, _deadline: Instant) -> Result<()> {
        Ok(())
    }

    #[agent_target]
    fn safe_skipped_deadline() -> Result<()> {
        post_until("o1", Instant::now())
    }

    #[write(identity = order, key = order)]
    fn post_with(_client: &reqwest::Client, order: &str) -> Result<()> {
        Ok(())
    }

    #[agent_target]
    fn safe_new_client() -> Result<()> {
        post_with(&reqwest::Client::builder().no_proxy().build()?, "o1")
    }
}

/// An invoice number from a sequence. The fix stores the number with the order.
mod sequence_number {
    use super::*;

    #[write(may_repeat, may_skip)]
    fn next_number(shop: &Shop) -> Result<i64> {
        Ok(*shop.books().numbers.entry("invoices".to_owned()).and_modify(|last| *last += 1).or_insert(1))
    }

    #[write(identity = number, key = number)]
    fn issue(number: &str) -> Result<()> {
        Ok(())
    }

    #[write(identity = order, key = number)]
    fn issue_for(order: &str, number: &str) -> Result<()> {
        Ok(())
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        issue(&next_number(shop)?.to_string())
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        issue_for("o1", &shop.get_or_insert("o1", &next_number(shop)?.to_string())?)
    }
}

/// Plain data whose type has the name of a handle.
mod transaction {
    use super::*;

    #[derive(Debug)]
    struct Transaction {
        id: &'static str,
        #[expect(dead_code, reason = "only `Debug` reads it")]
        cents: i64,
    }

    #[write(identity = transaction.id, key = transaction.id)]
    fn post(transaction: &Transaction) -> Result<()> {
        Ok(())
    }

    fn post_twice(second_amount: i64) -> Result<()> {
        post(&Transaction { id: "t1", cents: 80 }).or_else(|_| post(&Transaction { id: "t1", cents: second_amount }))
    }

    #[agent_target]
    fn buggy() -> Result<()> {
        post_twice(100)
    }

    #[agent_target]
    fn fixed() -> Result<()> {
        post_twice(80)
    }
}
