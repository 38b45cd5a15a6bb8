//! A key that holds the time. A redelivery two minutes later has another one.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use chrono::Utc;
use retrial::agent_target;

use crate::fakes::Shop;

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    shop.charge(order, 100, &format!("{order}-{seconds}"))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy_chrono_seconds(shop: &Shop, order: &str) -> Result<()> {
    shop.charge(order, 100, &format!("{order}-{}", Utc::now().timestamp()))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy_chrono_millis(shop: &Shop, order: &str) -> Result<()> {
    shop.charge(order, 100, &format!("{order}-{}", Utc::now().timestamp_millis()))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy_chrono_minute(shop: &Shop, order: &str) -> Result<()> {
    shop.charge(order, 100, &format!("{order}-{}", Utc::now().format("%Y%m%d%H%M")))
}

#[agent_target(setup = Shop::default, messages = ["o1"], redeliver_after = "1d")]
fn buggy_chrono_date(shop: &Shop, order: &str) -> Result<()> {
    shop.charge(order, 100, &format!("{order}-{}", Utc::now().date_naive()))
}

/// The control: the same bug on retrial's own clock.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy_retrial_clock(shop: &Shop, order: &str) -> Result<()> {
    let seconds = retrial::clock::now().duration_since(UNIX_EPOCH)?.as_secs();
    shop.charge(order, 100, &format!("{order}-{seconds}"))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    let first_seen = shop.get_or_insert(order, &Utc::now().to_rfc3339())?;
    shop.charge(order, 100, &format!("{order}-{first_seen}"))
}
