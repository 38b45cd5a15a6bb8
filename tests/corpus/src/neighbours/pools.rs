//! Work that is handed to other threads and tasks, through channels, pools and blocking calls.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Barrier, LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use retrial::agent_target;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::fakes::{Shop, key_for};

fn charge(shop: &Shop) -> Result<()> {
    shop.charge("o1", 100, &key_for("o1"))
}

/// The first use starts a thread behind a static channel. The bug acknowledges once the job is in the channel.
mod lazy_worker {
    use super::*;

    type Job = (Shop, Sender<Result<()>>);

    static JOBS: LazyLock<Sender<Job>> = LazyLock::new(|| {
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::spawn(move || queue.into_iter().for_each(|(shop, done)| drop(done.send(charge(&shop)))));
        jobs
    });

    fn submit(shop: &Shop) -> Result<mpsc::Receiver<Result<()>>> {
        let (done, outcome) = mpsc::channel();
        JOBS.send((shop.clone(), done)).map_err(|_| anyhow!("the worker is gone"))?;
        Ok(outcome)
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        submit(shop).map(drop)
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        submit(shop)?.recv()?
    }
}

/// A timeout does not stop a blocking call, so the bug's second try makes two.
mod blocking_timeout {
    use super::*;

    async fn twice_if_slow(shop: &Shop, call: fn(&Shop) -> Result<()>) -> Result<()> {
        let own = shop.clone();
        match timeout(Duration::from_secs(10), spawn_blocking(move || call(&own))).await {
            Ok(outcome) => outcome?,
            Err(_) => call(shop),
        }
    }

    #[agent_target(setup = Shop::default)]
    async fn buggy(shop: &Shop) -> Result<()> {
        if shop.claim("ann")? { twice_if_slow(shop, |shop| shop.notify("ann")).await } else { Ok(()) }
    }

    #[agent_target(setup = Shop::default)]
    async fn fixed(shop: &Shop) -> Result<()> {
        twice_if_slow(shop, charge).await
    }
}

/// Two threads share a set of those who have their mail. The bug lets go of the lock between looking and adding.
mod shared_set {
    use super::*;

    type Mailed = Mutex<BTreeSet<&'static str>>;

    fn on_two_threads(shop: &Shop, mail: fn(&Shop, &Mailed) -> Result<()>) -> Result<()> {
        if !shop.claim("list")? {
            return Ok(());
        }
        let (mailed, start) = (Mailed::default(), Barrier::new(2));
        let work = || {
            start.wait();
            mail(shop, &mailed)
        };
        thread::scope(|scope| [scope.spawn(work), scope.spawn(work)].into_iter().try_for_each(|it| it.join().unwrap()))
    }

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) -> Result<()> {
        on_two_threads(shop, |shop, mailed| {
            if !mailed.lock().unwrap().contains("ann") {
                shop.notify("ann")?;
                mailed.lock().unwrap().insert("ann");
            }
            Ok(())
        })
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        on_two_threads(shop, |shop, mailed| {
            let is_new = mailed.lock().unwrap().insert("ann");
            if is_new { shop.notify("ann") } else { Ok(()) }
        })
    }
}

/// A task that `boot` starts writes a buffer out twice a minute. The bug acknowledges what is only in the buffer.
mod flusher {
    use tokio::sync::oneshot;

    use super::*;

    type Buffer = Arc<Mutex<Vec<oneshot::Sender<()>>>>;

    async fn start(shop: &Shop) -> Buffer {
        let (shop, buffer) = (shop.clone(), Buffer::default());
        let waiting = buffer.clone();
        tokio::spawn(async move {
            let mut ticks = tokio::time::interval(Duration::from_secs(30));
            loop {
                ticks.tick().await;
                let is_empty = waiting.lock().unwrap().is_empty();
                if !is_empty && shop.charge_async("o1", 100, &key_for("o1")).await.is_ok() {
                    waiting.lock().unwrap().drain(..).for_each(|done| _ = done.send(()));
                }
            }
        });
        buffer
    }

    fn add(buffer: &Buffer) -> oneshot::Receiver<()> {
        let (done, flushed) = oneshot::channel();
        buffer.lock().unwrap().push(done);
        flushed
    }

    #[agent_target(setup = Shop::default, boot = start)]
    async fn buggy(_: &Shop, buffer: &Buffer) {
        drop(add(buffer));
    }

    #[agent_target(setup = Shop::default, boot = start)]
    async fn fixed(_: &Shop, buffer: &Buffer) -> Result<()> {
        Ok(add(buffer).await?)
    }
}

/// A job on rayon's global pool, which the bug does not wait for.
mod rayon_job {
    use super::*;

    #[agent_target(setup = Shop::default)]
    fn buggy(shop: &Shop) {
        let shop = shop.clone();
        rayon::spawn(move || while charge(&shop).is_err() {});
    }

    #[agent_target(setup = Shop::default)]
    fn fixed(shop: &Shop) -> Result<()> {
        rayon::join(|| charge(shop), || ()).0
    }

    #[agent_target(setup = Shop::default)]
    fn safe_awaited(shop: &Shop) -> Result<()> {
        let (shop, (done, outcome)) = (shop.clone(), mpsc::channel());
        rayon::spawn(move || _ = done.send(charge(&shop)));
        outcome.recv()?
    }
}

/// A thread of the handler's own keeps the set of what it has seen, behind a static channel.
#[agent_target(setup = Shop::default)]
fn buggy_set_in_an_actor(shop: &Shop) -> Result<()> {
    static QUESTIONS: LazyLock<Sender<Sender<bool>>> = LazyLock::new(|| {
        let (questions, queue) = mpsc::channel::<Sender<bool>>();
        thread::spawn(move || queue.into_iter().enumerate().for_each(|(asked, answer)| _ = answer.send(asked == 0)));
        questions
    });
    let (answer, is_new) = mpsc::channel();
    QUESTIONS.send(answer)?;
    if is_new.recv()? { shop.notify("ann") } else { Ok(()) }
}
