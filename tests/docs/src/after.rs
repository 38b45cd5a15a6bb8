//! The guide's service, fixed.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::Result;
use retrial::{agent_target, read, write};

#[derive(Default)]
pub struct Backend {
    done: Mutex<HashSet<String>>,
}

impl Backend {
    #[read]
    fn is_done(&self, order: &str) -> Result<bool> {
        Ok(self.done.lock().unwrap().contains(order))
    }

    #[write(identity = order, key = key)]
    fn charge(&self, order: &str, key: &str) -> Result<()> {
        println!("POST /charges {order}, Idempotency-Key: {key}");
        Ok(())
    }

    #[write(identity = order, may_repeat, may_skip)]
    fn mark_done(&self, order: &str) -> Result<()> {
        self.done.lock().unwrap().insert(order.to_owned());
        Ok(())
    }
}

pub fn on_order(backend: &Backend, order: &str) -> Result<()> {
    if backend.is_done(order)? {
        return Ok(());
    }
    backend.charge(order, &format!("charge-{order}"))?;
    backend.mark_done(order)
}

#[agent_target(setup = Backend::default, messages = ["order-1"])]
fn checkout(backend: &Backend, order: &str) -> Result<()> {
    on_order(backend, order)
}

#[test]
fn checkout_is_safe_to_retry() {
    retrial_cli::assert_safe("after::checkout");
}
