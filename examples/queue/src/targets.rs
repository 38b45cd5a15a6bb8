//! Each handler as a target, with the world around it.

use anyhow::{Result, ensure};
use retrial::{Trace, agent_target};

use crate::books::{self, Deposit};
use crate::jobs::{self, Services};
use crate::mail::Mailer;
use crate::sandbox::Sandbox;
use crate::worker::deliver;

const DEPOSITS: [Deposit; 2] = [
    Deposit { id: "deposit-1", account: "account-1", cents: 2500 },
    Deposit { id: "deposit-2", account: "account-1", cents: 700 },
];

/// What outlives a crash of the worker.
struct World {
    sandbox: Sandbox,
    /// For the relay and the invariants. Workers have pools of their own.
    services: Services,
}

async fn setup() -> Result<World> {
    let sandbox = Sandbox::create()?;
    let pool = sandbox.pool()?;
    sqlx::raw_sql(books::SCHEMA).execute(&pool).await?;
    Ok(World { sandbox, services: Services { pool, mailer: Mailer::default() } })
}

/// The pool dies with its worker, and so the database rolls back whatever was open.
async fn boot(world: &World) -> Result<Services> {
    Ok(Services { pool: world.sandbox.pool()?, mailer: world.services.mailer.clone() })
}

async fn relay(world: &World) -> Result<()> {
    jobs::relay(&world.services).await
}

async fn teardown(world: &World) {
    world.services.pool.close().await;
}

/// Checks retrial's own count against the database's rows and the provider's record.
async fn books_agree(world: &World, _: &Trace) -> Result<()> {
    let Services { pool, mailer } = &world.services;
    let entries: Vec<String> = sqlx::query_scalar("SELECT deposit FROM entries").fetch_all(pool).await?;
    for Deposit { id, .. } in DEPOSITS {
        let rows = entries.iter().filter(|deposit| *deposit == id).count();
        ensure!(rows == 1, "{} holds {rows} entries for {id}", world.sandbox.engine());
        ensure!(mailer.has_sent(id), "{} holds an entry for {id}, but no receipt went out", world.sandbox.engine());
    }
    Ok(())
}

#[agent_target(
    setup = setup, boot = boot, teardown = teardown, messages = DEPOSITS, invariants = [books_agree],
    xfail = "the retry repeats a commit whose acknowledgement was lost",
)]
async fn retry_blindly(_: &World, services: &Services, deposit: &Deposit) -> Result<()> {
    deliver(jobs::retry_blindly, services, deposit).await
}

#[agent_target(
    setup = setup, boot = boot, teardown = teardown, messages = DEPOSITS, invariants = [books_agree],
    xfail = "two workers both pass the check",
)]
async fn check_then_credit(_: &World, services: &Services, deposit: &Deposit) -> Result<()> {
    deliver(jobs::check_then_credit, services, deposit).await
}

#[agent_target(
    setup = setup, boot = boot, teardown = teardown, messages = DEPOSITS, invariants = [books_agree],
    xfail = "an attempt that ends between the commit and the mail loses the receipt",
)]
async fn mail_after_commit(_: &World, services: &Services, deposit: &Deposit) -> Result<()> {
    deliver(jobs::mail_after_commit, services, deposit).await
}

#[agent_target(
    setup = setup, boot = boot, teardown = teardown, messages = DEPOSITS, invariants = [books_agree],
    settle = relay,
)]
async fn claim_with_outbox(_: &World, services: &Services, deposit: &Deposit) -> Result<()> {
    deliver(jobs::claim_with_outbox, services, deposit).await
}
