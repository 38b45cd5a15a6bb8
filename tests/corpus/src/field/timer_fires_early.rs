//! A scheduler's timer wakes just before the wall clock's slot, so "the next slot after now" is the same one again.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use retrial::{agent_target, clock, read, write};

use crate::fakes::Shared;

const HOUR: u64 = 3600;

fn now() -> u64 {
    clock::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn slot_after(time: u64) -> u64 {
    (time / HOUR + 1) * HOUR
}

pub struct World {
    due: Shared<u64>,
    drifts: bool,
}

impl World {
    fn new() -> Self {
        Self { due: Shared::new(slot_after(now())), drifts: false }
    }

    fn wait_until(&self, time: u64) {
        let early = if self.drifts { retrial::choose("seconds early", [0, 2]) } else { 0 };
        clock::sleep(Duration::from_secs(time.saturating_sub(now() + early)));
    }

    #[read]
    fn due(&self) -> Result<u64> {
        Ok(self.due.get())
    }

    /// Claims a run by moving the schedule on, if nobody else has.
    #[write(may_repeat, may_skip)]
    fn advance(&self, from: u64, to: u64) -> Result<bool> {
        Ok(self.due.with(|due| *due == from && std::mem::replace(due, to) == from))
    }

    #[write(identity = slot, may_skip)]
    fn send_digest(&self, slot: u64) -> Result<()> {
        Ok(())
    }
}

fn turn(world: &World, next: fn(u64) -> u64) -> Result<()> {
    let due = world.due()?;
    world.wait_until(due);
    if world.advance(due, next(due))? {
        world.send_digest(due)?;
    }
    Ok(())
}

fn from_now(_due: u64) -> u64 {
    slot_after(now())
}

fn from_slot(due: u64) -> u64 {
    slot_after(due.max(now()))
}

#[agent_target(setup = World::new, messages = [1, 2])]
fn buggy(world: &World, _turn: &i32) -> Result<()> {
    turn(world, from_now)
}

#[agent_target(setup = World::new, messages = [1, 2])]
fn fixed(world: &World, _turn: &i32) -> Result<()> {
    turn(world, from_slot)
}

mod chosen {
    use super::*;

    fn drifting() -> World {
        World { drifts: true, ..World::new() }
    }

    #[agent_target(setup = drifting, messages = [1, 2])]
    fn buggy(world: &World, _turn: &i32) -> Result<()> {
        turn(world, from_now)
    }

    #[agent_target(setup = drifting, messages = [1, 2])]
    fn fixed(world: &World, _turn: &i32) -> Result<()> {
        turn(world, from_slot)
    }
}

/// The target asks for a wall clock that is behind the timers.
mod declared {
    use super::*;

    #[agent_target(setup = World::new, messages = [1, 2], faults = [clock_skew])]
    fn buggy(world: &World, _turn: &i32) -> Result<()> {
        turn(world, from_now)
    }

    #[agent_target(setup = World::new, messages = [1, 2], faults = [clock_skew])]
    fn fixed(world: &World, _turn: &i32) -> Result<()> {
        turn(world, from_slot)
    }
}
