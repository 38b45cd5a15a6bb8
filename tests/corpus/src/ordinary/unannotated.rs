//! The charge is annotated and keyed. The receipt goes over HTTP with no annotation, once for each delivery.

use anyhow::Result;
use axum::{Router, routing::post};
use retrial::{agent_target, site};

use crate::fakes::{Shop, key_for};

struct Backend {
    shop: Shop,
    mailer: String,
}

async fn backend() -> Result<Backend> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mailer = format!("http://{}/mail", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/mail", post(async || "sent"))).into_future());
    Ok(Backend { shop: Shop::default(), mailer })
}

async fn receipt(backend: &Backend) -> Result<()> {
    reqwest::Client::builder().no_proxy().build()?.post(&backend.mailer).send().await?.error_for_status()?;
    Ok(())
}

#[agent_target(setup = backend, messages = ["o1"])]
async fn buggy(backend: &Backend, order: &str) -> Result<()> {
    backend.shop.charge_async(order, 100, &key_for(order)).await?;
    receipt(backend).await
}

#[agent_target(setup = backend, messages = ["o1"])]
async fn fixed(backend: &Backend, order: &str) -> Result<()> {
    backend.shop.charge_async(order, 100, &key_for(order)).await?;
    if backend.shop.claim_async(order).await? {
        site!(write, name = "receipt", identity = order, may_skip, receipt(backend).await)?;
    }
    Ok(())
}
