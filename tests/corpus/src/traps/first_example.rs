//! The README's first example, with its state in a static.
//!
//! Were the static shared between scenarios, the baseline would use up the payment and no later fault would fire.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use retrial::{agent_target, read, write};
use serde::Serialize;

static REFUNDS: AtomicU32 = AtomicU32::new(0);

#[derive(PartialEq, Serialize)]
enum Status {
    Paid,
    Refunded,
}

#[read]
fn get_payment(id: &str) -> Result<Status> {
    anyhow::ensure!(id == "payment-123", "no such payment");
    Ok(if REFUNDS.load(Ordering::SeqCst) == 0 { Status::Paid } else { Status::Refunded })
}

#[write(identity = id)]
fn refund(id: &str) -> Result<String> {
    Ok(format!("{id}/refund-{}", REFUNDS.fetch_add(1, Ordering::SeqCst) + 1))
}

#[agent_target]
fn all_faults() -> Result<()> {
    if get_payment("payment-123")? == Status::Paid {
        refund("payment-123")?;
    }
    Ok(())
}

#[agent_target(faults = [before_operation_failure, lost_acknowledgement, duplicate_delivery])]
fn three_faults() -> Result<()> {
    all_faults()
}

#[agent_target(faults = [before_operation_failure, lost_acknowledgement, duplicate_delivery])]
fn three_faults_and_a_blind_retry() -> Result<()> {
    if get_payment("payment-123")? == Status::Paid {
        refund("payment-123").or_else(|_| refund("payment-123"))?;
    }
    Ok(())
}
