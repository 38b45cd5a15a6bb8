//! Targets whose traces are worth saving.

use std::io::Result;
use std::time::SystemTime;

use retrial::{Usage, Verdict, agent_target, choose, event, gate, read, task, write};

use crate::shop::{keyed, refund};

/// What it does follows the variable `PAYMENTS`, as code changes between a recording and its replay.
#[agent_target]
fn configured() -> Result<()> {
    let payments = std::env::var("PAYMENTS").unwrap_or_else(|_| "pay-1".to_owned());
    payments.split(',').try_for_each(|id| refund(id, Some(id)).map(drop))
}

#[write(identity = text)]
fn upload(text: &str) -> Result<()> {
    Ok(())
}

/// Two identities that differ only past the limit for a value.
#[agent_target(faults = [duplicate_delivery], max_faults = 1)]
fn large() -> Result<()> {
    ["a", "b"].into_iter().try_for_each(|end| upload(&("x".repeat(1 << 20) + end)))
}

#[write(identity = "stamp", key = "stamp")]
fn stamp(_time: SystemTime, _account: &str) -> Result<()> {
    Ok(())
}

#[agent_target]
fn volatile() -> Result<()> {
    stamp(SystemTime::now(), "account-1")
}

#[read(usage = |_| Usage::tokens(120, 30).cost(0.002))]
fn ask_model(_prompt: &str) -> Result<&'static str> {
    Ok(choose("model", ["refund", "apologise"]))
}

#[gate(subject = tool, verdict = |_| Verdict::allow())]
fn may_call(tool: &str) -> bool {
    !tool.is_empty()
}

#[read(eventually_consistent)]
fn balance() -> std::result::Result<u32, String> {
    Ok(0)
}

#[write(identity = to, key = to, key_ttl = "24h", may_land_late)]
async fn mail(to: &str) -> Result<()> {
    Ok(())
}

#[task(id = "ticket-1")]
async fn resolve() -> Result<()> {
    let tool = ask_model("What now?")?;
    event!("audit", tool);
    if may_call(tool) {
        keyed()?;
    }
    mail("customer@example.com").await
}

fn reconcile() {
    let _ = balance();
}

/// It has a site of every kind.
#[agent_target(settle = reconcile, faults = [lost_acknowledgement, late_redelivery, late_write, choose])]
async fn agent() -> Result<()> {
    resolve().await
}
