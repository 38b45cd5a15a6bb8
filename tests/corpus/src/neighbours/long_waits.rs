//! Leases, backoffs and polls of the lengths that they have in production.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use retrial::{agent_target, read, write};

use crate::fakes::{Shop, key_for};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// One job, and until when a worker has it.
#[derive(Default)]
struct Queue {
    shop: Shop,
    is_waiting: Mutex<bool>,
    leased_until: Mutex<Option<Instant>>,
}

impl Queue {
    #[write(identity = "o1", may_repeat)]
    fn enqueue(&self) -> Result<()> {
        *self.is_waiting.lock().unwrap() = true;
        Ok(())
    }

    #[write(identity = order)]
    fn charge_without_key(&self, order: &str) -> Result<()> {
        self.shop.books().charges.push((order.to_owned(), 100));
        Ok(())
    }

    #[read]
    fn has_job(&self) -> Result<bool> {
        Ok(*self.is_waiting.lock().unwrap())
    }

    #[write(may_repeat, may_skip)]
    fn lease(&self, length: Duration) -> Result<bool> {
        let mut until = self.leased_until.lock().unwrap();
        let is_free = until.is_none_or(|until| until <= Instant::now());
        *until = if is_free { Some(Instant::now() + length) } else { *until };
        Ok(is_free)
    }

    #[write(may_repeat, may_skip)]
    fn finish(&self) -> Result<()> {
        *self.is_waiting.lock().unwrap() = false;
        Ok(())
    }
}

/// Has a thread try `work` on the job every ten seconds, under a lease of this length.
fn poll(queue: &Arc<Queue>, lease: Duration, work: fn(&Queue) -> Result<()>) {
    let queue = queue.clone();
    let step = move || {
        if queue.has_job()? && queue.lease(lease)? { work(&queue).and_then(|()| queue.finish()) } else { Ok(()) }
    };
    thread::spawn(move || {
        loop {
            let _: Result<()> = step();
            thread::sleep(10 * SECOND);
        }
    });
}

/// The attempt that follows a lease of ten minutes has no key to share with the first.
mod expired_lease {
    use super::*;

    fn start(queue: &Arc<Queue>, work: fn(&Queue) -> Result<()>) {
        poll(queue, 10 * MINUTE, work);
    }

    #[agent_target(setup = Arc::<Queue>::default, boot = |it: &Arc<Queue>| start(it, |it| it.charge_without_key("o1")))]
    fn buggy(queue: &Queue, _: &()) -> Result<()> {
        queue.enqueue()
    }

    #[agent_target(setup = Arc::<Queue>::default, boot = |it: &Arc<Queue>| start(it, |it| it.shop.charge("o1", 100, &key_for("o1"))))]
    fn fixed(queue: &Queue, _: &()) -> Result<()> {
        queue.enqueue()
    }
}

/// The receiver knows a key for five minutes, and the next attempt comes when the lease is over.
mod lease_beside_a_key {
    use super::*;

    #[write(identity = "o1", key = "o1", key_ttl = "5m")]
    fn publish(_: &Queue) -> Result<()> {
        Ok(())
    }

    #[agent_target(setup = Arc::<Queue>::default, boot = |it: &Arc<Queue>| poll(it, 6 * MINUTE, publish), faults = [lost_acknowledgement], max_faults = 1, redeliver_after = "1s")]
    fn buggy(queue: &Queue, _: &()) -> Result<()> {
        ensure!(queue.has_job()? || queue.enqueue().is_ok());
        Ok(())
    }

    /// No stride of the clock may carry the second attempt past the key's end.
    #[agent_target(setup = Arc::<Queue>::default, boot = |it: &Arc<Queue>| poll(it, 280 * SECOND, publish), faults = [lost_acknowledgement], max_faults = 1, redeliver_after = "1s")]
    fn fixed(queue: &Queue, _: &()) -> Result<()> {
        buggy(queue, &())
    }
}

/// A lease with no fencing and no key holds only while no call stalls past it.
mod unfenced_lease {
    use super::*;

    #[read]
    fn is_charged(queue: &Queue) -> Result<bool> {
        Ok(!queue.shop.books().charges.is_empty())
    }

    fn charge_under(lease: Duration, queue: &Queue) -> Result<()> {
        ensure!(queue.lease(lease)?, "another worker has it");
        if is_charged(queue)? { Ok(()) } else { queue.charge_without_key("o1") }
    }

    #[agent_target(setup = Queue::default, faults = [concurrent_delivery, latency])]
    fn buggy(queue: &Queue) -> Result<()> {
        charge_under(MINUTE, queue)
    }

    #[agent_target(setup = Queue::default, faults = [concurrent_delivery, latency])]
    fn buggy_of_three_minutes(queue: &Queue) -> Result<()> {
        charge_under(3 * MINUTE, queue)
    }

    #[agent_target(setup = Queue::default, faults = [concurrent_delivery, latency], latency = "10s")]
    fn fixed(queue: &Queue) -> Result<()> {
        charge_under(3 * MINUTE, queue)
    }
}

/// A message that finds the lease taken is acknowledged, which is right only if it comes again after that is over.
mod early_redelivery {
    use super::*;

    #[agent_target(setup = Queue::default, faults = [crash], max_faults = 1)]
    fn buggy(queue: &Queue) -> Result<()> {
        if queue.lease(30 * SECOND)? { queue.shop.charge("o1", 100, &key_for("o1")) } else { Ok(()) }
    }

    #[agent_target(setup = Queue::default, faults = [crash], max_faults = 1, redeliver_after = "1m")]
    fn fixed(queue: &Queue) -> Result<()> {
        buggy(queue)
    }

    /// Redeliveries back off, and so outlast a lease of hours.
    #[agent_target(setup = Queue::default, faults = [crash], max_faults = 1)]
    fn safe_with_a_lease_of_hours(queue: &Queue) -> Result<()> {
        ensure!(queue.lease(6 * 60 * MINUTE)?, "another worker has it");
        queue.shop.charge("o1", 100, &key_for("o1"))
    }
}

/// tokio's `interval` makes up for every tick that it has missed.
mod interval_relay {
    use super::*;

    async fn start<const FINISHES_FIRST: bool>(queue: &Arc<Queue>) {
        let queue = queue.clone();
        let relay = move || match queue.has_job()? {
            true if FINISHES_FIRST => queue.finish().and_then(|()| queue.shop.charge("o1", 100, &key_for("o1"))),
            true => queue.shop.charge("o1", 100, &key_for("o1")).and_then(|()| queue.finish()),
            false => Ok(()),
        };
        tokio::spawn(async move {
            let mut ticks = tokio::time::interval(5 * SECOND);
            loop {
                ticks.tick().await;
                let _: Result<()> = relay();
            }
        });
    }

    #[agent_target(setup = Arc::<Queue>::default, boot = start::<true>, max_faults = 1)]
    async fn buggy(queue: &Queue, _: &()) -> Result<()> {
        queue.enqueue()
    }

    #[agent_target(setup = Arc::<Queue>::default, boot = start::<false>, max_faults = 1)]
    async fn fixed(queue: &Queue, _: &()) -> Result<()> {
        queue.enqueue()
    }
}

/// A write that never stops cannot be counted.
mod endless_write {
    use super::*;

    #[write]
    fn beat() -> Result<()> {
        Ok(())
    }

    #[write(may_repeat, may_skip)]
    fn beat_idly() -> Result<()> {
        Ok(())
    }

    fn every_minute(work: fn() -> Result<()>) {
        thread::spawn(move || {
            loop {
                let _ = work();
                thread::sleep(MINUTE);
            }
        });
    }

    #[agent_target(setup = Shop::default, boot = |_: &Shop| every_minute(beat), faults = [crash], max_faults = 1)]
    fn buggy(shop: &Shop, _: &()) -> Result<()> {
        shop.charge("o1", 100, &key_for("o1"))
    }

    #[agent_target(setup = Shop::default, boot = |_: &Shop| every_minute(beat_idly), faults = [crash], max_faults = 1)]
    fn fixed(shop: &Shop, _: &()) -> Result<()> {
        buggy(shop, &())
    }
}
