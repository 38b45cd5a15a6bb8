//! Bugs whose findings depend on chance in production. Each message quotes what chance gave.

use std::collections::HashMap;
use std::io::Result;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::SystemTime;

use retrial::{agent_target, read, write};
use uuid::Uuid;

use crate::sites::{keyed, plain, plain_async};

#[agent_target(faults = [lost_acknowledgement])]
fn retries_with_a_uuid() -> Result<()> {
    let id = Uuid::new_v4().to_string();
    static FIRST: Mutex<Option<String>> = Mutex::new(None);
    let id = FIRST.lock().unwrap().get_or_insert(id).clone();
    plain(&id)
}

#[agent_target(faults = [lost_acknowledgement])]
fn retries_the_first_of_a_map() -> Result<()> {
    let accounts: HashMap<_, _> = (0..1000).map(|number| (format!("account-{number}"), number)).collect();
    let first = accounts.keys().next().unwrap();
    plain(first).or_else(|_| plain(first))
}

#[derive(Default)]
struct Receipt(AtomicBool);

impl Receipt {
    #[read]
    async fn is_sent(&self) -> Result<bool> {
        Ok(self.0.load(SeqCst))
    }

    #[write(identity = "receipt", may_repeat)]
    async fn claim(&self) -> Result<()> {
        self.0.store(true, SeqCst);
        Ok(())
    }

    async fn send_once(&self) -> Result<()> {
        if !self.is_sent().await? {
            self.claim().await?;
            plain_async("receipt").await?;
        }
        Ok(())
    }
}

#[agent_target(faults = [race])]
async fn two_tasks_check_first() -> Result<()> {
    // A receipt for each delivery, so that only the race between the tasks can send it twice.
    let receipt = std::sync::Arc::new(Receipt::default());
    let tasks = [receipt.clone(), receipt].map(|receipt| tokio::spawn(async move { receipt.send_once().await }));
    for task in tasks {
        task.await??;
    }
    Ok(())
}

#[agent_target(faults = [crash])]
fn reads_the_clock_in_a_loop() -> Result<()> {
    let times: Vec<_> = (0..1000).map(|_| SystemTime::now()).collect();
    assert!(times.is_sorted_by(|earlier, later| earlier < later), "two reads gave the same time");
    keyed("a")
}
