//! One step of a feature file.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use retrial::__engine::Location;
use serde::{Deserialize, Serialize};

use super::Result;

/// One step as a feature file has it, with what the placeholders of its pattern matched.
///
/// It displays as it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub(super) location: Location,
    pub(super) keyword: String,
    pub(super) text: String,
    pub(super) args: Vec<String>,
    pub(super) table: Vec<Vec<String>>,
    pub(super) doc_string: Option<String>,
}

impl Step {
    /// What the placeholder at `position`, from 0, matched. A `{string}` comes without its quotes.
    ///
    /// # Panics
    /// If the pattern has no such placeholder.
    #[must_use]
    #[track_caller]
    pub fn arg(&self, position: usize) -> &str {
        let count = self.args.len();
        assert!(position < count, "the pattern of `{self}` has {count} placeholder(s), counted from 0");
        &self.args[position]
    }

    /// [`arg`](Self::arg), as a number or any other [`FromStr`].
    ///
    /// # Errors
    /// If it is no `T`.
    #[track_caller]
    pub fn parse<T: FromStr<Err: fmt::Display>>(&self, position: usize) -> Result<T> {
        let arg = self.arg(position);
        Ok(arg.parse().map_err(|error| format!("`{arg}` cannot be read: {error}"))?)
    }

    /// The rows of the table under it, the heading included. There is at least one, and all are equally long.
    ///
    /// # Errors
    /// If it has no table.
    pub fn table(&self) -> Result<&[Vec<String>]> {
        if self.table.is_empty() { Err("this step needs a table under it".into()) } else { Ok(&self.table) }
    }

    /// The doc string under it.
    ///
    /// # Errors
    /// If it has none.
    pub fn doc_string(&self) -> Result<&str> {
        Ok(self.doc_string.as_deref().ok_or("this step needs a doc string under it")?)
    }

    /// The folder of its feature file, for finding fixtures.
    #[must_use]
    pub fn folder(&self) -> &Path {
        let folder = Path::new(&self.location.file).parent().filter(|folder| !folder.as_os_str().is_empty());
        folder.unwrap_or(Path::new("."))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.keyword, self.text)
    }
}
