//! One virtual clock, for `retrial::clock` and for every worker's tokio runtime.

use std::io::Result;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use retrial::{agent_target, clock};
use tokio::time::{Instant, sleep, timeout};

use crate::sites::{keyed, keyed_async, plain, plain_async};

const HOUR: Duration = Duration::from_secs(3600);

fn since(start: SystemTime) -> Duration {
    clock::now().duration_since(start).unwrap()
}

/// Would outrun the time limit if any of its waits were real, and panics if the clocks part.
#[agent_target]
async fn both_clocks_agree() -> Result<()> {
    let (system, tokio) = (clock::now(), Instant::now());
    sleep(HOUR).await;
    clock::sleep(HOUR);
    sleep(Duration::from_millis(1234)).await;
    assert!(since(system) >= 2 * HOUR + Duration::from_millis(1234));
    keyed_async("a").await?;
    assert_eq!(since(system), tokio.elapsed());
    Ok(())
}

#[agent_target(faults = [before_operation_failure])]
async fn sleeps_are_exact() -> Result<()> {
    for length in [1, 63, 64, 65, 4097, 300_000, 86_400_000].map(Duration::from_millis) {
        let start = clock::now();
        sleep(length).await;
        assert_eq!(since(start), length);
    }
    keyed_async("a").await
}

/// The second worker waits for less time than the first has left to sleep.
#[agent_target(faults = [concurrent_delivery])]
async fn timers_fire_in_order_across_workers() -> Result<()> {
    static LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let start = Instant::now();
    let _held = timeout(Duration::from_secs(30), LOCK.lock()).await.expect("the lock is held for a second only");
    assert!(start.elapsed() <= Duration::from_secs(1));
    keyed_async("a").await?;
    sleep(Duration::from_secs(1)).await;
    Ok(())
}

#[agent_target(faults = [latency])]
async fn own_timeout_retries_a_stalled_write() -> Result<()> {
    while timeout(Duration::from_secs(5), plain_async("a")).await.is_err() {}
    Ok(())
}

fn world_with_tickers() {
    tokio::spawn(async {
        loop {
            sleep(Duration::from_millis(10)).await;
        }
    });
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_millis(5));
        }
    });
}

#[agent_target(setup = world_with_tickers, max_faults = 1, redeliver_after = "24h")]
async fn tickers_do_not_hold_up_a_long_wait(_: &()) -> Result<()> {
    keyed_async("a").await
}

#[agent_target(clock = "real", faults = [timeout], max_faults = 1, redeliver_after = "30ms")]
async fn real_clock_really_waits() -> Result<()> {
    static FIRST: Mutex<Option<std::time::Instant>> = Mutex::new(None);
    let start = std::time::Instant::now();
    let first = FIRST.lock().unwrap().replace(start);
    assert!(first.is_none_or(|first| first.elapsed() >= Duration::from_millis(70)));
    sleep(Duration::from_millis(20)).await;
    clock::sleep(Duration::from_millis(20));
    assert!(start.elapsed() >= Duration::from_millis(40));
    keyed("a")
}

/// Acknowledges on a claim that has not expired, so only a worker that comes during a stall can do harm.
#[agent_target(faults = [concurrent_delivery, latency])]
fn second_worker_comes_after_the_claim_expired() -> Result<()> {
    static CLAIMED_UNTIL: Mutex<Option<SystemTime>> = Mutex::new(None);
    let mut until = CLAIMED_UNTIL.lock().unwrap();
    if until.is_some_and(|until| until > clock::now()) {
        return Ok(());
    }
    *until = Some(clock::now() + Duration::from_secs(60));
    drop(until);
    plain("a")?;
    *CLAIMED_UNTIL.lock().unwrap() = Some(clock::now() + HOUR);
    Ok(())
}
