//! The headers in which a request over HTTP repeats parts of its body, from the revision 2026-07-28 on.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use serde_json::Value as Json;

const ENCODED: [&str; 2] = ["=?base64?", "?="];

/// `text` as it is if a header can carry that, and else in Base64.
pub fn value_of(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with(ENCODED[0]) && text.ends_with(ENCODED[1]));
    let text = if is_plain { text.to_owned() } else { ENCODED.join(&BASE64_STANDARD.encode(text)) };
    text.try_into().expect("it has only visible characters and spaces")
}

/// An `Mcp-Param-*` header for each of the `arguments` that the tool's `schema` marks with `x-mcp-header`.
pub fn parameter_headers(schema: &Json, arguments: &Json) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
        let name =
            schema["x-mcp-header"].as_str().and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
        match &arguments[field] {
            nested @ Json::Object(_) => headers.extend(parameter_headers(schema, nested)),
            Json::String(text) => headers.extend(name.map(|name| (name, value_of(text)))),
            Json::Null | Json::Array(_) => {}
            plain => headers.extend(name.map(|name| (name, value_of(&plain.to_string())))),
        }
    }
    headers
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn marked_arguments_become_headers_and_odd_text_is_encoded() {
        let marked = |name: &str| json!({ "x-mcp-header": name });
        let schema = json!({ "properties": {
            "region": marked("Region"), "count": marked("Count"), "absent": marked("Absent"), "plain": {},
            "to": { "properties": { "city": marked("City") } },
        } });
        let arguments = json!({ "region": "eu-1", "count": 2, "plain": "x", "to": { "city": "Köln" } });
        let headers = super::parameter_headers(&schema, &arguments);
        let mut found: Vec<_> =
            headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
        found.sort();
        assert_eq!(found, ["mcp-param-city: =?base64?S8O2bG4=?=", "mcp-param-count: 2", "mcp-param-region: eu-1"]);
    }
}
