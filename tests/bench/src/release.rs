//! The same workloads, built against the latest release, which is taken from the repository's history.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::succeed;
use crate::{repository, scratch};

const COMMIT: &str = "427eda9";
const MANIFEST: &str = r#"[package]
name = "released"
edition = "2024"
[dependencies]
retrial = { path = "../runtime" }
retrial-cli = { path = "../cli", default-features = false, features = ["behave"] }
tempfile = "3"
[workspace]
"#;
const MAIN: &str = "mod workloads;\nfn main() -> std::process::ExitCode { retrial_cli::main() }\n";

fn checkout() -> Result<PathBuf> {
    let (checkout, archive) = (scratch(COMMIT)?, scratch(COMMIT)?.join("release.tar"));
    if !archive.exists() {
        succeed(Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive).current_dir(repository()))?;
        succeed(Command::new("tar").arg("-xf").arg(&archive).current_dir(&checkout))?;
    }
    Ok(checkout)
}

/// Builds the binary `name` of the package in this folder of the release.
fn build(folder: &str, name: &str) -> Result<PathBuf> {
    let (checkout, mut cargo) = (checkout()?, Command::new(env!("CARGO")));
    cargo.args(["build", "--release", "--bin", name, "--target-dir"]).arg(checkout.join("target"));
    succeed(cargo.current_dir(checkout.join(folder)))?;
    Ok(checkout.join("target/release").join(name))
}

/// Its harness, with the workloads.
pub fn harness() -> Result<PathBuf> {
    let package = checkout()?.join("released");
    std::fs::create_dir_all(package.join("src"))?;
    std::fs::copy(package.with_file_name("Cargo.lock"), package.join("Cargo.lock"))?;
    std::fs::write(package.join("Cargo.toml"), MANIFEST)?;
    std::fs::write(package.join("src/main.rs"), MAIN)?;
    std::fs::write(package.join("src/workloads.rs"), include_str!("workloads.rs"))?;
    build("released", "released")
}

/// Its `retrial` command.
#[cfg(feature = "wire")]
pub fn command() -> Result<PathBuf> {
    build("cli", "retrial")
}
