//! A job that issues a monthly statement while it holds a lease.
//!
//! The lease keeps a second worker out, until the first one stalls for longer than the lease lasts.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use retrial::{agent_target, clock, read, write};

const LEASE: Duration = Duration::from_secs(60);

/// A fake of the billing service.
#[derive(Default)]
struct Billing(Mutex<Books>);

#[derive(Default)]
struct Books {
    lease_number: u32,
    leased_until: Option<SystemTime>,
    statements: Vec<String>,
}

impl Billing {
    /// Returns the lease's number, which is higher than any before it.
    #[write(may_repeat, may_skip)]
    fn take_lease(&self) -> Result<u32> {
        let mut books = self.0.lock().unwrap();
        ensure!(books.leased_until.is_none_or(|until| until <= clock::now()), "the lease is held");
        books.leased_until = Some(clock::now() + LEASE);
        books.lease_number += 1;
        Ok(books.lease_number)
    }

    #[read]
    fn is_issued(&self, month: &str) -> Result<bool> {
        Ok(self.0.lock().unwrap().statements.iter().any(|issued| issued == month))
    }

    /// With a `fence`, refuses a caller whose lease has gone to another worker.
    #[write(identity = month)]
    fn issue(&self, month: &str, fence: Option<u32>) -> Result<()> {
        let mut books = self.0.lock().unwrap();
        ensure!(fence.is_none_or(|lease| lease == books.lease_number), "the lease was lost");
        books.statements.push(month.to_owned());
        Ok(())
    }
}

#[agent_target(setup = Billing::default, xfail = "a stalled worker carries on after its lease has expired")]
fn buggy(billing: &Billing) -> Result<()> {
    billing.take_lease()?;
    if !billing.is_issued("March")? {
        billing.issue("March", None)?;
    }
    Ok(())
}

#[agent_target(setup = Billing::default)]
fn fixed(billing: &Billing) -> Result<()> {
    let lease = billing.take_lease()?;
    if !billing.is_issued("March")? {
        billing.issue("March", Some(lease))?;
    }
    Ok(())
}
