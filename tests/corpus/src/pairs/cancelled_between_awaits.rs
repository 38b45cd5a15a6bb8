//! A future that is dropped never reaches the line that clears its flag.

use std::sync::atomic::{AtomicBool, Ordering};

use retrial::{agent_target, write};

use crate::fakes::{Error, Result, World};

#[derive(Default)]
struct Busy(AtomicBool);

impl Busy {
    fn boot(_: &World) -> Self {
        Self::default()
    }

    fn set(&self) -> Result {
        if self.0.swap(true, Ordering::SeqCst) { Err(Error::Conflict) } else { Ok(()) }
    }

    fn clear(&self) {
        self.0.store(false, Ordering::SeqCst);
    }
}

struct ClearOnDrop<'a>(&'a Busy);

impl Drop for ClearOnDrop<'_> {
    fn drop(&mut self) {
        self.0.clear();
    }
}

#[write(identity = entry, key = entry)]
async fn post(world: &World, entry: &str) -> Result {
    world.service.apply_async(entry, Some(entry)).await
}

async fn transfer(world: &World) -> Result {
    post(world, "debit").await?;
    post(world, "credit").await
}

#[agent_target(setup = World::default, boot = Busy::boot)]
async fn buggy(world: &World, busy: &Busy) -> Result {
    busy.set()?;
    let outcome = transfer(world).await;
    busy.clear();
    outcome
}

#[agent_target(setup = World::default, boot = Busy::boot)]
async fn fixed(world: &World, busy: &Busy) -> Result {
    busy.set()?;
    let _guard = ClearOnDrop(busy);
    transfer(world).await
}
