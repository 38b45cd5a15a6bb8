//! A lock row with no expiry, cleared by a `Drop` guard. After `kill -9` it stays, and the charge never happens.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use retrial::{agent_target, site, write};

use crate::fakes::{Shop, key_for};

fn try_lock(shop: &Shop, order: &str) -> bool {
    shop.books().rows.insert(format!("lock/{order}"), String::new()).is_none()
}

fn unlock(shop: &Shop, order: &str) {
    shop.books().rows.remove(&format!("lock/{order}"));
}

/// The lock comes from a library, so it has no sites.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy(shop: &Shop, order: &str) -> Result<()> {
    if !try_lock(shop, order) {
        bail!("locked");
    }
    scopeguard::defer! { unlock(shop, order) }
    shop.charge(order, 100, &key_for(order))
}

#[agent_target(setup = Shop::default, messages = ["o1"], faults = [crash])]
fn buggy_annotated(shop: &Shop, order: &str) -> Result<()> {
    if !site!(write, name = "try_lock", may_repeat, may_skip, try_lock(shop, order)) {
        bail!("locked");
    }
    scopeguard::defer! { site!(write, name = "unlock", may_repeat, may_skip, unlock(shop, order)) }
    shop.charge(order, 100, &key_for(order))
}

#[agent_target(setup = Shop::default, messages = ["o1"])]
fn fixed(shop: &Shop, order: &str) -> Result<()> {
    let now = retrial::clock::now().duration_since(std::time::UNIX_EPOCH)?;
    let lease = format!("lease/{order}");
    if shop.number(&lease) > now.as_secs() as i64 {
        bail!("locked");
    }
    shop.books().numbers.insert(lease, (now + Duration::from_secs(30)).as_secs() as i64);
    shop.charge(order, 100, &key_for(order))
}

struct Held<'a>(&'a Shop, &'a str);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        unlock(self.0, self.1);
    }
}

#[write(may_repeat, may_skip)]
fn lock<'a>(shop: &'a Shop, order: &'a str) -> Result<Held<'a>> {
    ensure!(try_lock(shop, order), "locked");
    Ok(Held(shop, order))
}

/// Taking the lock is a site, and the guard that it returns clears it.
#[agent_target(setup = Shop::default, messages = ["o1"])]
fn buggy_guard_from_a_site(shop: &Shop, order: &str) -> Result<()> {
    let _held = lock(shop, order)?;
    shop.charge(order, 100, &key_for(order))
}
