//! A batch call answers `Ok` with the entries that failed, as SQS and DynamoDB do. The bug ignores them.

use anyhow::{Result, ensure};
use retrial::{Trace, agent_target, write};

use crate::fakes::Shop;

#[write(identity = ids, may_repeat)]
fn put_batch(shop: &Shop, ids: &[&str], fails_last: bool) -> Result<Vec<String>> {
    let (stored, failed) = ids.split_at(ids.len() - usize::from(fails_last));
    shop.books().keys.extend(stored.iter().map(|id| id.to_string()));
    Ok(failed.iter().map(|id| id.to_string()).collect())
}

fn has_all(shop: &Shop, _: &Trace) -> bool {
    shop.books().keys.len() == 3
}

#[agent_target(setup = Shop::default, invariants = [has_all])]
fn buggy(shop: &Shop) -> Result<()> {
    put_batch(shop, &["a", "b", "c"], false).map(drop)
}

/// The fake can fail an entry, but only the ledger judges.
#[agent_target(setup = Shop::default)]
fn buggy_choose(shop: &Shop) -> Result<()> {
    put_batch(shop, &["a", "b", "c"], retrial::choose("partial", [false, true])).map(drop)
}

#[agent_target(setup = Shop::default, invariants = [has_all])]
fn buggy_choose_invariant(shop: &Shop) -> Result<()> {
    put_batch(shop, &["a", "b", "c"], retrial::choose("partial", [false, true])).map(drop)
}

#[agent_target(setup = Shop::default, invariants = [has_all])]
fn fixed(shop: &Shop) -> Result<()> {
    let failed = put_batch(shop, &["a", "b", "c"], retrial::choose("partial", [false, true]))?;
    ensure!(failed.is_empty(), "some entries failed");
    Ok(())
}

/// The site names each entry, and those that did not take effect.
mod declared {
    use super::*;

    #[write(identities = ids, rejected = |out| out.iter().flatten(), may_repeat)]
    fn put_each(shop: &Shop, ids: &[&str]) -> Result<Vec<String>> {
        let (stored, failed) = ids.split_at(ids.len() - usize::from(retrial::choose("partial", [false, true])));
        shop.books().keys.extend(stored.iter().map(|id| id.to_string()));
        Ok(failed.iter().map(|id| id.to_string()).collect())
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        put_each(shop, &["a", "b", "c"]).map(drop)
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        ensure!(put_each(shop, &["a", "b", "c"])?.is_empty(), "some entries failed");
        Ok(())
    }
}
