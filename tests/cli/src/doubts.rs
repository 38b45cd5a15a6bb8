//! Targets that get no verdict, or are skipped.

use std::io::{Error, Result};

use retrial::{agent_target, write};

use crate::shop::keyed;

fn no_database() -> Result<()> {
    println!("dialling the database");
    Err(Error::other("the database is down"))
}

#[agent_target(setup = no_database)]
fn setup_fails(_: &()) -> Result<()> {
    keyed()
}

#[agent_target(setup = no_database, xfail = "an xfail does not excuse a broken setup")]
fn setup_fails_in_spite_of_xfail(_: &()) -> Result<()> {
    keyed()
}

#[agent_target]
fn always_fails() -> Result<()> {
    keyed()?;
    Err(Error::other("the ledger is closed"))
}

#[derive(Debug)]
struct Opaque;

#[write(identity = "letter", key = "letter")]
fn post() -> std::result::Result<(), Opaque> {
    Ok(())
}

#[agent_target]
fn unbuildable_error() -> std::result::Result<(), Opaque> {
    post()
}

#[agent_target(skip_faults = [before_operation_failure, timeout, lost_acknowledgement])]
fn unbuildable_error_not_needed() -> std::result::Result<(), Opaque> {
    post()
}

/// Only the first scenario finds anything to do.
#[agent_target(jobs = 1)]
fn leaks_at_once() -> Result<()> {
    if crate::visits("leaks_at_once")? == 1 { keyed() } else { Ok(()) }
}

/// The three runs of the baseline find something to do, and no fault does.
#[agent_target(jobs = 1)]
fn leaks_later() -> Result<()> {
    if crate::visits("leaks_later")? <= 3 { keyed() } else { Ok(()) }
}

#[agent_target]
fn writes_nothing() {}

fn needs_a_printer() {
    retrial::skip("there is no printer");
}

#[agent_target(prepare = needs_a_printer)]
fn skips_itself() -> Result<()> {
    keyed()
}
