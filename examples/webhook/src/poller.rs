//! The worker that empties the outbox.

use std::time::Duration;

use anyhow::Result;
use sqlx::PgPool;

use crate::mail::Mailer;
use crate::orders::{dequeue_receipt, next_receipt};

/// The order of a receipt's two steps.
#[derive(Clone, Copy)]
pub enum Relay {
    /// The bug: if the mail fails, nothing says that it is still owed.
    DequeueThenMail,
    /// The fix: a receipt stays until it has gone out, and the provider drops a repeat.
    MailThenDequeue,
}

/// Polls for as long as its process lives.
pub async fn run(relay: Relay, pool: PgPool, mailer: Mailer, interval: Duration) {
    loop {
        if let Err(error) = poll(relay, &pool, &mailer).await {
            eprintln!("the outbox will be polled again: {error}");
        }
        tokio::time::sleep(interval).await;
    }
}

async fn poll(relay: Relay, pool: &PgPool, mailer: &Mailer) -> Result<()> {
    let Some(order) = next_receipt(pool).await? else { return Ok(()) };
    match relay {
        Relay::DequeueThenMail => {
            dequeue_receipt(pool, &order).await?;
            mailer.send_receipt(&order).await?;
        }
        Relay::MailThenDequeue => {
            mailer.send_receipt(&order).await?;
            dequeue_receipt(pool, &order).await?;
        }
    }
    Ok(())
}
