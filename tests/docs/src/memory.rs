//! The condition that "What SAFE means" shows.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use retrial::{agent_target, write};

static SEEN: AtomicBool = AtomicBool::new(false);

#[write(identity = order)]
fn mail(order: &str) {}

#[agent_target(faults = [concurrent_delivery])]
fn on_order() {
    if !SEEN.swap(true, SeqCst) {
        mail("order-1");
    }
}
