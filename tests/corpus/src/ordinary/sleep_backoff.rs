//! Retries with `std::thread::sleep`.

use std::time::Duration;

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

fn retry(first_pause: Duration, mut call: impl FnMut(u32) -> Result<()>) -> Result<()> {
    for attempt in 0..3 {
        match call(attempt) {
            Ok(()) => return Ok(()),
            Err(_) => std::thread::sleep(first_pause * 2u32.pow(attempt)),
        }
    }
    call(3)
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    retry(Duration::from_millis(100), |attempt| shop.charge(order, 100, &format!("{order}-{attempt}")))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    retry(Duration::from_millis(100), |_| shop.charge(order, 100, &key_for(order)))
}

/// Pauses of 5, 10 and 20 s.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn safe_slow(shop: &Shop, order: &str) -> Result<()> {
    retry(Duration::from_secs(5), |_| shop.charge(order, 100, &key_for(order)))
}
