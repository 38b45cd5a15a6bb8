//! For each of these faults and steps, a target that only it breaks.

use std::fs;
use std::io::Result;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use retrial::{agent_target, write};

use crate::conditions::on_event;
use crate::world::{Store, mail, ship};

#[agent_target(setup = Store::default, messages = ["created", "paid"], order = "any", faults = [reorder])]
fn reorder(store: &Store, event: &str) -> Result<()> {
    on_event(store, event)
}

#[agent_target(setup = Store::default, messages = ["created", "paid"], order = "any", faults = [overlap])]
fn overlap(store: &Store, event: &str) -> Result<()> {
    on_event(store, event)
}

#[agent_target(faults = [outage])]
fn outage() {
    (0..10).find_map(|_| ship("order-1").ok());
}

#[write(identity = order, key = order)]
fn submit(order: &str) -> Result<http::Response<String>> {
    Ok(http::Response::default())
}

#[agent_target(faults = [bad_status])]
fn bad_status() -> Result<()> {
    submit("order-1").map(drop)
}

#[agent_target(boot = AtomicBool::default, shutdown = |stop: &AtomicBool| stop.store(true, SeqCst), faults = [shutdown])]
fn shutdown(is_stopping: &AtomicBool) -> Result<()> {
    ["order-1", "order-2"].into_iter().take_while(|_| !is_stopping.load(SeqCst)).try_for_each(ship)
}

#[agent_target(faults = [clock_skew])]
fn clock_skew() -> Result<()> {
    let due = SystemTime::now() + Duration::from_secs(60);
    thread::sleep(Duration::from_secs(60));
    if SystemTime::now() >= due { ship("order-1") } else { Ok(()) }
}

#[agent_target(setup = Store::default, faults = [duplicate_delivery], max_faults = 1)]
fn race(store: &Store) -> Result<()> {
    let mail_once = || match store.get("mailed")? {
        None => store.put("mailed", 1).and_then(|()| mail("order-1")),
        Some(_) => Ok(()),
    };
    thread::scope(|scope| {
        [scope.spawn(mail_once), scope.spawn(mail_once)].into_iter().try_for_each(|it| it.join().unwrap())
    })
}

fn folder() -> Result<PathBuf> {
    let folder = PathBuf::from(format!("job-{}", retrial::job_index()));
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder).map(|()| folder)
}

#[write(may_repeat, skip(file))]
fn save(file: &Path) -> Result<()> {
    fs::write(file, "order-1")
}

/// A crash between the file's creation and its content leaves it empty, which is taken for an order too.
#[agent_target(setup = folder, faults = [crash], max_faults = 1, state = |it: &PathBuf| fs::read_to_string(it.join("order")))]
fn during(folder: &Path) -> Result<()> {
    let file = folder.join("order");
    if file.exists() { Ok(()) } else { save(&file) }
}
