//! Lengths of time, as the file gives them.

use std::time::Duration;

use serde::Deserialize;
use toml::Value;

/// A length of time, such as `"1h 30m"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Length(pub Duration);

impl TryFrom<Value> for Length {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let length = value.as_str().and_then(crate::model::parse_length);
        length.map(Self).ok_or("this is no length of time; write it with its unit, such as \"200ms\" or \"2m\"")
    }
}
