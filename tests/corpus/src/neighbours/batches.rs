//! Batches whose entries are each an effect.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use retrial::{agent_target, choose, read, write};
use uuid::Uuid;

use crate::fakes::{Shared, Shop};

const LIST: [&str; 2] = ["ann", "bob"];

/// Mails each address that it does not give back.
#[write(identities = to, rejected = |out| out.iter().flatten(), may_skip)]
async fn mail_all(to: &[&'static str]) -> Result<Vec<&'static str>> {
    Ok(to.iter().copied().filter(|_| choose("throttled", [false, true])).collect())
}

/// After a partial failure, the bug sends the whole list again.
mod resent_whole {
    use super::*;

    #[agent_target(setup = Shop::default)]
    async fn buggy(shop: &Shop) -> Result<()> {
        if shop.claim("list")? && !mail_all(&LIST).await?.is_empty() {
            mail_all(&LIST).await?;
        }
        Ok(())
    }

    #[agent_target(setup = Shop::default)]
    async fn fixed(shop: &Shop) -> Result<()> {
        if shop.claim("list")? {
            let left = mail_all(&LIST).await?;
            mail_all(&left).await?;
        }
        Ok(())
    }
}

/// The callee deduplicates a whole batch on its key.
mod keyed_chunks {
    use super::*;

    #[write(identities = rows, key = key)]
    fn append(rows: &[u32], key: &str) -> Result<()> {
        Ok(())
    }

    #[agent_target]
    fn buggy_one_key() -> Result<()> {
        [1, 2, 3].chunks(2).try_for_each(|rows| append(rows, "import"))
    }

    /// After a failure the rows go one at a time, under other keys.
    #[agent_target]
    fn buggy_split_on_failure() -> Result<()> {
        append(&[1, 2], "import").or_else(|_| [1, 2].iter().try_for_each(|row| append(&[*row], &format!("row-{row}"))))
    }

    #[agent_target]
    fn fixed() -> Result<()> {
        [1, 2, 3].chunks(2).try_for_each(|rows| append(rows, &format!("import-{}", rows[0])))
    }
}

/// An insert that leaves out the rows which exist, and says which those were.
mod insert_or_ignore {
    use super::*;

    type Table = Shared<BTreeSet<String>>;

    #[write(identities = ids, rejected = |out| out.iter().flatten())]
    fn insert(table: &Table, ids: &[String]) -> Result<Vec<String>> {
        Ok(table.with(|rows| ids.iter().filter(|id| !rows.insert(id.to_string())).cloned().collect()))
    }

    #[agent_target(setup = Table::default)]
    fn buggy(table: &Table) -> Result<()> {
        insert(table, &LIST.map(|_| Uuid::new_v4().to_string())).map(drop)
    }

    #[agent_target(setup = Table::default)]
    fn fixed(table: &Table) -> Result<()> {
        insert(table, &LIST.map(str::to_owned)).map(drop)
    }
}

/// A relay publishes an outbox. The bug also clears the entries that the broker gave back.
mod outbox_relay {
    use super::*;

    type Outbox = Shared<Vec<u32>>;

    #[read]
    fn pending(outbox: &Outbox) -> Result<Vec<u32>> {
        Ok(outbox.get())
    }

    #[write(identities = ids, rejected = |out| out.iter().flatten(), may_repeat)]
    fn publish(ids: &[u32]) -> Result<Vec<u32>> {
        Ok(ids.iter().copied().filter(|_| choose("throttled", [false, true])).collect())
    }

    #[write(may_repeat, may_skip)]
    fn keep_only(outbox: &Outbox, ids: &[u32]) -> Result<()> {
        outbox.with(|pending| pending.retain(|id| ids.contains(id)));
        Ok(())
    }

    #[agent_target(setup = || Outbox::new(vec![1, 2]))]
    fn buggy(outbox: &Outbox) -> Result<()> {
        let failed = publish(&pending(outbox)?)?;
        keep_only(outbox, &[])?;
        ensure!(failed.is_empty(), "{failed:?} failed");
        Ok(())
    }

    #[agent_target(setup = || Outbox::new(vec![1, 2]))]
    fn fixed(outbox: &Outbox) -> Result<()> {
        let failed = publish(&pending(outbox)?)?;
        keep_only(outbox, &failed)?;
        ensure!(failed.is_empty(), "{failed:?} failed");
        Ok(())
    }
}

/// One address is in the list twice.
#[agent_target(setup = Shop::default)]
async fn buggy_repeated_entry(shop: &Shop) -> Result<()> {
    if shop.claim("list")? {
        mail_all(&["ann", "bob", "ann"]).await?;
    }
    Ok(())
}
