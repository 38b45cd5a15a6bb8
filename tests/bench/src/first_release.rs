//! The same workloads, built against the first release, which is taken from the repository's history.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::succeed;
use crate::{repository, scratch};

const COMMIT: &str = "d8c1c03";
const MANIFEST: &str = r#"[package]
name = "first-release"
edition = "2024"
[dependencies]
retrial = { path = "../runtime" }
retrial-cli = { path = "../cli" }
tempfile = "3"
[workspace]
"#;
const MAIN: &str = "mod workloads;\nfn main() -> std::process::ExitCode { retrial_cli::main() }\n";

/// Builds its harness, and gives that.
pub fn harness() -> Result<PathBuf> {
    let (checkout, archive) = (scratch(COMMIT)?, scratch(COMMIT)?.join("release.tar"));
    if !archive.exists() {
        succeed(Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive).current_dir(repository()))?;
        succeed(Command::new("tar").arg("-xf").arg(&archive).current_dir(&checkout))?;
    }
    let package = checkout.join("first-release");
    std::fs::create_dir_all(package.join("src"))?;
    std::fs::copy(checkout.join("Cargo.lock"), package.join("Cargo.lock"))?;
    std::fs::write(package.join("Cargo.toml"), MANIFEST)?;
    std::fs::write(package.join("src/main.rs"), MAIN)?;
    std::fs::write(package.join("src/workloads.rs"), include_str!("workloads.rs"))?;
    succeed(Command::new(env!("CARGO")).args(["build", "--release", "--target-dir", "target"]).current_dir(&package))?;
    Ok(package.join("target/release/first-release"))
}
