//! `par_iter` on rayon's global pool.

use anyhow::Result;
use rayon::prelude::*;
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

#[agent_target(setup = Shop::default)]
fn buggy(shop: &Shop) -> Result<()> {
    ["a", "b", "c"].par_iter().try_for_each(|to| shop.notify(to))
}

/// One address comes twice, and two threads can pass the check.
#[agent_target(setup = Shop::default, skip_faults = [concurrent_delivery])]
fn buggy_race(shop: &Shop) -> Result<()> {
    ["a", "a"].par_iter().try_for_each(|to| if shop.was_notified(to)? { Ok(()) } else { shop.notify(to) })
}

#[agent_target(setup = Shop::default)]
fn fixed(shop: &Shop) -> Result<()> {
    ["a", "b", "c"].par_iter().try_for_each(|line| shop.charge(line, 100, &key_for(line)))
}

/// The pool only computes.
#[agent_target(setup = Shop::default)]
fn safe_compute(shop: &Shop) -> Result<()> {
    shop.charge("o1", (1..100i64).into_par_iter().sum(), &key_for("o1"))
}

fn shop_and_pool() -> Shop {
    rayon::ThreadPoolBuilder::new().build_global().unwrap();
    Shop::default()
}

/// As `fixed`, with the pool started in `setup`.
#[agent_target(setup = shop_and_pool)]
fn safe_pool_in_setup(shop: &Shop) -> Result<()> {
    ["a", "b", "c"].par_iter().try_for_each(|line| shop.charge(line, 100, &key_for(line)))
}
