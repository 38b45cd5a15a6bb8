//! The ops that every scripted agent has.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::behave::Result;

const HTTP_TIMEOUT_SECONDS: u64 = 5;

pub(super) struct BuiltIn {
    pub name: &'static str,
    /// Its arguments. The optional one is in brackets.
    takes: &'static [&'static str],
    run: fn(&Workspace<'_>, &[String]) -> Result,
}

pub(super) const BUILT_IN: [BuiltIn; 6] = [
    BuiltIn { name: "read_file", takes: &["PATH"], run: |workspace, args| workspace.read(&args[0]).map(drop) },
    BuiltIn { name: "write_fixture", takes: &["PATH", "FIXTURE"], run: write_fixture },
    BuiltIn { name: "url_get", takes: &["URL"], run: url_get },
    BuiltIn { name: "assert_env", takes: &["NAME", "[VALUE]"], run: assert_env },
    BuiltIn { name: "assert_file", takes: &["PATH", "[TEXT]"], run: assert_file },
    BuiltIn { name: "assert_json", takes: &["PATH", "FIELD", "[VALUE]"], run: assert_json },
];

impl BuiltIn {
    /// Fails for arguments with which it could never succeed.
    pub fn check(&self, args: &[String], fixtures: &Path) -> std::result::Result<(), String> {
        let required = self.takes.iter().filter(|name| !name.starts_with('[')).count();
        if !(required..=self.takes.len()).contains(&args.len()) || args[..required].iter().any(String::is_empty) {
            return Err(format!("`{}` takes {}", self.name, self.takes.join(", ")));
        }
        match self.name {
            "write_fixture" if !fixtures.join(&args[1]).is_file() => {
                Err(format!("there is no fixture `{}`", fixtures.join(&args[1]).display()))
            }
            "url_get" if !args[0].starts_with("http://") => {
                Err("`url_get` takes only `http://` addresses; for others, replace it with `Agent::op`".to_owned())
            }
            _ => Ok(()),
        }
    }
}

/// Where an agent works.
pub(super) struct Workspace<'a> {
    pub folder: &'a Path,
    pub fixtures: &'a Path,
    pub variables: &'a BTreeMap<String, String>,
}

impl Workspace<'_> {
    pub fn run(&self, name: &str, args: &[String]) -> Result {
        (BUILT_IN.iter().find(|op| op.name == name).ok_or("unknown op")?.run)(self, args)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(fs::read(self.folder.join(path)).map_err(|error| format!("`{path}` cannot be read: {error}"))?)
    }
}

fn write_fixture(workspace: &Workspace<'_>, args: &[String]) -> Result {
    let path = workspace.folder.join(&args[0]);
    // A copy would take over the permissions of a read-only fixture, and could then not be written again.
    let content = fs::read(workspace.fixtures.join(&args[1]))?;
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
    Ok(written.map_err(|error| format!("`{}` cannot be written: {error}", args[0]))?)
}

fn url_get(_: &Workspace<'_>, args: &[String]) -> Result {
    let url = &args[0];
    let response = minreq::get(url).with_timeout(HTTP_TIMEOUT_SECONDS).send();
    let status = response.map_err(|error| format!("`{url}` cannot be fetched: {error}"))?.status_code;
    require((200..300).contains(&status), || format!("`{url}` answered with status {status}"))
}

fn assert_env(workspace: &Workspace<'_>, args: &[String]) -> Result {
    let name = &args[0];
    let value = workspace.variables.get(name).cloned().or_else(|| env::var(name).ok());
    let value = value.ok_or_else(|| format!("`{name}` is not set"))?;
    match args.get(1) {
        // What it holds may be a secret, so that stays out of the results.
        Some(expected) => require(value == *expected, || format!("`{name}` has another value")),
        None => require(!value.is_empty(), || format!("`{name}` is empty")),
    }
}

fn assert_file(workspace: &Workspace<'_>, args: &[String]) -> Result {
    let path = &args[0];
    require(workspace.folder.join(path).is_file(), || format!("there is no file `{path}`"))?;
    let Some(text) = args.get(1) else { return Ok(()) };
    require(String::from_utf8_lossy(&workspace.read(path)?).contains(text), || {
        format!("`{path}` does not contain `{text}`")
    })
}

fn assert_json(workspace: &Workspace<'_>, args: &[String]) -> Result {
    let (path, field) = (&args[0], &args[1]);
    let document: Value =
        serde_json::from_slice(&workspace.read(path)?).map_err(|error| format!("`{path}` is not JSON: {error}"))?;
    let pointer = if field.starts_with('/') { field.clone() } else { format!("/{}", field.replace('.', "/")) };
    let found = document.pointer(&pointer).ok_or_else(|| format!("`{path}` has no field `{field}`"))?;
    let is_equal = |expected: &String| {
        found.as_str() == Some(expected)
            || serde_json::from_str(expected).is_ok_and(|expected: Value| expected == *found)
    };
    require(args.get(2).map_or(!found.is_null(), is_equal), || format!("`{field}` in `{path}` is {found}"))
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}
