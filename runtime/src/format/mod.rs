//! A trace as JSON. The format extends AgentIdem's, so each tool reads the other's files.
//!
//! A trace that a release saved must open in every later one. Adding a field with a default is
//! safe. Anything else needs a new [`FORMAT_VERSION`], a migration here, and a fixture.

mod layout;
mod wide;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::error::Category;

use self::layout::SavedTrace;
use crate::model::Recording;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u64 = 1;

impl Serialize for Recording {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedTrace::from(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Recording {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SavedTrace::deserialize(deserializer)?.try_into().map_err(serde::de::Error::custom)
    }
}

/// Why a file is no trace.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It holds nothing.
    Empty,
    /// It ends in the middle, on this line.
    Truncated(usize),
    /// It is nested more deeply than any trace.
    TooDeep,
    /// It is not JSON, for this reason.
    NotJson(String),
    /// It has this format version, which is newer than ours.
    Newer(u64),
    /// It is a report.
    Report,
    /// It is JSON of another shape, for this reason.
    NotATrace(String),
}

/// Reads a trace. Fields that it does not know are ignored.
pub fn read_trace(text: &str) -> Result<Recording, Unreadable> {
    #[derive(Deserialize)]
    struct Header {
        format_version: Option<u64>,
        schema_version: Option<IgnoredAny>,
    }

    if text.trim().is_empty() {
        return Err(Unreadable::Empty);
    }
    let explain = |error: serde_json::Error| match error.classify() {
        Category::Eof => Unreadable::Truncated(error.line()),
        Category::Data => Unreadable::NotATrace(error.to_string()),
        // A number that is cut off after its point or its sign counts as invalid, until it gets a digit.
        _ if error.to_string().starts_with("invalid number")
            && serde_json::from_str::<IgnoredAny>(&format!("{text}0")).is_err_and(|it| it.is_eof()) =>
        {
            Unreadable::Truncated(error.line())
        }
        _ if error.to_string().starts_with("recursion limit") => Unreadable::TooDeep,
        _ => Unreadable::NotJson(error.to_string()),
    };
    serde_json::from_str::<IgnoredAny>(text).map_err(explain)?;
    if !text.trim_start().starts_with('{') {
        return Err(Unreadable::NotATrace("it is not a JSON object".to_owned()));
    }
    match serde_json::from_str(text).map_err(explain)? {
        Header { format_version: Some(version), .. } if version > FORMAT_VERSION => Err(Unreadable::Newer(version)),
        Header { format_version: None, schema_version: Some(_) } if text.contains("\"results\"") => {
            Err(Unreadable::Report)
        }
        _ => serde_json::from_str(&wide::quote_wide_integers(text)).map_err(explain),
    }
}
