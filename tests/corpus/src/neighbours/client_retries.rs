//! reqwest-retry sends a request again by itself, inside one call of an annotated write.

use anyhow::Result;
use reqwest_middleware::ClientBuilder;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use retrial::{agent_target, write};

use super::http_calls::{Api, api, client};

#[write(identity = to, may_skip, skip(api))]
async fn mail_with_retries(api: &Api, to: &str, key: Option<&str>) -> Result<()> {
    let retries = RetryTransientMiddleware::new_with_policy(ExponentialBackoff::builder().build_with_max_retries(2));
    let request = ClientBuilder::new(client()?).with(retries).build().post(format!("{}/mails", api.url));
    let request = key.into_iter().fold(request, |request, key| request.header("Idempotency-Key", key));
    request.body(to.to_owned()).send().await?.error_for_status()?;
    Ok(())
}

async fn mail_once(api: &Api, key: Option<&str>) -> Result<()> {
    if api.shop.claim("ann")? { mail_with_retries(api, "ann", key).await } else { Ok(()) }
}

#[agent_target(setup = api)]
async fn buggy(api: &Api) -> Result<()> {
    mail_once(api, None).await
}

#[agent_target(setup = api)]
async fn fixed(api: &Api) -> Result<()> {
    mail_once(api, Some("welcome-ann")).await
}
