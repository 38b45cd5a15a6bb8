//! Work that is left to `Drop`, which a killed process never runs.

use std::fs::{self, File, OpenOptions};
use std::io::{BufWriter, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use retrial::{agent_target, read, write};
use tempfile::TempDir;

use crate::fakes::{Shared, Shop, key_for};

fn charge(shop: &Shop) -> Result<()> {
    shop.charge("o1", 100, &key_for("o1"))
}

/// A job is marked as running, and a guard gives it back unless it was finished.
mod running_job {
    use super::*;

    #[derive(Default)]
    struct World {
        shop: Shop,
        running_since: Shared<Option<Instant>>,
    }

    #[write(may_repeat, may_skip)]
    fn start(world: &World, expiry: Duration) -> Result<bool> {
        Ok(world.running_since.with(|since| {
            let is_free = since.is_none_or(|since| since.elapsed() > expiry);
            if is_free {
                *since = Some(Instant::now());
            }
            is_free
        }))
    }

    async fn work(world: &World, expiry: Duration) -> Result<()> {
        let _running = scopeguard::guard((), |()| world.running_since.with(|since| *since = None));
        ensure!(start(world, expiry)?, "running");
        world.shop.charge_async("o1", 100, &key_for("o1")).await
    }

    /// Any later delivery clears the mark, even one that did not set it.
    #[agent_target(setup = World::default)]
    async fn safe_cleared_by_anyone(world: &World) -> Result<()> {
        work(world, Duration::MAX).await
    }

    async fn work_as_owner(world: &World, expiry: Duration) -> Result<()> {
        ensure!(start(world, expiry)?, "running");
        let _running = scopeguard::guard((), |()| world.running_since.with(|since| *since = None));
        world.shop.charge_async("o1", 100, &key_for("o1")).await
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result<()> {
        work_as_owner(world, Duration::MAX).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result<()> {
        work_as_owner(world, Duration::from_secs(60)).await
    }
}

/// The handler waits for a lock that only a guard frees, so after a kill it waits for ever.
#[agent_target(setup = Shop::default)]
fn buggy_waits_for_a_lock(shop: &Shop) -> Result<()> {
    while !shop.books().keys.insert("lock".to_owned()) {
        std::thread::sleep(Duration::from_secs(1));
    }
    scopeguard::defer! { shop.books().keys.remove("lock"); }
    charge(shop)
}

/// The handler panics on a lock that only a guard frees.
#[agent_target(setup = Shop::default)]
fn buggy_expects_a_lock(shop: &Shop) -> Result<()> {
    let is_free = shop.books().keys.insert("lock".to_owned());
    assert!(is_free, "locked");
    scopeguard::defer! { shop.books().keys.remove("lock"); }
    charge(shop)
}

#[agent_target(setup = Shop::default)]
fn safe_gauge(shop: &Shop) -> Result<()> {
    *shop.books().numbers.entry("busy".to_owned()).or_default() += 1;
    scopeguard::defer! { *shop.books().numbers.entry("busy".to_owned()).or_default() -= 1; }
    charge(shop)
}

/// The fake's mutex stands for a row lock, which the database frees when the connection goes.
mod row_lock {
    use super::*;

    #[derive(Default)]
    struct World {
        shop: Shop,
        row: Mutex<()>,
    }

    #[agent_target(setup = World::default)]
    fn safe(world: &World) -> Result<()> {
        let _row = world.row.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if world.shop.was_notified("ann")? { Ok(()) } else { world.shop.notify("ann") }
    }
}

/// A journal on disk says who has been mailed.
mod journal {
    use super::*;

    struct Disk {
        shop: Shop,
        folder: TempDir,
    }

    fn disk() -> Result<Disk> {
        Ok(Disk { shop: Shop::default(), folder: tempfile::tempdir()? })
    }

    #[read]
    fn is_listed(disk: &Disk) -> Result<bool> {
        Ok(fs::read_to_string(disk.folder.path().join("journal")).is_ok_and(|text| text.contains("ann")))
    }

    fn mail(disk: &Disk, flushes: bool) -> Result<()> {
        if is_listed(disk)? {
            return Ok(());
        }
        let file = OpenOptions::new().create(true).append(true).open(disk.folder.path().join("journal"))?;
        let mut journal = BufWriter::new(file);
        writeln!(journal, "ann")?;
        if flushes {
            journal.flush()?;
        }
        disk.shop.notify("ann")
    }

    /// The entry is still in the buffer when the mail goes out.
    #[agent_target(setup = disk, skip_faults = [concurrent_delivery])]
    fn buggy(disk: &Disk) -> Result<()> {
        mail(disk, false)
    }

    #[agent_target(setup = disk, skip_faults = [concurrent_delivery])]
    fn fixed(disk: &Disk) -> Result<()> {
        mail(disk, true)
    }

    #[agent_target(setup = disk)]
    fn buggy_lock_folder(disk: &Disk) -> Result<()> {
        let path = disk.folder.path().join("lock");
        fs::create_dir(&path)?;
        scopeguard::defer! { let _ = fs::remove_dir(&path); }
        charge(&disk.shop)
    }

    #[agent_target(setup = disk)]
    fn safe_scratch_folder(disk: &Disk) -> Result<()> {
        let scratch = tempfile::tempdir_in(&disk.folder)?;
        File::create_new(scratch.path().join("invoice"))?;
        charge(&disk.shop)
    }
}

/// A guard gives a lease back from a task that it spawns, as `Drop` cannot await. Only the fix's lease also expires.
mod spawned_release {
    use std::sync::Arc;

    use super::*;

    #[derive(Default)]
    struct World {
        shop: Shop,
        taken: Arc<Shared<Option<Instant>>>,
    }

    async fn work(world: &World, expiry: Duration) -> Result<()> {
        ensure!(world.taken.get().is_none_or(|taken| taken.elapsed() > expiry), "locked");
        world.taken.with(|taken| *taken = Some(Instant::now()));
        let _held = scopeguard::guard(world.taken.clone(), |taken| {
            tokio::spawn(async move { taken.with(|taken| *taken = None) });
        });
        world.shop.charge_async("o1", 100, &key_for("o1")).await
    }

    #[agent_target(setup = World::default)]
    async fn buggy(world: &World) -> Result<()> {
        work(world, Duration::MAX).await
    }

    #[agent_target(setup = World::default)]
    async fn fixed(world: &World) -> Result<()> {
        work(world, Duration::from_secs(60)).await
    }
}

/// The mark that stops a second mail is written when the guard goes, which a kill skips.
#[agent_target(setup = Shop::default, faults = [crash, lost_acknowledgement])]
fn buggy_marks_on_drop(shop: &Shop) -> Result<()> {
    if shop.books().keys.contains("ann") {
        return Ok(());
    }
    scopeguard::defer! { shop.books().keys.insert("ann".to_owned()); }
    shop.notify("ann")
}

/// The lock is taken only after a failure, so it takes that and a crash to strand it.
#[agent_target(setup = Shop::default, faults = [before_operation_failure, crash])]
fn buggy_locks_to_retry(shop: &Shop) -> Result<()> {
    ensure!(!shop.books().keys.contains("lock"), "locked");
    charge(shop).or_else(|_| {
        shop.books().keys.insert("lock".to_owned());
        scopeguard::defer! { shop.books().keys.remove("lock"); }
        charge(shop)
    })
}
