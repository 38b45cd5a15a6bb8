//! The `scm` drivers: where issues and branches live.

pub mod git;
pub mod memory;

use std::collections::BTreeMap;

use anyhow::Result;

pub trait Scm: Send + Sync {
    /// In alphabetical order.
    fn labels(&self, issue: u32) -> Result<Vec<String>>;

    fn add_label(&self, issue: u32, label: &str) -> Result<()>;

    /// Oldest first.
    fn comments(&self, issue: u32) -> Result<Vec<String>>;

    /// Does nothing if the issue has a comment with this marker.
    fn add_comment(&self, issue: u32, marker: Option<&str>, body: &str) -> Result<()>;

    /// In alphabetical order.
    fn branches(&self) -> Result<Vec<String>>;

    fn file(&self, branch: &str, path: &str) -> Result<String>;

    /// Makes `files` the whole content of a branch.
    fn force_push(&self, branch: &str, files: &BTreeMap<String, String>) -> Result<()>;

    /// Deletes the repository, if anything of it would outlive the process.
    fn delete(&self) -> Result<()> {
        Ok(())
    }
}
