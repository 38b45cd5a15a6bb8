//! The service as a target, with the world around it. The target plays the payment provider, which posts the event.

use std::env;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use retrial::{Trace, agent_target};
use retrial_cli::wire::{Database, Fake};
use sqlx::PgPool;
use tempfile::TempDir;

use crate::mail::Mailer;
use crate::orders::SCHEMA;
use crate::poller::{self, Relay};
use crate::server::{self, State};

const ORDER: &str = "1042";

/// What outlives a crash of the service.
struct World {
    pool: PgPool,
    archive: TempDir,
    mail: Fake,
    _database: Database,
}

async fn setup() -> Result<World> {
    let url = env::var("DATABASE_URL").context("set DATABASE_URL to a postgres:// URL")?;
    let database = Database::create(&url, SCHEMA)?;
    let pool = PgPool::connect(&database.url()).await?;
    Ok(World { pool, archive: TempDir::new()?, mail: Fake::start(&[])?, _database: database })
}

/// What the service's `main` would do.
fn boot(world: &World, relay: Relay) -> Result<SocketAddr> {
    let port = match env::var("FIRST_PORT") {
        Ok(first) => u16::try_from(first.parse::<usize>()? + retrial::job_index())?,
        Err(_) => 0,
    };
    let interval = Duration::from_millis(env::var("POLL_MS").map_or(Ok(10_000), |text| text.parse())?);
    let address = server::start(State { pool: world.pool.clone(), archive: world.archive.path().to_owned() }, port)?;
    tokio::spawn(poller::run(relay, world.pool.clone(), Mailer::new(world.mail.url())?, interval));
    Ok(address)
}

async fn post_event(service: &SocketAddr) -> Result<()> {
    let request = reqwest::Client::builder().no_proxy().build()?.post(format!("http://{service}/orders/{ORDER}/paid"));
    request.body(r#"{"cents":2500}"#).send().await?.error_for_status()?;
    Ok(())
}

/// Checks retrial's own count against the database's rows and the provider's record.
async fn paid_orders_have_receipts(world: &World, _: &Trace) -> Result<()> {
    let paid: Vec<String> = sqlx::query_scalar("SELECT id FROM paid_orders").fetch_all(&world.pool).await?;
    ensure!(paid == [ORDER], "the paid orders are {paid:?}");
    let has_receipt = world.mail.requests().iter().any(|request| request.body == ORDER.as_bytes());
    ensure!(has_receipt, "order {ORDER} is paid, but no receipt went out");
    Ok(())
}

#[agent_target(
    setup = setup, boot = |world: &World| boot(world, Relay::DequeueThenMail),
    invariants = [paid_orders_have_receipts], xfail = "a receipt that has left the outbox is lost if the mail fails",
)]
async fn dequeue_then_mail(_: &World, service: &SocketAddr) -> Result<()> {
    post_event(service).await
}

#[agent_target(
    setup = setup, boot = |world: &World| boot(world, Relay::MailThenDequeue),
    invariants = [paid_orders_have_receipts], max_scenarios = 400,
    // An hour of a brisk poll, against a server that keeps the real time, would outrun the time limit.
    latency = "2m",
)]
async fn mail_then_dequeue(_: &World, service: &SocketAddr) -> Result<()> {
    post_event(service).await
}
