//! The benchmarks: `cargo run --release -p retrial-bench [-- SECTION..]`, on Linux.
//!
//! Every figure is printed beside a reference that is measured in the same run.

mod agentidem;
mod builds;
#[cfg(feature = "wire")]
mod clock;
mod process;
#[cfg(feature = "wire")]
mod python;
mod release;
mod scenarios;
mod shims;
mod sizes;
mod webhook;
#[cfg(feature = "wire")]
mod wire;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

/// Makes this binary play another part: a harness, or one of the loops that only fork.
const ROLE: &str = "RETRIAL_BENCH_ROLE";

type Section = (&'static str, fn() -> Result<()>);

const SECTIONS: &[Section] = &[
    ("release", sizes::beside_the_release),
    ("reuse", sizes::beside_fresh_processes),
    ("bugs", sizes::bugs_behind_many_calls),
    ("messages", sizes::many_messages),
    ("webhook", webhook::beside_its_baseline),
    ("agentidem", agentidem::compare),
    ("rate", scenarios::rate),
    ("scale", scenarios::scale),
    ("shim", shims::outside_a_scenario),
    ("code", builds::same_code),
    ("compile", builds::compile_time),
    #[cfg(feature = "wire")]
    ("wire", wire::compare),
    #[cfg(feature = "wire")]
    ("clock", clock::compare),
    #[cfg(feature = "wire")]
    ("python", python::compare),
];

fn main() -> Result<ExitCode> {
    match std::env::var(ROLE).as_deref() {
        Ok("harness") => return Ok(retrial_cli::main()),
        #[cfg(feature = "wire")]
        Ok("retrial") => return Ok(retrial_cli::standalone_main()),
        #[cfg(feature = "wire")]
        Ok("client") => wire::client()?,
        Ok("fork") => process::fork_and_wait(scenarios::BARE_FORKS, || {}),
        Ok("fork-thread") => {
            let start_thread = || drop(std::thread::spawn(|| {}).join());
            // The harness too has a stack ready before it forks.
            start_thread();
            process::fork_and_wait(scenarios::BARE_FORKS, start_thread);
        }
        Ok("fork-twice") => process::fork_on_two_cores(scenarios::BARE_FORKS),
        _ => {
            ensure!(!cfg!(debug_assertions), "the figures are for a release build: add `--release`");
            let wanted: Vec<String> = std::env::args().skip(1).collect();
            let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
            ensure!(wanted.iter().all(|name| names.contains(&name.as_str())), "the sections are {}", names.join(", "));
            for (_, run) in SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
            {
                run()?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(work: &str, ours: &str, reference: &str, ratio: &str) {
    println!("{work:44} {ours:36} {reference:56} {ratio}");
}

#[cfg(feature = "wire")]
fn ratio(ours: f64, theirs: f64) -> String {
    format!("{:.2}x", ours / theirs)
}

/// Of several pairs that are measured back to back, the one with the median ratio.
#[cfg(feature = "wire")]
fn median_pair(mut measure: impl FnMut() -> Result<[f64; 2]>) -> Result<[f64; 2]> {
    const ROUNDS: usize = 7;
    let mut pairs: Vec<[f64; 2]> = (0..ROUNDS).map(|_| measure()).collect::<Result<_>>()?;
    pairs.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    Ok(pairs[ROUNDS / 2])
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder that is kept between runs, beside this binary.
fn scratch(name: &str) -> Result<PathBuf> {
    let folder = std::env::current_exe()?.with_file_name("bench-scratch").join(name);
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}
