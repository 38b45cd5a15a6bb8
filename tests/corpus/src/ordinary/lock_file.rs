//! A `create_new` lock file that a guard removes. After `kill -9` it stays for ever. An OS lock does not.

use std::fs::{self, File};

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::{Shop, key_for};

struct Disk {
    shop: Shop,
    dir: tempfile::TempDir,
}

fn disk() -> Result<Disk> {
    Ok(Disk { shop: Shop::default(), dir: tempfile::tempdir()? })
}

#[agent_target(setup = disk, messages = ["o1"])]
fn buggy(disk: &Disk, order: &str) -> Result<()> {
    let path = disk.dir.path().join("job.lock");
    File::create_new(&path)?;
    scopeguard::defer! { let _ = fs::remove_file(&path); }
    disk.shop.charge(order, 100, &key_for(order))
}

#[agent_target(setup = disk, messages = ["o1"])]
fn fixed(disk: &Disk, order: &str) -> Result<()> {
    let file = File::create(disk.dir.path().join("job.lock"))?;
    file.lock()?;
    if !disk.shop.was_notified(order)? {
        disk.shop.notify(order)?;
    }
    Ok(())
}
