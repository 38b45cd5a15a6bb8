//! The README's first example, with a static for a payment service.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static REFUNDED: AtomicBool = AtomicBool::new(false);

mod payments {
    use super::{REFUNDED, SeqCst};

    pub fn is_paid(_: &str) -> anyhow::Result<bool> {
        Ok(!REFUNDED.load(SeqCst))
    }

    pub fn refund(_: &str) -> anyhow::Result<()> {
        REFUNDED.store(true, SeqCst);
        Ok(())
    }
}

use retrial::{agent_target, read, write};

#[read]
fn is_paid(id: &str) -> anyhow::Result<bool> {
    payments::is_paid(id)
}

#[write(identity = id)]
fn refund(id: &str) -> anyhow::Result<()> {
    payments::refund(id)
}

#[agent_target]
fn run() -> anyhow::Result<()> {
    if is_paid("payment-123")? {
        refund("payment-123")?;
    }
    Ok(())
}
