//! What time costs on the scenario's clock: a lease in PostgreSQL, and a poller that makes up for its missed ticks.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::Result;
use retrial::{agent_target, read, write};
use tokio::time::MissedTickBehavior;

use crate::process::measure;
use crate::{ROLE, median_pair, ratio, row, scratch};

const SCENARIOS: usize = 10;
const SCHEMA: &str = "CREATE TABLE leases (ends timestamptz); INSERT INTO leases VALUES ('-infinity')";
/// Fails for as long as an earlier attempt has the lease.
const JOB: &str = r#"take="UPDATE leases SET ends = now() + '5 minutes' WHERE ends < now() RETURNING 'mine'"
psql -XqAt "$DATABASE" -c "$take" | grep -q mine && curl -fsS -H 'Idempotency-Key: 1' -d order=1 "$API/charges""#;
const CONFIG: &str = "[target.job]
run = ['sh', 'job.sh']
http.API = {}
postgres.DATABASE.schema = 'schema.sql'
setup = 'echo >> runs'
redeliver_after = '2m'
jobs = 1";

pub fn compare() -> Result<()> {
    let none = play(&[])?;
    let each = |scenario| {
        let (seconds, runs) = play(&[scenario; SCENARIOS])?;
        Ok::<_, anyhow::Error>((seconds - none.0) * 1e3 / (runs - none.1) as f64)
    };
    let [ours, theirs] = median_pair(|| Ok([each("crash@POST%20/charges#1:after")?, each("baseline")?]))?;
    let (work, reference) = ("a crash under a lease of 5 minutes", format!("no fault {theirs:.0} ms"));
    row(work, &format!("{ours:.0} ms"), &reference, &ratio(ours, theirs));

    let search = |target| {
        let mut harness = Command::new(env::current_exe()?);
        harness.args(["test", target, "--max-scenarios", "500"]).env(ROLE, "harness");
        measure(1, &mut harness).map(|it| it.seconds)
    };
    let [ours, theirs] = median_pair(|| Ok([search("relay_in_bursts")?, search("relay_with_delays")?]))?;
    let (work, reference) = ("a relay on tokio's default interval", format!("with `Delay` {theirs:.1} s"));
    row(work, &format!("{ours:.1} s"), &reference, &ratio(ours, theirs));
    Ok(())
}

/// How many seconds the job's baselines and these scenarios take, and how many runs they are.
fn play(scenarios: &[&str]) -> Result<(f64, usize)> {
    let (folder, config) = (scratch("clock")?, format!("{CONFIG}\nscenarios = {scenarios:?}"));
    for (name, text) in [("retrial.toml", &*config), ("job.sh", JOB), ("schema.sql", SCHEMA), ("runs", "")] {
        fs::write(folder.join(name), text)?;
    }
    let mut retrial = Command::new(env::current_exe()?);
    let measured = measure(1, retrial.args(["test", "--max-faults", "0"]).env(ROLE, "retrial").current_dir(&folder))?;
    let output = String::from_utf8_lossy(&measured.output);
    anyhow::ensure!(output.starts_with("SAFE  "), "the job is to be safe: {output}");
    Ok((measured.seconds, fs::read(folder.join("runs"))?.len()))
}

#[derive(Default)]
struct Outbox(Mutex<BTreeSet<u32>>);

impl Outbox {
    #[write(identity = order, may_repeat)]
    fn add(&self, order: u32) -> io::Result<bool> {
        Ok(self.0.lock().unwrap().insert(order))
    }

    #[read]
    fn oldest(&self) -> io::Result<Option<u32>> {
        Ok(self.0.lock().unwrap().first().copied())
    }

    #[write(may_repeat, may_skip)]
    fn remove(&self, order: u32) -> io::Result<bool> {
        Ok(self.0.lock().unwrap().remove(&order))
    }

    fn relay(&self) -> io::Result<()> {
        while let Some(order) = self.oldest()? {
            self.remove(announce(order)?)?;
        }
        Ok(())
    }
}

#[write(identity = order, key = order)]
fn announce(order: u32) -> io::Result<u32> {
    Ok(order)
}

async fn start_relay<const DELAYS: bool>(outbox: &Arc<Outbox>) {
    let (outbox, mut ticks) = (outbox.clone(), tokio::time::interval(Duration::from_secs(5)));
    if DELAYS {
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    }
    tokio::spawn(async move {
        loop {
            ticks.tick().await;
            let _ = outbox.relay();
        }
    });
}

#[agent_target(setup = Arc::<Outbox>::default, boot = start_relay::<false>, messages = [1_u32, 2])]
async fn relay_in_bursts(outbox: &Outbox, _: &(), order: &u32) -> io::Result<bool> {
    outbox.add(*order)
}

#[agent_target(setup = Arc::<Outbox>::default, boot = start_relay::<true>, messages = [1_u32, 2])]
async fn relay_with_delays(outbox: &Outbox, _: &(), order: &u32) -> io::Result<bool> {
    outbox.add(*order)
}
