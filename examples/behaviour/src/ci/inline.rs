//! Runs an agent as a function call.

use std::path::{Path, PathBuf};

use anyhow::Result;
use retrial_cli::behave::Agent;

use super::{Ci, Model, SCOPES_VARIABLE, act};

pub struct InProcess(pub PathBuf);

impl Ci for InProcess {
    fn folder(&self) -> &Path {
        &self.0
    }

    fn execute(&self, model: &Model, workspace: &Path, scopes: &str) -> Result<()> {
        act(model, Agent::new(workspace).env(SCOPES_VARIABLE, scopes), workspace, scopes)
    }
}
