//! A worker is asked to stop in the middle of a message.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use retrial::agent_target;
use tokio::sync::watch;

use crate::fakes::{Shop, key_for};

/// The work races the signal, and is dropped when that wins.
mod select_on_signal {
    use super::*;

    type Signal = watch::Sender<bool>;

    async fn finishes(shop: &Shop, signal: &Signal) -> Result<bool> {
        let work = async {
            shop.charge_async("o1", 100, &key_for("o1")).await?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            shop.charge_async("o2", 100, &key_for("o2")).await
        };
        let mut stopping = signal.subscribe();
        tokio::select! {
            done = work => done.map(|()| true),
            _ = stopping.wait_for(|is_stopping| *is_stopping) => Ok(false),
        }
    }

    fn stop(signal: &Signal) {
        signal.send_replace(true);
    }

    #[agent_target(setup = Shop::default, boot = |_| Signal::new(false), shutdown = stop)]
    async fn buggy(shop: &Shop, signal: &Signal) -> Result<()> {
        finishes(shop, signal).await.map(drop)
    }

    #[agent_target(setup = Shop::default, boot = |_| Signal::new(false), shutdown = stop)]
    async fn fixed(shop: &Shop, signal: &Signal) -> Result<()> {
        ensure!(finishes(shop, signal).await?, "stopping");
        Ok(())
    }
}

/// A blocking loop looks at a flag between rows. The bug marks the job done all the same.
mod marked_done {
    use super::*;

    fn import(shop: &Shop, is_stopping: &AtomicBool, marks_anyway: bool) -> Result<()> {
        if shop.get("done")?.is_some() {
            return Ok(());
        }
        for row in ["r1", "r2"] {
            if is_stopping.load(SeqCst) {
                if marks_anyway {
                    shop.put("done", "")?;
                }
                bail!("stopping");
            }
            shop.put(row, "stored")?;
        }
        shop.put("done", "")
    }

    #[agent_target(setup = Shop::default, boot = |_| AtomicBool::new(false), shutdown = |flag| flag.store(true, SeqCst))]
    fn buggy(shop: &Shop, is_stopping: &AtomicBool) -> Result<()> {
        import(shop, is_stopping, true)
    }

    #[agent_target(setup = Shop::default, boot = |_| AtomicBool::new(false), shutdown = |flag| flag.store(true, SeqCst))]
    fn fixed(shop: &Shop, is_stopping: &AtomicBool) -> Result<()> {
        import(shop, is_stopping, false)
    }
}

/// The flag is a static, as a signal handler needs, and a new process begins with it cleared.
mod flag_in_a_static {
    use super::*;

    static IS_STOPPING: AtomicBool = AtomicBool::new(false);

    fn stores_all(shop: &Shop) -> Result<bool> {
        shop.put("r1", "stored")?;
        if IS_STOPPING.load(SeqCst) { Ok(false) } else { shop.put("r2", "stored").map(|()| true) }
    }

    #[agent_target(setup = Shop::default, boot = |_| (), shutdown = |_| IS_STOPPING.store(true, SeqCst))]
    fn buggy(shop: &Shop, _: &()) -> Result<()> {
        stores_all(shop).map(drop)
    }

    #[agent_target(setup = Shop::default, boot = |_| (), shutdown = |_| IS_STOPPING.store(true, SeqCst))]
    fn fixed(shop: &Shop, _: &()) -> Result<()> {
        ensure!(stores_all(shop)?, "stopping");
        Ok(())
    }
}

/// The stop waits for the message in hand.
mod drains {
    use super::*;

    type Busy = tokio::sync::Mutex<()>;

    async fn drain(busy: &Busy) {
        drop(busy.lock().await);
    }

    #[agent_target(setup = Shop::default, boot = |_| Busy::default(), shutdown = drain)]
    async fn safe(shop: &Shop, busy: &Busy) -> Result<()> {
        let _busy = busy.lock().await;
        shop.charge_async("o1", 100, &key_for("o1")).await
    }
}

/// A thread that `boot` starts does the work. Asked to stop, the bug's drops the job, which the handler takes for done.
mod stopping_thread {
    use std::sync::{Arc, mpsc};

    use super::*;

    struct Worker {
        jobs: mpsc::Sender<mpsc::Sender<Result<()>>>,
        is_stopping: Arc<AtomicBool>,
    }

    fn start(shop: &Shop) -> Worker {
        let ((jobs, queue), is_stopping) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let (worker, shop) = (Worker { jobs, is_stopping: is_stopping.clone() }, shop.clone());
        std::thread::spawn(move || {
            for done in queue {
                let first = shop.put("r1", "stored");
                if is_stopping.load(SeqCst) {
                    return;
                }
                _ = done.send(first.and_then(|()| shop.put("r2", "stored")));
            }
        });
        worker
    }

    fn stop(worker: &Worker) {
        worker.is_stopping.store(true, SeqCst);
    }

    fn submit(worker: &Worker) -> Option<Result<()>> {
        let (done, outcome) = mpsc::channel();
        worker.jobs.send(done).ok()?;
        outcome.recv().ok()
    }

    #[agent_target(setup = Shop::default, boot = start, shutdown = stop)]
    fn buggy(_: &Shop, worker: &Worker) -> Result<()> {
        submit(worker).unwrap_or(Ok(()))
    }

    #[agent_target(setup = Shop::default, boot = start, shutdown = stop)]
    fn fixed(_: &Shop, worker: &Worker) -> Result<()> {
        submit(worker).unwrap_or_else(|| bail!("stopping"))
    }
}
