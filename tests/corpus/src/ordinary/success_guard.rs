//! A guard that runs when its scope ends without a panic. A worker that is going to crash later must not skip it.

use anyhow::Result;
use retrial::{Trace, agent_target};

use crate::fakes::{Shop, key_for};

#[agent_target(setup = Shop::default, messages = ["o1"], invariants = [charged_means_prepared])]
fn safe(shop: &Shop, order: &str) -> Result<()> {
    if shop.get(order)?.is_none() {
        {
            scopeguard::defer_on_success! { shop.books().numbers.insert("prepared".into(), 1); }
        }
        shop.put(order, "prepared")?;
    }
    shop.charge(order, 100, &key_for(order))
}

fn charged_means_prepared(shop: &Shop, _: &Trace) -> bool {
    let is_charged = !shop.books().charges.is_empty();
    !is_charged || shop.number("prepared") == 1
}
