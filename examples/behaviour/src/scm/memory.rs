//! A repository in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::Scm;

#[derive(Default)]
pub struct Memory(Mutex<Repository>);

#[derive(Default)]
struct Repository {
    issues: BTreeMap<u32, Issue>,
    branches: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Default)]
struct Issue {
    labels: BTreeSet<String>,
    markers: BTreeSet<String>,
    comments: Vec<String>,
}

impl Memory {
    fn lock(&self) -> MutexGuard<'_, Repository> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn on_issue<T>(&self, issue: u32, action: impl FnOnce(&mut Issue) -> T) -> Result<T> {
        Ok(action(self.lock().issues.entry(issue).or_default()))
    }
}

impl Scm for Memory {
    fn labels(&self, issue: u32) -> Result<Vec<String>> {
        self.on_issue(issue, |issue| issue.labels.iter().cloned().collect())
    }

    fn add_label(&self, issue: u32, label: &str) -> Result<()> {
        self.on_issue(issue, |issue| issue.labels.extend([label.to_owned()]))
    }

    fn comments(&self, issue: u32) -> Result<Vec<String>> {
        self.on_issue(issue, |issue| issue.comments.clone())
    }

    fn add_comment(&self, issue: u32, marker: Option<&str>, body: &str) -> Result<()> {
        self.on_issue(issue, |issue| {
            if marker.is_none_or(|marker| issue.markers.insert(marker.to_owned())) {
                issue.comments.push(body.to_owned());
            }
        })
    }

    fn branches(&self) -> Result<Vec<String>> {
        Ok(self.lock().branches.keys().cloned().collect())
    }

    fn file(&self, branch: &str, path: &str) -> Result<String> {
        let content = self.lock().branches.get(branch).and_then(|files| files.get(path).cloned());
        content.with_context(|| format!("`{branch}` has no file `{path}`"))
    }

    fn force_push(&self, branch: &str, files: &BTreeMap<String, String>) -> Result<()> {
        self.lock().branches.insert(branch.to_owned(), files.clone());
        Ok(())
    }
}
