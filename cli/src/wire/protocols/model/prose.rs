//! Which arguments of a tool call a model words freely.

use serde_json::Value as Json;

use crate::model::wording::LEAD_IN;

/// These hold words that a machine reads.
const CODE: [&str; 8] = ["command", "cmd", "script", "code", "sql", "path", "file_path", "expression"];

/// `arguments` with their prose in other words. A text that `tools`, the request's schemas, spell out is a constant.
pub(super) fn reworded(arguments: &Json, tools: &str) -> Json {
    match arguments {
        Json::String(text) if is_prose(text) && !tools.contains(&arguments.to_string()) => {
            format!("{LEAD_IN}{text}").into()
        }
        Json::Array(items) => items.iter().map(|item| reworded(item, tools)).collect(),
        Json::Object(fields) => {
            let own =
                |name: &str, value: &Json| if CODE.contains(&name) { value.clone() } else { reworded(value, tools) };
            fields.iter().map(|(name, value)| (name.clone(), own(name, value))).collect()
        }
        other => other.clone(),
    }
}

/// A name, an address or a date has no later word without a capital or a digit.
fn is_prose(text: &str) -> bool {
    let is_plain_word = |word: &str| {
        let word = word.trim_end_matches(['.', ',', '!', '?', ':']);
        !word.is_empty() && word.chars().all(|it| it.is_alphabetic() && !it.is_uppercase())
    };
    text.split_whitespace().skip(1).any(is_plain_word) && !text.contains(['{', '=', '|', '*'])
}
