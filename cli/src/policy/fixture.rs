//! The files that hold a policy's inputs and expected verdicts.

use std::fs;
use std::path::{Path, PathBuf};

use retrial::{Decision, Value, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use walkdir::{DirEntry, WalkDir};

const SHAPE: &str = r#"write it like {"input": .., "verdict": "deny", "reason": "why"}"#;

pub(super) struct Fixture {
    /// Its path within the folder.
    pub name: String,
    path: PathBuf,
    content: Content,
}

/// A misspelt key is refused, as it would leave something unchecked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    input: serde_json::Value,
    verdict: Decision,
    reason: Option<String>,
    value: Option<serde_json::Value>,
}

impl Fixture {
    /// In the order of their paths. There is at least one.
    pub fn all_in(folder: &Path) -> Result<Vec<Self>, String> {
        const REMEDY: &str = "give a folder of `.json` fixtures";
        // Editors and macOS leave hidden files that end in `.json` too.
        let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let mut fixtures = Vec::new();
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let entry = entry.map_err(|error| format!("`{}` cannot be read: {error}; {REMEDY}", folder.display()))?;
            let is_json = entry.path().extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
            if is_json && entry.depth() > 0 && entry.file_type().is_file() {
                fixtures.push(Self::read(folder, entry.into_path())?);
            }
        }
        if fixtures.is_empty() {
            Err(format!("`{}` holds no fixture; {REMEDY}", folder.display()))
        } else {
            Ok(fixtures)
        }
    }

    fn read(folder: &Path, path: PathBuf) -> Result<Self, String> {
        let refuse = |cause: String| format!("the fixture `{}` {cause}", path.display());
        let bytes =
            fs::read(&path).map_err(|error| refuse(format!("cannot be read: {error}; check its permissions")))?;
        let text =
            crate::files::decode_text(&bytes).ok_or_else(|| refuse("is not text; save it as UTF-8".to_owned()))?;
        let content = serde_json::from_str(&text).map_err(|error| refuse(format!("is not valid: {error}; {SHAPE}")))?;
        let name = path.strip_prefix(folder).unwrap_or(&path).display().to_string();
        Ok(Self { name, path, content })
    }

    pub fn input<T: DeserializeOwned>(&self) -> Result<T, String> {
        T::deserialize(&self.content.input).map_err(|error| {
            let (path, expected) = (self.path.display(), std::any::type_name::<T>());
            format!("the input of the fixture `{path}` does not fit: {error}; make it a `{expected}`")
        })
    }

    /// How `verdict` differs from the expected one, if it does.
    pub fn difference(&self, verdict: Option<&Verdict>) -> Option<String> {
        let Content { verdict: decision, reason, value, .. } = &self.content;
        let expected = in_words(*decision, reason.as_deref());
        let Some(verdict) = verdict else { return Some(format!("expected {expected}, and no gate gave a verdict")) };
        if verdict.decision != *decision || stated(verdict.reason.as_deref()) != stated(reason.as_deref()) {
            return Some(format!(
                "expected {expected}, and got {}",
                in_words(verdict.decision, verdict.reason.as_deref())
            ));
        }
        let value = Value::of(value.as_ref()?);
        let actual = verdict.value.clone().unwrap_or_else(|| Value::of(&()));
        (actual != value).then(|| format!("expected the value {value}, and got {actual}"))
    }
}

fn stated(reason: Option<&str>) -> Option<&str> {
    reason.filter(|reason| !reason.is_empty())
}

fn in_words(decision: Decision, reason: Option<&str>) -> String {
    stated(reason)
        .map_or_else(|| format!("`{decision}` with no reason"), |reason| format!("`{decision}` because {reason:?}"))
}
