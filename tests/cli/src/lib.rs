//! Small targets, each of which brings out one thing that the command line has to say.
//!
//! Those that keep files keep them in the current folder, which each test has to itself.

mod codes;
mod doubts;
mod recorded;
mod search;
mod shop;
mod text;

use std::fs::{self, File};
use std::io::{self, Write};

/// How often this was called with `name` in the current folder, by any scenario, this call included.
fn visits(name: &str) -> io::Result<u64> {
    File::options().append(true).create(true).open(name)?.write_all(b".")?;
    Ok(fs::metadata(name)?.len())
}
