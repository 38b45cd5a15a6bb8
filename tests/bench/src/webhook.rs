//! What a scenario of the actix-web and PostgreSQL example costs, beside its baseline.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{measure, succeed};
use crate::{repository, row, scratch};

const TARGET: &str = "mail_then_dequeue";

pub fn beside_its_baseline() -> Result<()> {
    if std::env::var_os("DATABASE_URL").is_none() {
        println!("The webhook example is left out: run this under .ci/postgres");
        return Ok(());
    }
    succeed(
        Command::new(env!("CARGO")).args(["build", "--release", "-p", "example-webhook"]).current_dir(repository()),
    )?;
    let harness = || Ok::<_, anyhow::Error>(Command::new(std::env::current_exe()?.with_file_name("example-webhook")));
    let baseline =
        measure(9, harness()?.args(["record", TARGET, "--out"]).arg(scratch("webhook")?.join("trace.json")))?;
    let search = measure(1, harness()?.args(["test", TARGET, "--json", "--jobs", "1"]))?;
    let report: Value = serde_json::from_slice(&search.output)?;
    let each =
        search.seconds / report["targets"][0]["scenarios"].as_f64().context("the report counts its scenarios")?;
    let (ours, theirs) = (format!("{each:.3} s"), format!("Its baseline alone: {:.3} s", baseline.seconds));
    row("A scenario of the webhook example", &ours, &theirs, &format!("{:.2} times", each / baseline.seconds));
    Ok(())
}
