//! Hands one delivery to a real apalis worker.

use std::pin::pin;

use anyhow::{Result, anyhow, bail};
use apalis::prelude::{Data, Event, MemoryStorage, TaskSink, WorkerBuilder};
use futures_util::TryStreamExt;

use crate::books::Deposit;
use crate::jobs::Services;

/// Runs a worker until it has finished the job, and reports what a broker would be told.
///
/// retrial plays the broker, which redelivers and duplicates jobs, so the storage only has to carry this one.
pub async fn deliver<F>(handler: fn(Deposit, Data<Services>) -> F, services: &Services, job: &Deposit) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut storage = MemoryStorage::new();
    storage.push(*job).await?;
    let worker = WorkerBuilder::new("deposits").backend(storage).data(services.clone()).build(handler);

    let mut events = pin!(worker.stream());
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Success(_) => return Ok(()),
            Event::Error(error) => return Err(anyhow!("{error}")),
            _ => {}
        }
    }
    bail!("the worker stopped before it finished {}", job.id)
}
