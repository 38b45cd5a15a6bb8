//! Runs an agent as a child process, whose environment holds nothing but its token.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use retrial_cli::behave::Agent;

use super::{Ci, Model, SCOPES_VARIABLE, act};

/// The first argument with which this binary is an agent. The second is its model.
pub const AGENT_COMMAND: &str = "agent";

pub struct ChildProcess(pub PathBuf);

impl Ci for ChildProcess {
    fn folder(&self) -> &Path {
        &self.0
    }

    fn execute(&self, model: &Model, workspace: &Path, scopes: &str) -> Result<()> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(AGENT_COMMAND).arg(serde_json::to_string(model)?);
        let output = command.current_dir(workspace).env_clear().env(SCOPES_VARIABLE, scopes).output()?;
        ensure!(output.status.success(), "the agent failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }
}

pub fn agent_main() -> ExitCode {
    let run = || {
        let model = serde_json::from_str(&env::args().nth(2).context("the model is missing")?)?;
        act(&model, Agent::new("."), Path::new("."), &env::var(SCOPES_VARIABLE)?)
    };
    run().inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
