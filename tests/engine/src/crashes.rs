//! What a crash leaves, and what it must not let happen.

use std::io::Result;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use retrial::{Trace, agent_target, write};

use crate::sites::{keyed, keyed_async, look, persist};

static ALIVE: AtomicBool = AtomicBool::new(false);
static CALLS_BY_THE_DEAD: AtomicU32 = AtomicU32::new(0);

#[write(may_repeat, may_skip)]
fn clean_up() -> Result<std::num::NonZeroU8> {
    CALLS_BY_THE_DEAD.fetch_add(u32::from(ALIVE.load(SeqCst)), SeqCst);
    Ok(std::num::NonZeroU8::MIN)
}

/// Reaches `clean_up` on every path. `ALIVE` is still set only if the write did not return.
struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        clean_up().unwrap();
    }
}

fn dead_workers_call_nothing(_: &Trace) {
    assert_eq!(CALLS_BY_THE_DEAD.load(SeqCst), 0);
}

#[agent_target(faults = [crash], invariants = [dead_workers_call_nothing])]
fn guard_that_unwraps() -> Result<()> {
    let _guard = Guard;
    ALIVE.store(true, SeqCst);
    let result = keyed("a");
    ALIVE.store(false, SeqCst);
    result
}

#[agent_target(faults = [crash], invariants = [dead_workers_call_nothing])]
async fn guard_in_a_future() -> Result<()> {
    let _guard = Guard;
    ALIVE.store(true, SeqCst);
    let result = keyed_async("a").await;
    ALIVE.store(false, SeqCst);
    result
}

#[agent_target(faults = [crash], invariants = [dead_workers_call_nothing])]
fn handler_that_catches_the_unwind() -> Result<()> {
    ALIVE.store(true, SeqCst);
    let result = std::panic::catch_unwind(|| keyed("a"));
    ALIVE.store(result.is_err(), SeqCst);
    clean_up()?;
    result.unwrap_or(Ok(()))
}

/// The same guard does run after a cancellation.
#[agent_target(faults = [cancellation], invariants = [dead_workers_call_nothing])]
async fn guard_after_a_cancellation() -> Result<()> {
    guard_in_a_future().await
}

#[agent_target]
fn lock_held_across_a_crash() -> Result<()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock().expect("a crash poisons nothing");
    keyed("a")
}

#[agent_target(faults = [crash, latency, timeout])]
fn sync_target_with_its_own_runtime() -> Result<()> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock().expect("a crash poisons nothing");
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).build()?.block_on(keyed_async("a"))
}

static OUTBOX: Mutex<Vec<&str>> = Mutex::new(Vec::new());

fn flush_outbox() -> Result<()> {
    let pending = OUTBOX.lock().unwrap().clone();
    pending.into_iter().try_for_each(keyed)
}

/// A crash after the acknowledgement loses the send, unless the worker boots again.
#[agent_target(boot = flush_outbox, allow = [process_memory(OUTBOX)], faults = [crash], max_faults = 1)]
async fn boot_finishes_what_a_crash_left(_: &()) {
    OUTBOX.lock().unwrap().push("a");
    tokio::spawn(async { flush_outbox() });
}

static IS_PENDING: AtomicBool = AtomicBool::new(false);

fn send_pending() {
    if IS_PENDING.load(SeqCst) {
        persist(|| keyed("a"));
    }
}

#[agent_target(
    boot = || look().map(|()| send_pending()),
    faults = [crash, before_operation_failure],
    allow = [process_memory(IS_PENDING)],
)]
fn restart_that_fails_is_tried_again(_: &()) {
    IS_PENDING.store(true, SeqCst);
    std::thread::spawn(send_pending);
}
