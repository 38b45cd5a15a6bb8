//! A nightly job that sends what the handler has left for it. It gets faults, and runs again the next night.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use retrial::{agent_target, read, write};

use crate::fakes::Shared;

/// Each pending row, with when it was claimed.
#[derive(Default)]
struct Outbox(Shared<BTreeMap<u32, Option<Instant>>>);

impl Outbox {
    #[write(identity = id, may_repeat)]
    fn add(&self, id: u32) -> Result<()> {
        self.0.with(|rows| _ = rows.entry(id).or_default());
        Ok(())
    }

    #[read]
    fn pending(&self) -> Result<Vec<u32>> {
        Ok(self.0.get().into_keys().collect())
    }

    #[write(may_repeat, may_skip)]
    fn claim(&self, id: u32, expiry: Duration) -> Result<bool> {
        let is_free = self.0.get()[&id].is_none_or(|since| since.elapsed() > expiry);
        self.0.with(|rows| rows.extend(is_free.then(|| (id, Some(Instant::now())))));
        Ok(is_free)
    }

    #[write(may_repeat, may_skip)]
    fn remove(&self, id: u32) -> Result<()> {
        self.0.with(|rows| rows.remove(&id));
        Ok(())
    }

    fn each(&self, send: impl Fn(u32) -> Result<()>) -> Result<()> {
        self.pending()?.into_iter().try_for_each(send)
    }
}

#[write(identity = id, key = key)]
fn post_to_the_ledger(id: u32, key: Option<u32>) -> Result<()> {
    Ok(())
}

mod removed_first {
    use super::*;

    fn remove_and_post(outbox: &Outbox) -> Result<()> {
        outbox.each(|id| outbox.remove(id).and_then(|()| post_to_the_ledger(id, Some(id))))
    }

    /// It puts the row back after an error, which a crash gives it no chance to do.
    fn put_back_on_error(outbox: &Outbox) -> Result<()> {
        let put_back = |id| outbox.0.with(|rows| _ = rows.insert(id, None));
        outbox
            .each(|id| outbox.remove(id).and_then(|()| post_to_the_ledger(id, Some(id))).inspect_err(|_| put_back(id)))
    }

    fn post_and_remove(outbox: &Outbox, has_key: bool) -> Result<()> {
        outbox.each(|id| post_to_the_ledger(id, has_key.then_some(id)).and_then(|()| outbox.remove(id)))
    }

    #[agent_target(setup = Outbox::default, settle = remove_and_post)]
    fn buggy(outbox: &Outbox) -> Result<()> {
        outbox.add(1)
    }

    #[agent_target(setup = Outbox::default, settle = put_back_on_error)]
    fn buggy_in_a_crash(outbox: &Outbox) -> Result<()> {
        outbox.add(1)
    }

    #[agent_target(setup = Outbox::default, settle = |outbox: &Outbox| post_and_remove(outbox, false))]
    fn buggy_with_no_key(outbox: &Outbox) -> Result<()> {
        outbox.add(1)
    }

    #[agent_target(setup = Outbox::default, settle = |outbox: &Outbox| post_and_remove(outbox, true))]
    fn fixed(outbox: &Outbox) -> Result<()> {
        outbox.add(1)
    }
}

/// A claim that expires within the day is free again the next night.
mod claimed_rows {
    use super::*;

    async fn relay(outbox: &Outbox, expiry: Duration) -> Result<()> {
        outbox.each(|id| match outbox.claim(id, expiry)? {
            true => post_to_the_ledger(id, Some(id)).and_then(|()| outbox.remove(id)),
            false => Ok(()),
        })
    }

    #[agent_target(setup = Outbox::default, settle = async |outbox: &Outbox| relay(outbox, Duration::MAX).await)]
    async fn buggy(outbox: &Outbox) -> Result<()> {
        outbox.add(1)
    }

    #[agent_target(setup = Outbox::default, settle = async |it: &Outbox| relay(it, Duration::from_secs(3600)).await)]
    async fn fixed(outbox: &Outbox) -> Result<()> {
        outbox.add(1)
    }
}
