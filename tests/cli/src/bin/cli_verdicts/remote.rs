//! Targets that reach for another host, and so run only where a test has cut them off from all others.

use std::io::Result;
use std::net::TcpStream;

use retrial::agent_target;

use crate::world::ship;

fn require_namespace() {
    if std::env::var_os("HAS_ONLY_LOOPBACK").is_none() {
        retrial::skip("it needs a network namespace of its own");
    }
}

/// Takes no notice of the refusal, which must count all the same.
fn report_and_ship() -> Result<()> {
    let _ = TcpStream::connect("metrics.shop.test:80");
    ship("order-1")
}

#[agent_target(setup = require_namespace, faults = [timeout], max_faults = 1)]
fn refused(_: &()) -> Result<()> {
    report_and_ship()
}

#[agent_target(setup = require_namespace, faults = [timeout], max_faults = 1, allow_remote)]
fn let_through(_: &()) -> Result<()> {
    report_and_ship()
}
