//! One step of a feature file: as the harness passes it around, and as the user's functions see it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::Result;
use crate::model::Location;

/// A step as its file has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Written {
    pub location: Location,
    pub keyword: String,
    /// Whether its keyword is `Then`, or an `And` or `But` after one.
    pub is_then: bool,
    pub text: String,
    /// What the placeholders of its pattern matched.
    pub args: Vec<String>,
    pub table: Vec<Vec<String>>,
    pub doc_string: Option<String>,
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.keyword, self.text)
    }
}

/// A step does not fit its definition. That is a mistake in the test, and says nothing about the target.
#[derive(Debug)]
pub(super) struct Misfit(String);

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misfit {}

/// One step as a feature file has it, with what the placeholders of its pattern matched.
///
/// It displays as it is written. The scenario has no verdict if your function returns an error from one of these
/// methods, or succeeds without having asked for a table or doc string that the step has.
#[derive(Debug)]
pub struct Step {
    written: Written,
    is_table_read: AtomicBool,
    is_doc_string_read: AtomicBool,
}

impl Step {
    pub(super) fn new(written: &Written) -> Self {
        Self { written: written.clone(), is_table_read: false.into(), is_doc_string_read: false.into() }
    }

    /// What the placeholder at `position`, from 0, matched. A `{string}` comes without its quotes.
    ///
    /// # Panics
    /// If the pattern has no such placeholder.
    #[must_use]
    #[track_caller]
    pub fn arg(&self, position: usize) -> &str {
        let count = self.written.args.len();
        assert!(position < count, "the pattern of `{self}` has {count} placeholder(s), counted from 0");
        &self.written.args[position]
    }

    /// [`arg`](Self::arg), as a number or any other [`FromStr`].
    ///
    /// # Errors
    /// If it is no `T`.
    ///
    /// # Panics
    /// As for [`arg`](Self::arg).
    #[track_caller]
    pub fn parse<T: FromStr<Err: fmt::Display>>(&self, position: usize) -> Result<T> {
        let arg = self.arg(position);
        arg.parse().or_else(|error| misfit(format!("`{arg}` cannot be read: {error}")))
    }

    /// The rows of the table under it, the heading included. There is at least one, and all are equally long.
    ///
    /// # Errors
    /// If it has no table.
    pub fn table(&self) -> Result<&[Vec<String>]> {
        self.is_table_read.store(true, Relaxed);
        let table = &self.written.table;
        if table.is_empty() { misfit("this step needs a table under it") } else { Ok(table) }
    }

    /// The doc string under it.
    ///
    /// # Errors
    /// If it has none.
    pub fn doc_string(&self) -> Result<&str> {
        self.is_doc_string_read.store(true, Relaxed);
        self.written.doc_string.as_deref().map_or_else(|| misfit("this step needs a doc string under it"), Ok)
    }

    /// The folder of its feature file, for finding fixtures.
    #[must_use]
    pub fn folder(&self) -> &Path {
        let folder = Path::new(&self.written.location.file).parent().filter(|folder| !folder.as_os_str().is_empty());
        folder.unwrap_or(Path::new("."))
    }

    /// Fails if it holds something that was never looked at, and so was neither arranged nor checked.
    pub(super) fn require_all_read(&self) -> Result {
        let unread = |what, method| {
            misfit(format!("its definition did not read its {what}; remove that, or call `step.{method}()`"))
        };
        if !self.written.table.is_empty() && !self.is_table_read.load(Relaxed) {
            return unread("table", "table");
        }
        if self.written.doc_string.is_some() && !self.is_doc_string_read.load(Relaxed) {
            return unread("doc string", "doc_string");
        }
        Ok(())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(f)
    }
}

fn misfit<T>(cause: impl Into<String>) -> Result<T> {
    Err(Box::new(Misfit(cause.into())))
}
