//! What the macros do to a user's build: its machine code without the feature, and its compile time.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{measure, succeed};
use crate::{repository, row, scratch};

const FUNCTIONS: usize = 200;
const WRITE: &str = "#[retrial::write(identity = id)]";

/// A crate outside the workspace, with `functions` sync and async ones under `attribute`.
fn generate(name: &str, attribute: &str, functions: usize) -> Result<PathBuf> {
    let folder = scratch(name)?;
    let manifest = format!(
        r#"[package]
name = "subject"
edition = "2024"
[lib]
path = "lib.rs"
[features]
harness = ["retrial/harness"]
[dependencies]
retrial = {{ path = {:?} }}
tracing = "0.1"
[workspace]
"#,
        repository().join("runtime")
    );
    let function = |number| {
        let qualifier = if number % 2 == 0 { "" } else { "async " };
        format!(
            "{attribute} #[inline(never)] pub {qualifier}fn call_{number}(id: &str, amount: u64) -> std::io::Result<u64> {{ \
             std::fs::metadata(id).map(|file| file.len() ^ amount ^ {number}) }}\n"
        )
    };
    std::fs::write(folder.join("Cargo.toml"), manifest)?;
    std::fs::write(folder.join("lib.rs"), (0..functions).map(function).collect::<String>())?;
    Ok(folder)
}

fn cargo(folder: &Path, arguments: &str) -> Result<Command> {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("touch lib.rs && exec {} -q {arguments}", env!("CARGO"))]).current_dir(folder);
    command.env("CARGO_TARGET_DIR", scratch("target")?).env("CARGO_INCREMENTAL", "0");
    Ok(command)
}

pub fn same_code() -> Result<()> {
    let instructions = |attribute| -> Result<Vec<String>> {
        let folder = generate("code", attribute, 1)?;
        succeed(&mut cargo(&folder, "rustc --release -- --emit asm=subject.s -C codegen-units=1")?)?;
        let assembly = std::fs::read_to_string(folder.join("subject.s")).context("rustc wrote the assembly")?;
        let is_instruction = |line: &&str| line.starts_with('\t') && !line.starts_with("\t.");
        Ok(assembly.lines().filter(is_instruction).map(str::to_owned).collect())
    };
    let (annotated, plain) = (instructions(WRITE)?, instructions("")?);
    let verdict = if annotated == plain { "the same code" } else { "DIFFERENT code" };
    let [annotated, plain] = [annotated, plain].map(|code| format!("{} instructions", code.len()));
    row("A shim without the feature", &annotated, &format!("plain function: {plain}"), verdict);
    Ok(())
}

pub fn compile_time() -> Result<()> {
    let seconds = |attribute, features: &str| -> Result<f64> {
        let mut build = cargo(&generate("compile", attribute, FUNCTIONS)?, &format!("build {features}"))?;
        succeed(&mut build)?;
        Ok(measure(5, &mut build)?.seconds)
    };
    let theirs = seconds("#[tracing::instrument]", "")?;
    for (build, features) in [("without", ""), ("with", "--features harness")] {
        let ours = seconds(WRITE, features)?;
        let (work, ratio) = (
            format!("Compiling {FUNCTIONS} sites {build} the feature"),
            format!("{:.2} times its time", ours / theirs),
        );
        row(&work, &format!("{ours:.2} s"), &format!("tracing::instrument: {theirs:.2} s"), &ratio);
    }
    Ok(())
}
