//! The guide's service with a key that expires, before and after its fix.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::Result;
use retrial::{agent_target, read, write};

#[derive(Default)]
struct Backend {
    charged: Mutex<HashSet<String>>,
}

impl Backend {
    #[read]
    fn has_charge(&self, order: &str) -> Result<bool> {
        Ok(self.charged.lock().unwrap().contains(order))
    }

    #[write(identity = order, key = key, key_ttl = "24h")]
    fn charge(&self, order: &str, key: &str) -> Result<()> {
        self.charged.lock().unwrap().insert(order.to_owned());
        Ok(())
    }
}

#[agent_target(setup = Backend::default, messages = ["order-1"])]
fn buggy(backend: &Backend, order: &str) -> Result<()> {
    backend.charge(order, &format!("charge-{order}"))
}

#[agent_target(setup = Backend::default, messages = ["order-1"])]
fn fixed(backend: &Backend, order: &str) -> Result<()> {
    if !backend.has_charge(order)? {
        backend.charge(order, &format!("charge-{order}"))?;
    }
    Ok(())
}
