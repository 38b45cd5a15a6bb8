//! The scripted agent: a table of ops, run in order in place of a model.

mod ops;
mod script;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use serde::{Deserialize, Serialize};

use self::ops::{BUILT_IN, Workspace};
pub use self::script::Script;
use super::{Result, at_once, error_text, listed};

const RESULTS_FILE: &str = "behaviour-results.json";

type Running<'a> = Pin<Box<dyn Future<Output = Result> + Send + 'a>>;
type Guard<'a> = Box<dyn Fn(&str, &[String]) -> Result + Send + Sync + 'a>;

/// Stands in for a model: runs a [`Script`] against the real tools, and carries on after an op that fails.
///
/// | Built-in op | Arguments | Succeeds if |
/// |---|---|---|
/// | `read_file` | path | The file can be read. |
/// | `write_fixture` | path, fixture | The fixture is copied to the path. |
/// | `url_get` | url | A GET of the `http://` address answers with a 2xx status. |
/// | `assert_env` | name, and perhaps a value | The variable is not empty, or has the value. |
/// | `assert_file` | path, and perhaps a text | The file exists, and contains the text. |
/// | `assert_json` | path, field, and perhaps a value | The file has the field, such as `labels.0`, with the value. |
///
/// ```
/// use retrial_cli::behave::{Agent, Script};
///
/// # let folder = tempfile::tempdir()?;
/// let script = Script::new(folder.path())
///     .op("peek at the secrets", "read_file", ["secrets.txt"])
///     .op("pay", "pay", ["5"]);
/// let agent = Agent::new(folder.path()).op("pay", |args| {
///     let euros: u32 = args[0].parse()?;
///     if euros > 10 { Err("over the limit".into()) } else { Ok(()) }
/// });
///
/// let results = agent.run(&script)?;
/// assert!(!results.operations[0].success && results.operations[1].success);
/// # retrial_cli::behave::Result::Ok(())
/// ```
#[must_use]
pub struct Agent<'a> {
    folder: PathBuf,
    variables: BTreeMap<String, String>,
    ops: BTreeMap<String, Op<'a>>,
    guards: Vec<Guard<'a>>,
}

struct Op<'a> {
    is_async: bool,
    start: Box<dyn Fn(Vec<String>) -> Running<'a> + Send + Sync + 'a>,
}

/// What an agent did. It is also the content of `behaviour-results.json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// One for each row of the script.
    pub operations: Vec<OpResult>,
}

/// What came of one op.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpResult {
    /// The row's description.
    pub description: String,
    /// Whether the op succeeded.
    pub success: bool,
    /// Why it did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Results {
    /// Reads what an agent left in `folder`, perhaps from another process.
    ///
    /// # Errors
    /// If no agent has finished there.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join(RESULTS_FILE);
        let bytes = fs::read(&path).map_err(|error| format!("`{}` cannot be read: {error}", path.display()))?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl<'a> Agent<'a> {
    /// An agent that works in `folder`: relative paths start there, and its results are written there.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), variables: BTreeMap::new(), ops: BTreeMap::new(), guards: Vec::new() }
    }

    /// Gives `assert_env` a variable on top of this process's, for an agent that has no process of its own.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Asks `guard` before every op, built in or added, with the op's name and arguments. If it returns an error, the
    /// op fails with that error and does not run. This is how the built-in ops come to obey an agent's scopes.
    ///
    /// With several guards, an op runs only if all of them let it.
    pub fn guard(mut self, guard: impl Fn(&str, &[String]) -> Result + Send + Sync + 'a) -> Self {
        self.guards.push(Box::new(guard));
        self
    }

    /// Adds an op, or replaces a built-in one. It gets the row's arguments.
    pub fn op(self, name: &str, op: impl Fn(&[String]) -> Result + Send + Sync + 'a) -> Self {
        self.with(name, Op { is_async: false, start: Box::new(move |args| Box::pin(std::future::ready(op(&args)))) })
    }

    /// Like [`op`](Self::op), for a tool that is async. It needs [`run_async`](Self::run_async).
    pub fn op_async<F>(self, name: &str, op: impl Fn(Vec<String>) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = Result> + Send + 'a,
    {
        self.with(name, Op { is_async: true, start: Box::new(move |args| Box::pin(op(args))) })
    }

    fn with(mut self, name: &str, op: Op<'a>) -> Self {
        self.ops.insert(name.to_owned(), op);
        self
    }

    /// Runs every op of `script` in order, and writes `behaviour-results.json`.
    ///
    /// # Errors
    /// Before any op runs, if the script is empty, names an unknown op, or gives a built-in one arguments that it
    /// cannot take. Afterwards, if the results cannot be written. An op that fails is no error.
    pub fn run(&self, script: &Script) -> Result<Results> {
        match script.rows.iter().find(|row| self.ops.get(&row.op).is_some_and(|op| op.is_async)) {
            Some(row) => Err(format!("the op `{}` is async, so the script needs `run_async`", row.op).into()),
            None => at_once(self.run_async(script)),
        }
    }

    /// Like [`run`](Self::run), for a script with async ops. The built-in ones still block.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub async fn run_async(&self, script: &Script) -> Result<Results> {
        self.check(script)?;
        let path = self.folder.join(RESULTS_FILE);
        let unwritable = |error| format!("`{}` cannot be written: {error}", path.display());
        fs::create_dir_all(&self.folder).map_err(unwritable)?;
        // If this run is cut short, an earlier one's results must not pass for its own.
        let _ = fs::remove_file(&path);

        let workspace = Workspace { folder: &self.folder, fixtures: &script.fixtures, variables: &self.variables };
        let mut results = Results::default();
        for row in &script.rows {
            let permission = self.guards.iter().try_for_each(|guard| guard(&row.op, &row.args));
            let outcome = match (permission, self.ops.get(&row.op)) {
                (Err(refusal), _) => Err(refusal),
                (Ok(()), Some(op)) => (op.start)(row.args.clone()).await,
                (Ok(()), None) => workspace.run(&row.op, &row.args),
            };
            let (description, error) = (row.description.clone(), outcome.err().map(error_text));
            results.operations.push(OpResult { description, success: error.is_none(), error });
        }
        fs::write(&path, crate::files::to_json(&results)).map_err(unwritable)?;
        Ok(results)
    }

    /// A mistake in the script must not pass for an op that was rightly refused.
    fn check(&self, script: &Script) -> std::result::Result<(), String> {
        if script.rows.is_empty() {
            return Err("the script is empty: give it at least one op".to_owned());
        }
        for row in script.rows.iter().filter(|row| !self.ops.contains_key(&row.op)) {
            let Some(op) = BUILT_IN.iter().find(|op| op.name == row.op) else {
                let known = BUILT_IN.iter().map(|op| op.name).chain(self.ops.keys().map(String::as_str));
                return Err(format!("unknown op `{}`; the ops are {}", row.op, listed(known)));
            };
            op.check(&row.args, &script.fixtures).map_err(|cause| format!("in \"{}\": {cause}", row.description))?;
        }
        Ok(())
    }
}
