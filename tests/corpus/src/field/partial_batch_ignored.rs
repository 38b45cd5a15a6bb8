//! A batch call succeeds as a whole but lists rejected entries, and nobody reads the list.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use retrial::{Trace, agent_target, write};

use crate::fakes::Shared;

const ENTRIES: [&str; 3] = ["a", "b", "c"];

#[derive(Debug)]
pub struct Reply {
    rejected: Vec<&'static str>,
}

#[derive(Default)]
pub struct Queue {
    accepted: Shared<BTreeSet<&'static str>>,
    throttles: bool,
}

impl Queue {
    /// The queue deduplicates each entry, so a repeat is harmless.
    #[write(identity = entries, may_repeat)]
    fn send_batch(&self, entries: &[&'static str]) -> Result<Reply> {
        let (taken, rejected): (Vec<_>, Vec<_>) =
            entries.iter().partition(|_| !self.throttles || retrial::choose("entry accepted", [true, false]));
        self.accepted.with(|accepted| accepted.extend(taken));
        Ok(Reply { rejected })
    }
}

fn trusting(queue: &Queue) -> Result<()> {
    queue.send_batch(&ENTRIES).map(drop)
}

fn checking(queue: &Queue) -> Result<()> {
    until_taken(|entries| queue.send_batch(entries))
}

fn until_taken(send: impl Fn(&[&'static str]) -> Result<Reply>) -> Result<()> {
    let mut left = ENTRIES.to_vec();
    for _ in 0..3 {
        if !left.is_empty() {
            left = send(&left)?.rejected;
        }
    }
    ensure!(left.is_empty(), "{left:?} were rejected");
    Ok(())
}

fn throttling() -> Queue {
    Queue { throttles: true, ..Queue::default() }
}

#[agent_target(setup = Queue::default)]
fn buggy(queue: &Queue) -> Result<()> {
    trusting(queue)
}

#[agent_target(setup = Queue::default)]
fn fixed(queue: &Queue) -> Result<()> {
    checking(queue)
}

mod chosen {
    use super::*;

    #[agent_target(setup = throttling)]
    fn buggy(queue: &Queue) -> Result<()> {
        trusting(queue)
    }

    #[agent_target(setup = throttling)]
    fn fixed(queue: &Queue) -> Result<()> {
        checking(queue)
    }
}

mod chosen_invariant {
    use super::*;

    fn all_queued(queue: &Queue, _: &Trace) -> bool {
        queue.accepted.get().len() == ENTRIES.len()
    }

    #[agent_target(setup = throttling, invariants = [all_queued])]
    fn buggy(queue: &Queue) -> Result<()> {
        trusting(queue)
    }

    #[agent_target(setup = throttling, invariants = [all_queued])]
    fn fixed(queue: &Queue) -> Result<()> {
        checking(queue)
    }
}

/// The site names each entry, and those that did not take effect.
mod declared {
    use super::*;

    #[write(identities = entries.iter(), rejected = |out| out.iter().flat_map(|it| it.rejected.clone()), may_repeat)]
    fn send_entries(entries: &[&'static str]) -> Result<Reply> {
        let rejected = entries.iter().copied().filter(|_| !retrial::choose("entry accepted", [true, false])).collect();
        Ok(Reply { rejected })
    }

    #[agent_target]
    fn buggy() -> Result<()> {
        send_entries(&ENTRIES).map(drop)
    }

    #[agent_target]
    fn fixed() -> Result<()> {
        until_taken(send_entries)
    }
}

/// The same, with a fake that never rejects an entry by itself.
mod declared_alone {
    use super::*;

    #[write(identities = entries.iter(), rejected = |out| out.iter().flat_map(|it| it.rejected.clone()), may_repeat)]
    fn send_entries(entries: &[&'static str]) -> Result<Reply> {
        Ok(Reply { rejected: Vec::new() })
    }

    #[agent_target]
    fn buggy() -> Result<()> {
        send_entries(&ENTRIES).map(drop)
    }

    #[agent_target]
    fn fixed() -> Result<()> {
        until_taken(send_entries)
    }
}
