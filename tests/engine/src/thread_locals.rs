//! A fixture that keeps its state in a thread-local, which spawned tasks must see too.

use std::cell::Cell;
use std::io::{Error, Result};

use retrial::{agent_target, write};

thread_local! {
    static IS_MOCKED: Cell<bool> = const { Cell::new(false) };
}

#[write(key = "comment")]
async fn comment() -> Result<()> {
    IS_MOCKED.get().then_some(()).ok_or_else(|| Error::other("this thread has no mock"))
}

async fn comment_from_a_task() -> Result<()> {
    IS_MOCKED.set(true);
    tokio::spawn(comment()).await?
}

#[agent_target(runtime = "current_thread", max_faults = 1)]
async fn on_one_thread() -> Result<()> {
    comment_from_a_task().await
}

#[agent_target(max_faults = 1)]
async fn on_several_threads() -> Result<()> {
    comment_from_a_task().await
}

#[write]
fn notify() {}

#[agent_target]
fn panics_after_a_write() {
    notify();
    panic!("the fixture is missing");
}
