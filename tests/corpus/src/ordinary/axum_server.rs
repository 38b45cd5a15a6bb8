//! A webhook served by axum on a multi-thread runtime, which `setup` or `boot` starts. The target posts to it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{Router, extract, http::StatusCode, routing::post};
use retrial::agent_target;
use tokio::runtime::{Builder, Runtime};

use crate::fakes::{Shop, key_for};

struct Server {
    url: String,
    runtime: Option<Runtime>,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

fn status(result: Result<()>) -> StatusCode {
    if result.is_ok() { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR }
}

async fn check_then_mail(extract::State(shop): extract::State<Shop>, order: String) -> StatusCode {
    status(async { if shop.was_notified(&order)? { Ok(()) } else { shop.notify_async(&order).await } }.await)
}

/// Claims, charges, and gives the claim back on an error. A crash in between loses the charge.
async fn claim_then_charge(extract::State(shop): extract::State<Shop>, order: String) -> StatusCode {
    let claim = format!("claim/{order}");
    if shop.books().rows.insert(claim.clone(), String::new()).is_some() {
        return if shop.books().charges.is_empty() { StatusCode::CONFLICT } else { StatusCode::OK };
    }
    status(
        shop.charge_async(&order, 100, &key_for(&order)).await.inspect_err(|_| drop(shop.books().rows.remove(&claim))),
    )
}

/// The same with a sync client, which cannot be cancelled.
async fn claim_then_charge_sync(extract::State(shop): extract::State<Shop>, order: String) -> StatusCode {
    let claim = format!("claim/{order}");
    if shop.books().rows.insert(claim.clone(), String::new()).is_some() {
        return if shop.books().charges.is_empty() { StatusCode::CONFLICT } else { StatusCode::OK };
    }
    status(shop.charge(&order, 100, &key_for(&order)).inspect_err(|_| drop(shop.books().rows.remove(&claim))))
}

async fn keyed(extract::State(shop): extract::State<Shop>, order: String) -> StatusCode {
    status(shop.charge_async(&order, 100, &key_for(&order)).await)
}

fn serve(shop: &Shop) -> Result<Server> {
    let (seen, mailer) = (Arc::new(Mutex::new(HashSet::new())), shop.clone());
    let dedup_in_memory = async move |order: String| {
        let new = seen.lock().unwrap().insert(order.clone());
        status(if new { mailer.notify_async(&order).await } else { Ok(()) })
    };
    let routes = Router::new()
        .route("/memory", post(dedup_in_memory))
        .route("/claim-sync", post(claim_then_charge_sync))
        .route("/check", post(check_then_mail))
        .route("/claim", post(claim_then_charge))
        .route("/keyed", post(keyed))
        .with_state(shop.clone());
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.spawn(async move { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await });
    Ok(Server { url, runtime: Some(runtime) })
}

fn start() -> Result<Server> {
    serve(&Shop::default())
}

async fn deliver(server: &Server, path: &str) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    client.post(format!("{}{path}", server.url)).body("o1").send().await?.error_for_status()?;
    Ok(())
}

#[agent_target(setup = start)]
async fn buggy(server: &Server) -> Result<()> {
    deliver(server, "/check").await
}

#[agent_target(setup = start)]
async fn buggy_crash(server: &Server) -> Result<()> {
    deliver(server, "/claim").await
}

#[agent_target(setup = Shop::default, boot = serve)]
async fn buggy_crash_in_boot(_: &Shop, server: &Server) -> Result<()> {
    deliver(server, "/claim").await
}

#[agent_target(setup = start)]
async fn fixed(server: &Server) -> Result<()> {
    deliver(server, "/keyed").await
}

#[agent_target(setup = Shop::default, boot = serve)]
async fn fixed_in_boot(_: &Shop, server: &Server) -> Result<()> {
    deliver(server, "/keyed").await
}

#[agent_target(setup = start)]
async fn buggy_crash_sync(server: &Server) -> Result<()> {
    deliver(server, "/claim-sync").await
}

#[agent_target(setup = start)]
async fn buggy_memory(server: &Server) -> Result<()> {
    deliver(server, "/memory").await
}

#[agent_target(setup = Shop::default, boot = serve)]
async fn buggy_memory_in_boot(_: &Shop, server: &Server) -> Result<()> {
    deliver(server, "/memory").await
}
