//! The targets that the benchmarks search. This file is also compiled against the latest release.

use std::collections::BTreeSet;
use std::io::Result;
use std::sync::Mutex;
use std::time::Duration;

use retrial::{agent_target, read, write};

/// Holds the number of writes, calls, messages or megabytes.
pub const SIZE: &str = "RETRIAL_BENCH_SIZE";

fn size() -> u32 {
    std::env::var(SIZE).ok().and_then(|size| size.parse().ok()).unwrap_or(1)
}

#[write(identity = id)]
fn send(id: u32) -> Result<u32> {
    Ok(id)
}

#[agent_target(redeliveries = 0, max_faults = 1, faults = [before_operation_failure, lost_acknowledgement, duplicate_delivery])]
fn distinct_writes() -> Result<()> {
    (0..size()).try_for_each(|id| send(id).map(drop))
}

#[read]
fn look_up(id: &str) -> Result<bool> {
    Ok(!id.is_empty())
}

#[write(identity = id, key = id)]
fn store(id: &str) -> Result<()> {
    let _ = id;
    Ok(())
}

#[agent_target]
fn five_calls() -> Result<()> {
    look_up("customer")?;
    store("order")?;
    look_up("stock")?;
    store("payment")?;
    store("receipt")
}

/// A store of rows, and a mail server.
#[derive(Default)]
struct World(Mutex<BTreeSet<String>>);

impl World {
    fn insert(&self, row: String) -> bool {
        self.0.lock().is_ok_and(|mut rows| rows.insert(row))
    }

    #[read]
    fn has(&self, row: &str) -> Result<bool> {
        Ok(self.0.lock().is_ok_and(|rows| rows.contains(row)))
    }

    #[write(identity = row, may_repeat)]
    fn mark(&self, row: &str) -> Result<()> {
        self.insert(row.to_owned());
        Ok(())
    }

    #[write(may_repeat, may_skip)]
    async fn claim(&self) -> Result<bool> {
        Ok(self.insert("claim".to_owned()))
    }

    #[write(identity = "receipt", may_skip)]
    async fn mail(&self) -> Result<()> {
        self.insert("mail".to_owned());
        Ok(())
    }
}

#[read]
async fn fetch() -> Result<u32> {
    Ok(0)
}

#[write(identity = step, key = step)]
async fn pay(step: u32) -> Result<u32> {
    Ok(step)
}

#[write(identity = step, may_repeat)]
async fn upsert(step: u32) -> Result<u32> {
    Ok(step)
}

/// Reads, keyed writes and upserts in turn.
async fn routine() -> Result<()> {
    for step in 0..size() {
        match step % 3 {
            0 => fetch().await?,
            1 => pay(step).await?,
            _ => upsert(step).await?,
        };
    }
    Ok(())
}

#[agent_target(setup = World::default)]
async fn many_calls(_: &World) -> Result<()> {
    routine().await
}

#[agent_target(setup = World::default)]
async fn race_at_the_end(world: &World) -> Result<()> {
    routine().await?;
    if world.has("mail")? { Ok(()) } else { world.mail().await }
}

/// The mail goes twice if its acknowledgement is lost, and then the look for it fails.
#[agent_target(setup = World::default)]
async fn two_faults_at_the_end(world: &World) -> Result<()> {
    routine().await?;
    if world.claim().await? && world.mail().await.is_err() && !world.has("mail").unwrap_or(false) {
        world.mail().await?;
    }
    Ok(())
}

#[agent_target(setup = World::default, messages = (0..size()).map(|order| order.to_string()))]
fn many_messages(world: &World, order: &str) -> Result<()> {
    if !world.has(order)? {
        store(order)?;
        world.mark(order)?;
    }
    Ok(())
}

#[read]
fn download() -> Result<Vec<u8>> {
    Ok(vec![7; size() as usize * 1_000_000])
}

#[write(identity = "file", may_repeat)]
fn upload(body: &[u8]) -> Result<usize> {
    Ok(body.len())
}

#[agent_target]
fn many_bytes() -> Result<()> {
    upload(&download()?).map(drop)
}

#[agent_target]
fn blocking_backoff() -> Result<()> {
    for pause in [100, 200, 400] {
        if store("payment").is_ok() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(pause));
    }
    store("payment")
}

#[agent_target(setup = || tempfile::tempdir().map(|folder| (folder, World::default())))]
fn file_lock((folder, world): &(tempfile::TempDir, World)) -> Result<()> {
    let file = std::fs::File::create(folder.path().join("lock"))?;
    file.lock()?;
    if world.has("order")? { Ok(()) } else { world.mark("order") }
}
