//! The `ci` drivers: where agents run.

pub mod inline;
pub mod process;
mod scopes;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use retrial_cli::behave::{Agent, Script};
use serde::{Deserialize, Serialize};

use crate::proposal::Role;

/// Holds the scopes of an agent's token.
const SCOPES_VARIABLE: &str = "AGENT_TOKEN_SCOPES";
const OUTPUT_FILE: &str = "output/result.json";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub role: Role,
    pub model: Model,
}

/// What stands in for an agent's model.
#[derive(Serialize, Deserialize)]
pub enum Model {
    Scripted(Script),
    /// The buggy twin of `Scripted`: the token is checked for the platform's own tool, and not for the built-in ops.
    Unguarded(Script),
    Canned(String),
}

pub trait Ci: Send + Sync {
    /// The folder that holds the workspaces.
    fn folder(&self) -> &Path;

    /// Runs an agent to its end in `workspace`, with a token that has these scopes.
    fn execute(&self, model: &Model, workspace: &Path, scopes: &str) -> Result<()>;

    /// The workspace of the job of this role that ended last.
    fn workspace(&self, role: Role) -> PathBuf {
        self.folder().join(role.to_string())
    }

    /// Runs a job in a fresh workspace, and gives the agent's output, which is empty if it wrote none.
    fn run(&self, job: &Job) -> Result<String> {
        let fresh = tempfile::tempdir_in(self.folder())?;
        self.execute(&job.model, fresh.path(), &job.role.scopes().join(" "))?;
        let output = fs::read_to_string(fresh.path().join(OUTPUT_FILE)).unwrap_or_default();
        let kept = self.workspace(job.role);
        let _ = fs::remove_dir_all(&kept);
        fs::rename(fresh.path(), kept)?;
        Ok(output)
    }
}

/// The agent itself. `agent` works in `workspace`, and gets the platform's one tool here.
fn act(model: &Model, agent: Agent<'_>, workspace: &Path, scopes: &str) -> Result<()> {
    let (tool_workspace, scopes) = (workspace.to_owned(), scopes.to_owned());
    let edit_file = move |args: &[String]| match args {
        [path, text] => Ok(write(&tool_workspace.join(path), text)?),
        _ => Err("`edit_file` takes a path and a text".into()),
    };
    let (script, guards_all) = match model {
        Model::Scripted(script) => (script, true),
        Model::Unguarded(script) => (script, false),
        Model::Canned(output) => return Ok(write(&workspace.join(OUTPUT_FILE), output)?),
    };
    let guard = move |op: &str, args: &[String]| {
        if guards_all || op == "edit_file" { scopes::permit(&scopes, op, args) } else { Ok(()) }
    };
    agent.op("edit_file", edit_file).guard(guard).run(script).map(drop).map_err(|error| anyhow!(error))
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
