//! A client spares timeouts but retries any 5xx, although a gateway's 502 can follow the origin's commit.

use std::io::{self, ErrorKind};

use anyhow::Result;
use retrial::{agent_target, write};

use crate::fakes::Shared;

#[derive(Default)]
pub struct World {
    claimed: Shared<bool>,
}

impl World {
    #[write(may_repeat, may_skip)]
    fn claim(&self, _job: &str) -> Result<bool> {
        Ok(!self.claimed.with(|claimed| std::mem::replace(claimed, true)))
    }
}

/// Starts a billed job, takes no key, and gives the HTTP status.
#[write(identity = job, may_skip)]
fn start(job: &str) -> io::Result<u16> {
    Ok(201)
}

fn submit(world: &World, post: fn(&str) -> io::Result<u16>, worth_retrying: fn(u16) -> bool) -> Result<()> {
    if world.claim("j1")? {
        for _ in 0..3 {
            let again = match post("j1") {
                Ok(status) => worth_retrying(status),
                Err(error) => error.kind() == ErrorKind::ConnectionRefused,
            };
            if !again {
                break;
            }
        }
    }
    Ok(())
}

fn any_transient(status: u16) -> bool {
    status == 429 || status >= 500
}

fn only_throttled(status: u16) -> bool {
    status == 429
}

#[agent_target(setup = World::default)]
fn buggy(world: &World) -> Result<()> {
    submit(world, start, any_transient)
}

#[agent_target(setup = World::default)]
fn fixed(world: &World) -> Result<()> {
    submit(world, start, only_throttled)
}

mod status_faults {
    use super::*;

    #[write(identity = job, may_skip, fault = |fault| Ok(if fault.is_ambiguous() { 502 } else { 429 }))]
    fn start_behind_gateway(job: &str) -> io::Result<u16> {
        Ok(201)
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result<()> {
        submit(world, start_behind_gateway, any_transient)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result<()> {
        submit(world, start_behind_gateway, only_throttled)
    }
}

/// The site returns an HTTP response, so that `bad_status` can answer for it.
mod declared {
    use super::*;

    #[write(identity = job, may_skip)]
    fn post(job: &str) -> io::Result<http::Response<String>> {
        Ok(http::Response::new(String::new()))
    }

    fn status_of_post(job: &str) -> io::Result<u16> {
        Ok(post(job)?.status().as_u16())
    }

    #[agent_target(setup = World::default)]
    fn buggy(world: &World) -> Result<()> {
        submit(world, status_of_post, any_transient)
    }

    #[agent_target(setup = World::default)]
    fn fixed(world: &World) -> Result<()> {
        submit(world, status_of_post, only_throttled)
    }
}
