//! What a scripted agent is to do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::behave::{Result, Step};

/// The ops for an [`Agent`](super::Agent). It can be serialized, for one that runs in another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Script {
    pub(super) fixtures: PathBuf,
    pub(super) rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Row {
    pub description: String,
    pub op: String,
    pub args: Vec<String>,
}

impl Script {
    /// An empty script, whose `write_fixture` looks in the folder `fixtures`.
    pub fn new(fixtures: impl Into<PathBuf>) -> Self {
        let fixtures = fixtures.into();
        Self { fixtures: std::path::absolute(&fixtures).unwrap_or(fixtures), rows: Vec::new() }
    }

    /// Appends an op.
    pub fn op(mut self, description: &str, op: &str, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        self.rows.push(Row { description: description.to_owned(), op: op.to_owned(), args });
        self
    }

    /// The script in the table under `step`, with fixtures beside its feature file.
    ///
    /// The columns are `description`, `op` and `arguments`, or `args`. Arguments are parted by commas. If one has a
    /// comma of its own, write them as a JSON array of strings.
    ///
    /// # Errors
    /// If there is no such table, or it has no row.
    pub fn from_step(step: &Step) -> Result<Self> {
        let table = step.table()?;
        let column = |names: &[&str]| {
            let found = table[0].iter().position(|heading| names.contains(&heading.to_lowercase().as_str()));
            found.ok_or_else(|| format!("a script's table needs the column `{}`", names[0]))
        };
        let (description, op, args) = (column(&["description"])?, column(&["op"])?, column(&["arguments", "args"])?);
        if table.len() == 1 {
            return Err("the script is empty: give its table at least one row".into());
        }
        let add = |script: Self, row: &Vec<String>| Ok(script.op(&row[description], &row[op], split(&row[args])?));
        table[1..].iter().try_fold(Self::new(step.folder()), add)
    }
}

fn split(cell: &str) -> Result<Vec<String>> {
    match cell.chars().next() {
        None => Ok(Vec::new()),
        Some('[') => {
            Ok(serde_json::from_str(cell).map_err(|error| format!("`{cell}` is no array of strings: {error}"))?)
        }
        Some(_) => Ok(cell.split(',').map(|arg| arg.trim().to_owned()).collect()),
    }
}
