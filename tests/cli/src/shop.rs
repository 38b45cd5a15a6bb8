//! A refund that is safe, one that is not, and what `xfail` and `allow` make of them.

use std::io::Result;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use retrial::{read, write};

static IS_REFUNDED: AtomicBool = AtomicBool::new(false);

#[read]
fn is_paid(_id: &str) -> Result<bool> {
    Ok(!IS_REFUNDED.load(SeqCst))
}

#[write(identity = id, key = key)]
pub fn refund(id: &str, key: Option<&str>) -> Result<u32> {
    IS_REFUNDED.store(true, SeqCst);
    Ok(1200)
}

#[write(identity = id)]
#[expect(dead_code, reason = "the reports must name a site that nothing reaches")]
fn close_account(id: &str) -> Result<()> {
    Ok(())
}

pub fn keyed() -> Result<()> {
    refund("pay-1", Some("refund-pay-1")).map(drop)
}

fn blind() -> Result<()> {
    refund("pay-1", None).map(drop)
}

mod safe {
    #[retrial::agent_target]
    fn run() -> super::Result<()> {
        super::keyed()
    }
}

mod racy {
    #[retrial::agent_target]
    fn run() -> super::Result<()> {
        if super::is_paid("pay-1")? { super::blind() } else { Ok(()) }
    }
}

mod marked {
    use retrial::agent_target;

    use super::{Result, blind, keyed};

    #[agent_target(xfail = "it sends no key")]
    fn known() -> Result<()> {
        blind()
    }

    #[agent_target(xfail = "it used to send no key")]
    fn mended() -> Result<()> {
        keyed()
    }

    #[agent_target(allow = [duplicate_write(refund)])]
    fn tolerated() -> Result<()> {
        blind()
    }

    #[agent_target(allow = [lost_write(refund), duplicate_write(close_account)])]
    fn tolerates_something_else() -> Result<()> {
        blind()
    }
}
