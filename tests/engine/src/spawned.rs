//! Work that a delivery leaves to tasks and threads.

use std::io::Result;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use retrial::{agent_target, clock, write};

use crate::sites::{keyed, keyed_async, persist, plain};

#[agent_target]
fn detached_thread_after_a_std_sleep() {
    thread::spawn(|| {
        thread::sleep(Duration::from_millis(30));
        let _ = keyed("a");
    });
}

#[agent_target]
fn detached_thread_after_a_virtual_sleep() {
    thread::spawn(|| {
        clock::sleep(Duration::from_secs(90));
        let _ = keyed("a");
    });
}

#[agent_target]
async fn detached_blocking_task() {
    tokio::task::spawn_blocking(|| keyed("a"));
}

#[agent_target(faults = [latency])]
async fn stalled_task_is_not_cut_off() {
    tokio::spawn(async {
        tokio::time::sleep(Duration::from_secs(100)).await;
        keyed_async("a").await
    });
}

#[agent_target(max_faults = 1)]
fn joined_threads() {
    thread::scope(|scope| {
        ["a", "b", "c"].map(|id| scope.spawn(move || persist(|| keyed(id)))).map(|thread| thread.join().unwrap())
    });
}

#[agent_target(max_faults = 1)]
async fn awaited_blocking_tasks() -> Result<()> {
    let [a, b] = ["a", "b"].map(|id| tokio::task::spawn_blocking(move || keyed(id)));
    a.await?.and(b.await?)
}

#[agent_target(max_faults = 1)]
async fn endless_heartbeat() -> Result<()> {
    tokio::spawn(async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    keyed_async("a").await
}

#[agent_target(faults = [timeout], max_faults = 1)]
async fn long_sleep_beside_a_backoff() -> Result<()> {
    thread::spawn(|| thread::sleep(Duration::from_secs(60)));
    tokio::time::sleep(Duration::from_secs(30)).await;
    keyed_async("a").await
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn thread_that_polls_for_ever() -> Result<()> {
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_millis(20));
        }
    });
    keyed("a")
}

async fn relay_later(_: &()) {
    for _ in 0..2 {
        tokio::spawn(async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            plain("b")
        });
    }
}

#[agent_target(setup = || (), settle = relay_later)]
fn task_that_settle_starts(_: &()) -> Result<()> {
    keyed("a")
}

fn retry_after(limit: Duration) {
    let attempt = || {
        let (reply, answer) = mpsc::channel();
        thread::spawn(move || reply.send(plain("a")));
        answer.recv_timeout(limit)
    };
    drop(attempt().or_else(|_| attempt()));
}

#[agent_target(faults = [latency], max_faults = 1)]
fn stall_outlasts_a_short_timeout() {
    retry_after(Duration::from_millis(2500));
}

#[agent_target(faults = [latency], max_faults = 1)]
fn stall_outlasts_a_long_timeout() {
    retry_after(Duration::from_secs(60));
}

type Pool = mpsc::Sender<mpsc::Sender<Result<()>>>;

fn pool(job: fn() -> Result<()>) -> Pool {
    let (pool, jobs): (Pool, _) = mpsc::channel();
    thread::spawn(move || jobs.into_iter().for_each(|reply| drop(reply.send(job()))));
    pool
}

fn ask(pool: &Pool) -> Result<()> {
    let (reply, answer) = mpsc::channel();
    pool.send(reply).unwrap();
    answer.recv().unwrap()
}

#[agent_target(setup = || pool(|| keyed("a")))]
fn pool_in_the_world_outlives_a_crash(pool: &Pool) -> Result<()> {
    ask(pool)
}

#[agent_target(setup = || pool(|| plain("a")))]
fn pool_in_the_world_is_recorded(pool: &Pool) -> Result<()> {
    ask(pool)
}

#[write]
async fn tool() -> Result<()> {
    tokio::task::spawn_blocking(|| keyed("a")).await?
}

#[agent_target(max_faults = 1)]
async fn wrapper_around_a_blocking_task() -> Result<()> {
    tool().await
}

#[write]
fn threaded_tool() -> Result<()> {
    thread::spawn(|| keyed("a")).join().unwrap()
}

#[agent_target(max_faults = 1)]
fn wrapper_around_a_thread() -> Result<()> {
    threaded_tool()
}

#[write]
async fn spawning_tool() -> Result<()> {
    tokio::spawn(keyed_async("a")).await?
}

#[agent_target(max_faults = 1)]
async fn wrapper_around_a_task() -> Result<()> {
    spawning_tool().await
}

#[write(identity = "slow")]
async fn slow_write() -> Result<()> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(())
}

/// The thread's write runs during `slow_write`'s body, but is not what that body waits for.
#[agent_target(faults = [duplicate_delivery])]
async fn background_write_is_not_nested() -> Result<()> {
    thread::spawn(|| keyed("a"));
    slow_write().await
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn spins_until_its_thread_is_done() {
    let thread = thread::spawn(|| persist(|| keyed("a")));
    while !thread.is_finished() {
        thread::yield_now();
    }
}

#[write]
fn threaded_tool_for(id: u32) -> Result<()> {
    thread::spawn(move || keyed(&id.to_string())).join().unwrap()
}

#[agent_target(faults = [duplicate_delivery], max_faults = 1, invariants = [every_write_is_nested])]
fn many_wrappers_around_threads() -> Result<()> {
    (0..40).try_for_each(threaded_tool_for)
}

fn every_write_is_nested(trace: &retrial::Trace) {
    assert_eq!(trace.effects("threaded_tool_for").len(), 0);
}

#[agent_target(faults = [timeout], max_faults = 1)]
fn sees_every_core() -> Result<()> {
    let cores = std::env::var("CORES").unwrap_or_default();
    assert_eq!(thread::available_parallelism()?.to_string(), cores);
    keyed("a")
}

#[agent_target]
async fn blocks_in_place() -> Result<()> {
    tokio::task::block_in_place(|| keyed("a"))
}

/// A pool whose thread retries after a sleep, when the delivery has long returned.
fn retrying_pool(job: fn() -> Result<()>, idle_limit: Option<Duration>) -> mpsc::Sender<()> {
    let (pool, jobs) = mpsc::channel();
    thread::spawn(move || {
        loop {
            let has_job = idle_limit.map_or_else(|| jobs.recv().is_ok(), |limit| jobs.recv_timeout(limit).is_ok());
            while has_job && job().is_err() {
                thread::sleep(Duration::from_millis(30));
            }
        }
    });
    pool
}

#[agent_target(setup = || retrying_pool(|| plain("a"), None), faults = [lost_acknowledgement])]
fn pool_in_the_world_retries_blindly(pool: &mpsc::Sender<()>) {
    pool.send(()).unwrap();
}

#[agent_target(setup = || retrying_pool(|| keyed("a"), None), faults = [before_operation_failure])]
fn pool_in_the_world_retries_with_a_key(pool: &mpsc::Sender<()>) {
    pool.send(()).unwrap();
}

#[agent_target(setup = || retrying_pool(|| plain("a"), Some(Duration::from_secs(1))), faults = [lost_acknowledgement])]
fn polling_pool_in_the_world_retries_blindly(pool: &mpsc::Sender<()>) {
    pool.send(()).unwrap();
}
