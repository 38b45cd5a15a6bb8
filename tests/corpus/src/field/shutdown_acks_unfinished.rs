//! A deploy's stop signal ends the work early, and the consumer acknowledges the message all the same.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use retrial::{agent_target, write};

/// Set by the process's signal handler.
#[derive(Default)]
pub struct Stop {
    signalled: AtomicBool,
    deploys: bool,
}

impl Stop {
    fn requested(&self) -> bool {
        self.signalled.load(Ordering::SeqCst) || (self.deploys && retrial::choose("stop signal", [false, true]))
    }
}

#[write(identity = row, may_repeat)]
async fn upsert(row: &str) -> Result<()> {
    Ok(())
}

enum Stored {
    All,
    Interrupted,
}

async fn store(stop: &Stop) -> Result<Stored> {
    for row in ["r1", "r2"] {
        if stop.requested() {
            return Ok(Stored::Interrupted);
        }
        upsert(row).await?;
    }
    Ok(Stored::All)
}

async fn leave_quietly(stop: &Stop) -> Result<()> {
    store(stop).await.map(drop)
}

async fn hand_back(stop: &Stop) -> Result<()> {
    match store(stop).await? {
        Stored::All => Ok(()),
        Stored::Interrupted => bail!("stopping"),
    }
}

#[agent_target(boot = Stop::default)]
async fn buggy(stop: &Stop) -> Result<()> {
    leave_quietly(stop).await
}

#[agent_target(boot = Stop::default)]
async fn fixed(stop: &Stop) -> Result<()> {
    hand_back(stop).await
}

mod chosen {
    use super::*;

    fn deploying() -> Stop {
        Stop { deploys: true, ..Stop::default() }
    }

    #[agent_target(boot = deploying)]
    async fn buggy(stop: &Stop) -> Result<()> {
        leave_quietly(stop).await
    }

    #[agent_target(boot = deploying)]
    async fn fixed(stop: &Stop) -> Result<()> {
        hand_back(stop).await
    }
}

/// The target says how a worker is asked to stop.
mod declared {
    use super::*;

    fn signal(stop: &Stop) {
        stop.signalled.store(true, Ordering::SeqCst);
    }

    #[agent_target(boot = Stop::default, shutdown = signal)]
    async fn buggy(stop: &Stop) -> Result<()> {
        leave_quietly(stop).await
    }

    #[agent_target(boot = Stop::default, shutdown = signal)]
    async fn fixed(stop: &Stop) -> Result<()> {
        hand_back(stop).await
    }
}
