//! Handlers of real size: many calls, many messages, large values and long waits.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::process::{Measured, measure};
use crate::workloads::SIZE;
use crate::{ROLE, release, row};

const SEEDS: u32 = 20;

/// One search, with its target's part of the report.
pub struct Search(pub Measured, pub Value);

impl Search {
    fn command(harness: &Path, size: u32, arguments: &str) -> Command {
        let mut command = Command::new(harness);
        command.args(["test", "--json"]).args(arguments.split(' ')).env(ROLE, "harness").env(SIZE, size.to_string());
        command
    }

    pub fn run(runs: usize, command: &mut Command) -> Result<Self> {
        let run = measure(runs, command)?;
        let target = serde_json::from_slice::<Value>(&run.output)?["targets"][0].take();
        Ok(Self(run, target))
    }

    fn ours(runs: usize, size: u32, arguments: &str) -> Result<Self> {
        Self::run(runs, &mut Self::command(&std::env::current_exe()?, size, arguments))
    }

    pub fn describe(&self) -> String {
        format!("{:.3} s, {:.0} MiB, {} scenarios", self.0.seconds, self.0.peak_mib, self.1["scenarios"])
    }
}

pub fn beside_the_release() -> Result<()> {
    let mut released = Search::command(&release::harness()?, 12, "many_calls");
    let (ours, theirs) = (Search::ours(5, 12, "many_calls")?, Search::run(5, &mut released)?);
    ensure!([&ours, &theirs].iter().all(|it| it.1["verdict"] == "safe" && it.1["complete"] == true), "{}", theirs.1);
    let ratio = format!("{:.1} times faster", theirs.0.seconds / ours.0.seconds);
    row("12 calls, complete", &ours.describe(), &format!("The latest release: {}", theirs.describe()), &ratio);
    Ok(())
}

pub fn beside_fresh_processes() -> Result<()> {
    for (work, size, target) in [
        ("12 calls, complete", 12, "many_calls"),
        ("1 MB as argument and result", 1, "many_bytes"),
        ("A blocking backoff", 1, "blocking_backoff"),
        ("A wait on File::lock", 1, "file_lock"),
    ] {
        let mut fresh = Search::command(&std::env::current_exe()?, size, target);
        let (ours, fresh) = (Search::ours(3, size, target)?, Search::run(3, fresh.env("RETRIAL_ISOLATION", "fork"))?);
        ensure!(ours.1["verdict"] == "safe" && ours.1["complete"] == true, "{target}: {}", ours.1);
        let ratio = format!("{:.1} times faster", fresh.0.seconds / ours.0.seconds);
        row(work, &ours.describe(), &format!("Fresh processes: {}", fresh.describe()), &ratio);
    }
    Ok(())
}

pub fn bugs_behind_many_calls() -> Result<()> {
    for (target, size) in ["two_faults_at_the_end", "race_at_the_end"].into_iter().flat_map(|it| [(it, 24), (it, 48)]) {
        let search = |seed| Search::ours(1, size, &format!("{target} --seed {seed}"));
        let searches: Vec<Search> = (0..SEEDS).map(search).collect::<Result<_>>()?;
        let found = searches.iter().filter(|search| search.1["verdict"] == "unsafe").count();
        row(
            &format!("{target}, {size} calls"),
            &searches[0].describe(),
            "",
            &format!("found on {found} seeds of {SEEDS}"),
        );
    }
    Ok(())
}

pub fn many_messages() -> Result<()> {
    let (few, many) = (Search::ours(1, 100, "many_messages")?, Search::ours(1, 1_000, "many_messages")?);
    let ratio = format!("{:.1} times the time", many.0.seconds / few.0.seconds);
    row("1,000 messages", &many.describe(), &format!("100 messages: {}", few.describe()), &ratio);
    Ok(())
}
