//! The recipe for a polling worker.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use retrial::{agent_target, read, write};

#[derive(Default)]
struct Outbox(Mutex<BTreeSet<String>>);

impl Outbox {
    #[write(identity = order, may_repeat)]
    fn add(&self, order: &str) -> Result<()> {
        self.0.lock().unwrap().insert(order.to_owned());
        Ok(())
    }

    #[read]
    fn next(&self) -> Result<Option<String>> {
        Ok(self.0.lock().unwrap().first().cloned())
    }

    #[write(may_repeat, may_skip)]
    fn remove(&self, order: &str) -> Result<()> {
        self.0.lock().unwrap().remove(order);
        Ok(())
    }
}

#[write(identity = order, key = order)]
fn send_receipt(order: &str) -> Result<()> {
    Ok(())
}

fn start_relay(outbox: &Arc<Outbox>) {
    let outbox = outbox.clone();
    thread::spawn(move || {
        loop {
            if let Err(error) = relay(&outbox) {
                eprintln!("the outbox will be polled again: {error}");
            }
            thread::sleep(Duration::from_secs(10));
        }
    });
}

fn relay(outbox: &Outbox) -> Result<()> {
    let Some(order) = outbox.next()? else { return Ok(()) };
    send_receipt(&order)?;
    outbox.remove(&order)
}

#[agent_target(setup = || Arc::new(Outbox::default()), boot = start_relay, messages = ["order-1"])]
fn receipts(outbox: &Outbox, _worker: &(), order: &str) -> Result<()> {
    outbox.add(order)
}
