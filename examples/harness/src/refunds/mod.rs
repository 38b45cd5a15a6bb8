//! A support agent that refunds part of a payment, over HTTP.
//!
//! Both versions look before they refund, send an `Idempotency-Key`, and retry with backoff. They differ in the key.

mod service;

use std::time::Duration;

use anyhow::Result;
use retrial::{agent_target, read, write};

use service::{Payment, PaymentService, Refund};

struct Ticket {
    id: &'static str,
    payment: &'static str,
    cents: u32,
}

fn tickets() -> [Ticket; 1] {
    [Ticket { id: "ticket-7", payment: "payment-123", cents: 1500 }]
}

struct Agent {
    http: reqwest::Client,
    url: String,
}

impl Agent {
    fn boot(service: &PaymentService) -> Result<Self> {
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, url: service.url() })
    }

    #[read]
    async fn get_payment(&self, payment: &str) -> Result<Payment> {
        let request = self.http.get(format!("{}/payments/{payment}", self.url));
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    #[write(identity = payment, key = key)]
    async fn refund(&self, payment: &str, cents: u32, key: &str) -> Result<Refund> {
        let request = self.http.post(format!("{}/payments/{payment}/refunds", self.url));
        let request = request.header("Idempotency-Key", key).json(&cents);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    async fn resolve(&self, ticket: &Ticket, key_for_attempt: impl Fn(u32) -> String) -> Result<()> {
        if self.get_payment(ticket.payment).await?.refunded_cents > 0 {
            return Ok(());
        }
        let mut attempt = 1;
        while let Err(error) = self.refund(ticket.payment, ticket.cents, &key_for_attempt(attempt)).await {
            if attempt == 3 {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_secs(1 << attempt)).await;
            attempt += 1;
        }
        Ok(())
    }
}

#[agent_target(
    setup = PaymentService::start,
    boot = Agent::boot,
    messages = tickets(),
    teardown = PaymentService::export_refunds,
    xfail = "each attempt has its own idempotency key"
)]
async fn buggy(_: &PaymentService, agent: &Agent, ticket: &Ticket) -> Result<()> {
    agent.resolve(ticket, |attempt| format!("{}-try-{attempt}", ticket.id)).await
}

#[agent_target(
    setup = PaymentService::start,
    boot = Agent::boot,
    messages = tickets(),
    teardown = PaymentService::export_refunds
)]
async fn fixed(_: &PaymentService, agent: &Agent, ticket: &Ticket) -> Result<()> {
    agent.resolve(ticket, |_| ticket.id.to_owned()).await
}
