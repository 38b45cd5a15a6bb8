//! Real requests through reqwest, to a server on this machine.

use anyhow::{Result, ensure};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::any;
use reqwest::{Client, Response};
use retrial::{agent_target, read, write};

use crate::fakes::Shop;

pub struct Api {
    pub shop: Shop,
    pub url: String,
}

pub async fn api() -> Result<Api> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let routes =
        Router::new().route("/broken", any(async || StatusCode::INTERNAL_SERVER_ERROR)).fallback(async || "ok");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(Api { shop: Shop::default(), url })
}

pub fn client() -> reqwest::Result<Client> {
    Client::builder().no_proxy().build()
}

impl Api {
    async fn post(&self, path: &str) -> reqwest::Result<Response> {
        client()?.post(format!("{}{path}", self.url)).send().await
    }

    #[write(identity = order, key = order)]
    async fn charge(&self, order: &str) -> reqwest::Result<Response> {
        self.post("/charges").await
    }

    #[write(identity = to, may_skip)]
    async fn mail(&self, to: &str) -> reqwest::Result<Response> {
        self.post("/mails").await
    }

    #[read]
    async fn fetch(&self, path: &str) -> reqwest::Result<Response> {
        client()?.get(format!("{}{path}", self.url)).send().await
    }
}

/// `?` lets a 503 through.
mod unchecked_status {
    use super::*;

    #[agent_target(setup = api)]
    async fn buggy(api: &Api) -> Result<()> {
        api.charge("o1").await?;
        Ok(())
    }

    /// Every 4xx is taken as final, and 429 is one.
    #[agent_target(setup = api)]
    async fn buggy_throttled(api: &Api) -> Result<()> {
        ensure!(!api.charge("o1").await?.status().is_server_error(), "try again");
        Ok(())
    }

    #[agent_target(setup = api)]
    async fn fixed(api: &Api) -> Result<()> {
        api.charge("o1").await?.error_for_status()?;
        Ok(())
    }
}

/// A gateway's timeout does not say that the mail stayed unsent.
mod retried_status {
    use super::*;

    async fn mail(api: &Api, is_retried: fn(StatusCode) -> bool) -> Result<()> {
        if api.shop.claim("ann")? && is_retried(api.mail("ann").await?.status()) {
            api.mail("ann").await?;
        }
        Ok(())
    }

    #[agent_target(setup = api)]
    async fn buggy(api: &Api) -> Result<()> {
        mail(api, |status| status == StatusCode::GATEWAY_TIMEOUT).await
    }

    #[agent_target(setup = api)]
    async fn fixed(api: &Api) -> Result<()> {
        mail(api, |status| status == StatusCode::TOO_MANY_REQUESTS).await
    }
}

/// The bug takes any status but 200 to mean that the order is gone.
mod status_as_absent {
    use super::*;

    async fn charge_unless(api: &Api, is_gone: fn(StatusCode) -> bool) -> Result<()> {
        let order = api.fetch("/orders/o1").await?;
        if !is_gone(order.status()) {
            order.error_for_status()?;
            api.charge("o1").await?.error_for_status()?;
        }
        Ok(())
    }

    #[agent_target(setup = api)]
    async fn buggy(api: &Api) -> Result<()> {
        charge_unless(api, |status| !status.is_success()).await
    }

    #[agent_target(setup = api)]
    async fn fixed(api: &Api) -> Result<()> {
        charge_unless(api, |status| status == StatusCode::NOT_FOUND).await
    }
}

/// The word is in the body, which yet never looks at the status. Its `class` is for errors alone.
mod status_in_a_path {
    use retrial::ErrorClass;

    use super::*;

    fn class_of(error: &reqwest::Error) -> ErrorClass {
        if error.is_builder() { ErrorClass::Terminal } else { ErrorClass::Retryable }
    }

    #[write(identity = status, key = status, class = |out| class_of(out.as_ref().unwrap_err()))]
    async fn report(api: &Api, status: &str) -> reqwest::Result<Response> {
        api.post(&format!("/status/{status}")).await
    }

    #[agent_target(setup = api, faults = [bad_status])]
    async fn buggy(api: &Api) -> Result<()> {
        report(api, "paid").await?;
        Ok(())
    }

    #[agent_target(setup = api, faults = [bad_status], redeliveries = 2)]
    async fn fixed(api: &Api) -> Result<()> {
        report(api, "paid").await?.error_for_status()?;
        Ok(())
    }
}

/// Requests that no site stands for.
mod unseen {
    use super::*;

    #[agent_target(setup = api)]
    async fn buggy_delete(api: &Api) -> Result<()> {
        api.charge("o1").await?.error_for_status()?;
        client()?.delete(format!("{}/carts/1", api.url)).send().await?;
        Ok(())
    }

    #[agent_target(setup = api)]
    async fn buggy_two_in_a_site(api: &Api) -> Result<()> {
        #[write(identity = order, key = order)]
        async fn invoice(api: &Api, order: &str) -> Result<()> {
            api.post("/invoices").await?;
            api.post("/invoices/1/send").await?;
            Ok(())
        }
        invoice(api, "o1").await
    }

    #[agent_target(setup = api)]
    async fn safe_get(api: &Api) -> Result<()> {
        client()?.get(&api.url).send().await?;
        api.charge("o1").await?.error_for_status()?;
        Ok(())
    }

    /// A search is a POST that changes nothing, and the site says so.
    #[agent_target(setup = api)]
    async fn safe_post_in_a_read(api: &Api) -> Result<()> {
        retrial::site!(read, name = "search", api.post("/search").await)?.error_for_status()?;
        api.charge("o1").await?.error_for_status()?;
        Ok(())
    }

    /// The client's connection outlives the call, and carries the next one.
    #[agent_target(setup = api, boot = |_| client())]
    async fn safe_pooled_connection(api: &Api, client: &Client) -> Result<()> {
        for order in ["o1", "o2"] {
            let request = client.post(&api.url).body(order);
            let response = retrial::site!(write, name = "post", identity = order, key = order, request.send().await)?;
            response.error_for_status()?.text().await?;
        }
        Ok(())
    }
}

/// The server answers 500 even with no fault, so nothing is ever charged.
#[agent_target(setup = api)]
async fn broken_server(api: &Api) -> Result<()> {
    let _ = retrial::site!(
        write,
        name = "post_broken",
        identity = "o1",
        key = "o1",
        api.post("/broken").await?.error_for_status()
    );
    Ok(())
}

/// More spellings of a request that no site stands for.
mod unseen_elsewhere {
    use std::io::{Read, Write};

    use super::*;

    #[agent_target(setup = api)]
    async fn buggy_only_after_a_failure(api: &Api) -> Result<()> {
        let outcome = api.charge("o1").await.and_then(Response::error_for_status);
        if outcome.is_err() {
            api.post("/refunds").await?;
        }
        Ok(outcome.map(drop)?)
    }

    #[agent_target(setup = api)]
    async fn buggy_in_a_task(api: &Api) -> Result<()> {
        api.charge("o1").await?.error_for_status()?;
        tokio::spawn(client()?.patch(&api.url).send());
        Ok(())
    }

    /// A blocking client, which sends its first line in pieces.
    #[agent_target(setup = api)]
    async fn buggy_by_hand(api: &Api) -> Result<()> {
        api.charge("o1").await?.error_for_status()?;
        let address = api.url.replace("http://", "");
        let send = move || {
            let mut stream = std::net::TcpStream::connect(&address)?;
            let method = String::from("POST");
            write!(stream, "{method} /mails HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n")?;
            stream.read_to_end(&mut Vec::new())
        };
        tokio::task::spawn_blocking(send).await??;
        Ok(())
    }
}
