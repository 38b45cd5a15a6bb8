//! N distinct writes under the three core faults, beside AgentIdem from PyPI.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::process::{Measured, measure, succeed};
use crate::workloads::SIZE;
use crate::{ROLE, row, scratch};

const WORKLOAD: &str = r#"
import os
from agentidem import write

@write(identity=lambda id: id)
def send(id: int) -> int:
    return id

def distinct_writes() -> None:
    for id in range(int(os.environ["RETRIAL_BENCH_SIZE"])):
        send(id)
"#;

pub fn compare() -> Result<()> {
    let folder = scratch("agentidem")?;
    let program = folder.join("venv/bin/agentidem");
    if !program.exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(folder.join("venv")))?;
        succeed(Command::new(folder.join("venv/bin/pip")).args(["install", "agentidem==1.0.1"]))?;
    }
    std::fs::write(folder.join("workload.py"), WORKLOAD)?;

    for (writes, their_runs) in [(1, 5), (300, 3), (1000, 1)] {
        let harness = || -> Result<Command> {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["test", "distinct_writes"]).env(ROLE, "harness").env(SIZE, writes.to_string());
            Ok(command)
        };
        let report: Value = serde_json::from_slice(&harness()?.arg("--json").output()?.stdout)?;
        ensure!(report["fault_count"] == 2 * writes + 1, "retrial ran {} scenarios", report["fault_count"]);
        let ours = measure(9, &mut harness()?)?;

        let mut theirs = Command::new(&program);
        theirs.args(["test", "workload:distinct_writes"]).env("PYTHONPATH", &folder).env(SIZE, writes.to_string());
        let theirs = measure(their_runs, &mut theirs)?;
        ensure!(String::from_utf8_lossy(&theirs.output).contains("UNSAFE"), "AgentIdem did not find the duplicate");

        let describe = |run: &Measured| format!("{:.3} s, {:.0} MiB", run.seconds, run.peak_mib);
        let ratio = format!("{:.0} times faster", theirs.seconds / ours.seconds);
        row(
            &format!("{writes} distinct writes"),
            &describe(&ours),
            &format!("AgentIdem: {}", describe(&theirs)),
            &ratio,
        );
    }
    Ok(())
}
