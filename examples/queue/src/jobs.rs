//! apalis handlers for a deposit: three that look right, and one that is.

use anyhow::Result;
use apalis::prelude::Data;
use backon::{ExponentialBuilder, Retryable};
use retrial::site;
use sqlx::{Any, AnyPool, Transaction};

use crate::books::{self, Deposit};
use crate::mail::Mailer;

/// What a handler works with.
#[derive(Clone)]
pub struct Services {
    pub pool: AnyPool,
    pub mailer: Mailer,
}

/// Wrong: a commit that reports an error may have gone through, and the retry credits the deposit again.
pub async fn retry_blindly(deposit: Deposit, services: Data<Services>) -> Result<()> {
    with_retries(|| async { credit(services.pool.begin().await?, &deposit).await }).await?;
    Ok(with_retries(|| services.mailer.send_receipt(deposit.id)).await?)
}

/// Wrong: two workers can both pass the check before either commits.
pub async fn check_then_credit(deposit: Deposit, services: Data<Services>) -> Result<()> {
    with_retries(|| async {
        if books::is_credited(&services.pool, deposit.id).await? {
            return Ok(());
        }
        credit(services.pool.begin().await?, &deposit).await
    })
    .await?;
    Ok(with_retries(|| services.mailer.send_receipt(deposit.id)).await?)
}

/// Wrong: once the claim is committed, no later attempt gets as far as the mail.
pub async fn mail_after_commit(deposit: Deposit, services: Data<Services>) -> Result<()> {
    let mut tx = services.pool.begin().await?;
    if books::claim(&mut tx, &deposit).await? {
        credit(tx, &deposit).await?;
        with_retries(|| services.mailer.send_receipt(deposit.id)).await?;
    }
    Ok(())
}

/// Right: the claim, the entry and the duty to mail commit together or not at all.
pub async fn claim_with_outbox(deposit: Deposit, services: Data<Services>) -> Result<()> {
    let attempt = || async {
        let mut tx = services.pool.begin().await?;
        if !books::claim(&mut tx, &deposit).await? {
            return tx.rollback().await;
        }
        books::queue_receipt(&mut tx, &deposit).await?;
        credit(tx, &deposit).await
    };
    Ok(with_retries(attempt).await?)
}

/// Mails what is in the outbox. A service runs this on a timer.
pub async fn relay(services: &Services) -> Result<()> {
    for deposit in books::queued_receipts(&services.pool).await? {
        services.mailer.send_receipt(&deposit).await?;
        books::dequeue_receipt(&services.pool, &deposit).await?;
    }
    Ok(())
}

/// Finishes a transaction that the caller began.
async fn credit(mut tx: Transaction<'_, Any>, deposit: &Deposit) -> sqlx::Result<()> {
    books::add_entry(&mut tx, deposit).await?;
    site!(write, name = "commit", identity = deposit.id, tx.commit().await)
}

/// Backs off for seconds, which pass in no time on retrial's clock.
async fn with_retries<E, F: Future<Output = Result<(), E>>>(attempt: impl FnMut() -> F) -> Result<(), E> {
    attempt.retry(ExponentialBuilder::default()).await
}
