//! The service's own `AppState`, clients and cache together, handed to `setup` as it is.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::Result;
use retrial::agent_target;

use crate::fakes::Shop;

#[derive(Default)]
struct AppState {
    backend: Shop,
    seen: Mutex<HashSet<String>>,
}

#[agent_target(setup = AppState::default, messages = ["o1"])]
fn buggy(app: &AppState, order: &str) -> Result<()> {
    if app.seen.lock().unwrap().insert(order.to_owned()) {
        app.backend.notify(order)?;
    }
    Ok(())
}

#[agent_target(setup = AppState::default, messages = ["o1"])]
fn fixed(app: &AppState, order: &str) -> Result<()> {
    if app.seen.lock().unwrap().insert(order.to_owned()) && app.backend.claim(order)? {
        app.backend.notify(order)?;
    }
    Ok(())
}
