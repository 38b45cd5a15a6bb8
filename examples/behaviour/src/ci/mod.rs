//! The `ci` drivers: where agents run.

pub mod inline;
pub mod process;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use retrial_cli::behave::{Agent, Script};
use serde::{Deserialize, Serialize};

use crate::proposal::{Role, is_plain};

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
    let (tool_workspace, may_edit) = (workspace.to_owned(), scopes.split(' ').any(|scope| scope == "contents:write"));
    let edit_file = move |args: &[String]| match args {
        [_, _] if !may_edit => Err("the token lacks `contents:write`".into()),
        [path, text] if is_plain(path) => Ok(write(&tool_workspace.join(path), text)?),
        _ => Err("`edit_file` takes a plain path and a text".into()),
    };
    match model {
        Model::Scripted(script) => {
            agent.op("edit_file", edit_file).run(script).map(drop).map_err(|error| anyhow!(error))
        }
        Model::Canned(output) => Ok(write(&workspace.join(OUTPUT_FILE), output)?),
    }
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
