//! Searches of Python programs, whose starts are mostly imports.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::succeed;
use crate::sizes::Search;
use crate::{ROLE, release, repository, row, scratch};

const JOB: &str = r#"import os, stripe
client = stripe.StripeClient("sk_test_made_up", base_addresses={"api": os.environ["API"]}, max_network_retries=0)
client.v1.customers.retrieve("cus_1")
client.v1.payment_intents.create({"amount": 500, "currency": "eur"}, {"idempotency_key": "pay-1"})
client.v1.invoices.create({"customer": "cus_1"}, {"idempotency_key": "bill-1"})
"#;
const CONFIG: &str = "[target.job]\nrun = ['python3', 'job.py']\nmax_faults = 1\nhttp.API = {}";
const ALL_FAULTS: &str = "before_operation_failure,lost_acknowledgement,crash,latency,duplicate_delivery,concurrent_delivery,outage,bad_status,shutdown,streak";

pub fn compare() -> Result<()> {
    let folder = scratch("python")?;
    if !folder.join("venv").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(folder.join("venv")))?;
        let mut pip = Command::new(folder.join("venv/bin/pip"));
        succeed(
            pip.args(["install", "stripe", "celery", "redis", "-c"])
                .arg(repository().join("examples/requirements.txt")),
        )?;
    }
    let path = format!("{}:{}", folder.join("venv/bin").display(), env::var("PATH")?);
    let search = |binary: &Path, place: &Path, isolation: &str, arguments: &[&str]| {
        let mut command = Command::new(binary);
        command.args(["test", "--json"]).args(arguments).current_dir(place).env(ROLE, "retrial").env("PATH", &path);
        let search = Search::run(1, command.env("RETRIAL_ISOLATION", isolation))?;
        ensure!(search.1["verdict"] == "safe", "{}", search.1);
        Ok(search)
    };
    fs::write(folder.join("job.py"), JOB)?;
    fs::write(folder.join("retrial.toml"), CONFIG)?;
    let (ours, released) = (env::current_exe()?, release::command()?);
    let warm = search(&ours, &folder, "", &[])?;
    for (name, binary, isolation) in [("Cold starts", &ours, "fork"), ("The latest release", &released, "")] {
        let other = search(binary, &folder, isolation, &[])?;
        let ratio = format!("{:.1} times faster", other.0.seconds / warm.0.seconds);
        row(
            "A job on stripe-python, single faults",
            &warm.describe(),
            &format!("{name}: {}", other.describe()),
            &ratio,
        );
    }

    let example = repository().join("examples/celery");
    let celery = search(&ours, &example, "", &["key_from_order", "--faults", ALL_FAULTS])?;
    let each = celery.0.seconds / celery.1["scenarios"].as_f64().context("the report counts its scenarios")?;
    let start = worker_start(&example, &folder, &path)?;
    let (work, reference) = ("A scenario of the Celery example", format!("Its worker's cold start: {start:.2} s"));
    row(
        work,
        &format!("{each:.2} s, of {}", celery.1["scenarios"]),
        &reference,
        &format!("{:.1} times the time", each / start),
    );
    Ok(())
}

/// The seconds until the example's worker has connected to its queue, without retrial.
fn worker_start(example: &Path, folder: &Path, path: &str) -> Result<f64> {
    let mut redis = Command::new("redis-server");
    let mut redis = redis
        .args(["--port", "0", "--unixsocket", "redis.sock", "--save", ""])
        .current_dir(folder)
        .stdout(Stdio::null())
        .spawn()?;
    let mut worker = Command::new("celery");
    worker
        .args(["--app", "shop", "worker", "--pool", "solo", "--loglevel", "info"])
        .current_dir(example)
        .env("PATH", path);
    worker.env("REDIS_URL", format!("redis+socket://{}", folder.join("redis.sock").display()));
    let once = |_| {
        let (started, mut child) = (Instant::now(), worker.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?);
        let mut lines = BufReader::new(child.stderr.take().context("it is piped")?).lines().map_while(Result::ok);
        let seconds = lines.any(|line| line.contains("Connected to")).then(|| started.elapsed().as_secs_f64());
        child.kill().and_then(|()| child.wait())?;
        seconds.context("the worker has ended")
    };
    let times = (0..5).map(once).collect::<Result<Vec<f64>>>();
    redis.kill().and_then(|()| redis.wait())?;
    let mut times = times?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}
