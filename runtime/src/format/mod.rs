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
    /// It is not text.
    NotText,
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

/// Reads a trace as people save it: with a byte-order mark, in UTF-16, or with unknown fields.
pub fn read_trace(bytes: &[u8]) -> Result<Recording, Unreadable> {
    #[derive(Deserialize)]
    struct Header {
        format_version: Option<u64>,
        schema_version: Option<IgnoredAny>,
    }

    let text = decode(bytes).ok_or(Unreadable::NotText)?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(Unreadable::Empty);
    }
    let explain = |error: serde_json::Error| match error.classify() {
        Category::Eof => Unreadable::Truncated(error.line()),
        Category::Data => Unreadable::NotATrace(error.to_string()),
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

/// Text in UTF-8, or in UTF-16 with a byte-order mark, which is kept.
pub fn decode(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            return match str::from_utf8(bytes) {
                // A file that is cut off inside a character is truncated, which the parser will say.
                Err(error) if error.error_len().is_none() => Some(String::from_utf8_lossy(bytes)),
                text => text.ok().map(Into::into),
            };
        }
    };
    String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok().map(Into::into)
}
