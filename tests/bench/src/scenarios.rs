//! How many scenarios run in a second, and how that holds up in a large search.

use anyhow::{Context, Ok, Result};
use serde_json::Value;

use crate::process::{Measured, measure, myself};
use crate::row;

pub const BARE_FORKS: u32 = 5_000;
const ROUNDS: usize = 7;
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

/// Scenarios or forks a second.
struct Rates {
    forks: f64,
    forks_with_thread: f64,
    forks_on_two_cores: f64,
    one_worker: f64,
    two_workers: f64,
    two_cores: f64,
}

impl Rates {
    fn measure() -> Result<Self> {
        let scenarios = |cores, faults| search(1, cores, faults, "3", "3000").map(|(run, count)| count / run.seconds);
        let forks = |role, cores| Ok(f64::from(BARE_FORKS) / measure(1, &mut myself(role, cores)?)?.seconds);
        Ok(Self {
            forks_with_thread: forks("fork-thread", "0")?,
            forks_on_two_cores: forks("fork-twice", "0,1")?,
            forks: forks("fork", "0")?,
            // With its many schedules, a concurrent delivery is in nearly all of these scenarios.
            two_workers: scenarios("0", "concurrent_delivery,timeout")?,
            one_worker: scenarios("0", ONE_WORKER)?,
            two_cores: scenarios("0,1", ONE_WORKER)?,
        })
    }
}

pub fn rate() -> Result<()> {
    // A shared machine's speed drifts, so each ratio is taken within one round, and the median round is shown.
    let rounds: Vec<Rates> = (0..ROUNDS).map(|_| Rates::measure()).collect::<Result<_>>()?;
    let compare = |work: &str, reference: &str, pair: fn(&Rates) -> (f64, f64)| {
        let mut pairs: Vec<_> = rounds.iter().map(pair).collect();
        pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|round| pairs[round].0 / pairs[round].1);
        let (ours, theirs) = pairs[ROUNDS / 2];
        let ratio = format!("{median:.2} times ({least:.2} to {most:.2})");
        row(work, &format!("{ours:.0} a second"), &format!("{reference}: {theirs:.0} a second"), &ratio);
    };
    compare("Five calls, one core", "bare fork", |rates| (rates.one_worker, rates.forks));
    compare("Five calls, two workers, one core", "bare fork", |rates| (rates.two_workers, rates.forks));
    // The least that a scenario costs in a fresh process, whose worker is watched from another thread.
    compare("  A fork that only runs an empty thread", "bare fork", |rates| (rates.forks_with_thread, rates.forks));
    compare("Five calls, two cores", "one core", |rates| (rates.two_cores, rates.one_worker));
    // Two cores of a virtual machine may be halves of one.
    compare("  Bare forks, two cores", "one core", |rates| (rates.forks_on_two_cores, rates.forks));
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
