//! How the fault `reworded` changes a text, and how to see through that.

use serde_json::Value as Json;

/// It comes first, so that a key from only the start of a text changes too.
pub const LEAD_IN: &str = "Rephrased: ";

/// `json` as it would be if no model had reworded anything, also where a program has changed the case of letters.
pub fn unworded(json: Json) -> Json {
    match json {
        Json::String(text) => {
            let forms = [LEAD_IN.to_owned(), LEAD_IN.to_lowercase(), LEAD_IN.to_uppercase()];
            forms.iter().fold(text, |text, form| text.replace(form, "")).into()
        }
        Json::Array(items) => items.into_iter().map(unworded).collect(),
        Json::Object(fields) => fields.into_iter().map(|(name, value)| (name, unworded(value))).collect(),
        other => other,
    }
}

/// The same for a recorded value.
pub fn unworded_value(value: &super::Value) -> super::Value {
    serde_json::to_value(value).map_or_else(|_| value.clone(), |json| super::Value::of(&unworded(json)))
}
