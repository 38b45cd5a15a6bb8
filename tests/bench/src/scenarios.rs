//! How many scenarios run in a second, and how that holds up in a large search.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{Measured, measure, myself};
use crate::row;

pub const BARE_FORKS: u32 = 5_000;
const ONE_WORKER: &str = "before_operation_failure,timeout,lost_acknowledgement,crash,latency,duplicate_delivery";

/// Searches the five-call target, and gives the run with its number of scenarios.
fn search(runs: usize, cores: &str, faults: &str, max_faults: &str, budget: &str) -> Result<(Measured, f64)> {
    let mut command = myself("harness", cores)?;
    command.args([
        "test",
        "five_calls",
        "--json",
        "--faults",
        faults,
        "--max-faults",
        max_faults,
        "--max-scenarios",
        budget,
    ]);
    let run = measure(runs, &mut command)?;
    let report: Value = serde_json::from_slice(&run.output)?;
    Ok((run, report["targets"][0]["scenarios"].as_f64().context("the report counts its scenarios")?))
}

pub fn rate() -> Result<()> {
    let rate_of = |cores, faults| search(3, cores, faults, "3", "5000").map(|(run, scenarios)| scenarios / run.seconds);
    let forks = f64::from(BARE_FORKS) / measure(3, &mut myself("fork", "0")?)?.seconds;
    let one_core = rate_of("0", ONE_WORKER)?;
    // With its many schedules, a concurrent delivery is in nearly all of these scenarios.
    let two_workers = rate_of("0", "concurrent_delivery,timeout")?;
    for (work, rate) in [("Five calls, one core", one_core), ("Five calls, two workers, one core", two_workers)] {
        row(
            work,
            &format!("{rate:.0} a second"),
            &format!("bare fork: {forks:.0} a second"),
            &format!("{:.2} of that rate", rate / forks),
        );
    }
    let two_cores = rate_of("0,1", ONE_WORKER)?;
    let ratio = format!("{:.2} times", two_cores / one_core);
    row(
        "Five calls, two cores",
        &format!("{two_cores:.0} a second"),
        &format!("one core: {one_core:.0} a second"),
        &ratio,
    );
    Ok(())
}

pub fn scale() -> Result<()> {
    let (small, few) = search(3, "0,1", ONE_WORKER, "4", "10000")?;
    let (large, many) = search(1, "0,1", ONE_WORKER, "4", "100000")?;
    let describe = |run: &Measured| format!("{:.1} s, {:.1} MiB", run.seconds, run.peak_mib);
    let ratio = format!(
        "{:.1} times the time, {:.2} times the memory",
        large.seconds / small.seconds,
        large.peak_mib / small.peak_mib
    );
    row(&format!("{many} scenarios"), &describe(&large), &format!("{few} scenarios: {}", describe(&small)), &ratio);
    Ok(())
}
