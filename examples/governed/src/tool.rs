//! The agent's one tool.

use anyhow::Context;
use retrial::write;

/// Somewhere to run a shell command.
pub trait Shell {
    /// Gives what the command printed.
    async fn run(&self, command: &str) -> anyhow::Result<String>;
}

/// A shell that knows only `echo`, for the trials that are about the policy and so run anywhere.
pub struct Echo;

impl Shell for Echo {
    async fn run(&self, command: &str) -> anyhow::Result<String> {
        Ok(command.strip_prefix("echo ").context("command not found")?.to_owned())
    }
}

/// The agent hears of a command that failed, and it is for the agent to try again.
#[write(name = "shell", identity = call, may_repeat, may_skip, skip(shell))]
pub async fn run(shell: &impl Shell, call: &str, command: &str) -> anyhow::Result<String> {
    shell.run(command).await
}
