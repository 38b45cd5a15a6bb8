//! A report written in place, and skipped if it exists. A crash in the middle leaves a torn one for good.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use retrial::{Trace, agent_target, write};
use tempfile::{NamedTempFile, TempDir};

#[write(identity = name, may_repeat, skip(dir))]
fn save_in_place(dir: &Path, name: &str) -> Result<()> {
    Ok(fs::write(dir.join(name), "header\nrows\n")?)
}

#[write(identity = name, may_repeat, skip(dir))]
fn save_atomically(dir: &Path, name: &str) -> Result<()> {
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(b"header\nrows\n")?;
    file.persist(dir.join(name))?;
    Ok(())
}

fn is_whole(dir: &TempDir, _: &Trace) -> Result<bool> {
    Ok(fs::read_to_string(dir.path().join("report"))? == "header\nrows\n")
}

#[agent_target(setup = tempfile::tempdir, messages = ["report"], invariants = [is_whole])]
fn buggy(dir: &TempDir, name: &str) -> Result<()> {
    if dir.path().join(name).exists() { Ok(()) } else { save_in_place(dir.path(), name) }
}

#[agent_target(setup = tempfile::tempdir, messages = ["report"], invariants = [is_whole])]
fn fixed(dir: &TempDir, name: &str) -> Result<()> {
    if dir.path().join(name).exists() { Ok(()) } else { save_atomically(dir.path(), name) }
}
