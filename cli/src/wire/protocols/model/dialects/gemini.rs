//! Gemini's generated content.

use serde_json::{Value as Json, json};

use super::{Dialect, Entry, Heading, Said, ToolCall, items, string, text_of};

pub(super) struct Gemini;

/// Google's APIs take each field in camel case and in snake case.
fn field<'a>(part: &'a Json, names: [&str; 2]) -> Option<&'a Json> {
    names.into_iter().find_map(|name| part.get(name)).filter(|it| !it.is_null())
}

fn said_in(parts: &Json) -> Said {
    let call = |call: &Json| ToolCall {
        id: string(&call["id"]),
        name: string(&call["name"]),
        arguments: call["args"].clone(),
    };
    let calls = items(parts).filter_map(|part| field(part, ["functionCall", "function_call"]));
    Said { text: text_of(parts), calls: calls.map(call).collect() }
}

impl Dialect for Gemini {
    fn conversation(&self, request: &Json) -> Vec<Entry> {
        let entries = |content: &Json| {
            let parts = &content["parts"];
            let results = items(parts).filter_map(|part| field(part, ["functionResponse", "function_response"]));
            match Vec::from_iter(results.map(|it| Entry::Result { is_error: !it["response"]["error"].is_null() })) {
                _ if content["role"] == "model" => vec![Entry::Said(said_in(parts))],
                results if results.is_empty() => vec![Entry::Prompt(text_of(parts))],
                results => results,
            }
        };
        items(&request["contents"]).flat_map(entries).collect()
    }

    fn read(&self, documents: &[Json]) -> Said {
        said_in(&documents.iter().flat_map(|it| items(&it["candidates"][0]["content"]["parts"]).cloned()).collect())
    }

    fn write(&self, said: &Said, heading: &Heading<'_>) -> Json {
        let text = (!said.text.is_empty()).then(|| json!({ "text": said.text }));
        let calls = said
            .calls
            .iter()
            .map(|it| json!({ "functionCall": { "id": it.id, "name": it.name, "args": it.arguments } }));
        let content = json!({ "role": "model", "parts": text.into_iter().chain(calls).collect::<Json>() });
        json!({
            "responseId": heading.id, "modelVersion": heading.model,
            "candidates": [{ "index": 0, "content": content, "finishReason": "STOP" }],
            "usageMetadata": { "promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2 },
        })
    }

    fn stream(&self, said: &Said, heading: &Heading<'_>) -> Vec<Json> {
        vec![self.write(said, heading)]
    }
}
