//! OpenAI's responses.

use serde_json::{Value as Json, json};

use super::{Dialect, Entry, Heading, Said, ToolCall, items, parsed, string, text_of};

pub(super) struct Responses;

fn add(said: &mut Said, item: &Json) {
    if item["type"] == "function_call" {
        let (id, name) = (string(&item["call_id"]), string(&item["name"]));
        said.calls.push(ToolCall { id, name, arguments: parsed(&item["arguments"]) });
    } else if item["role"] == "assistant" {
        said.text += &text_of(&item["content"]);
    }
}

fn text_part(text: &str) -> Json {
    json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] })
}

impl Dialect for Responses {
    fn conversation(&self, request: &Json) -> Vec<Entry> {
        let mut entries = Vec::from_iter(request["input"].as_str().map(|text| Entry::Prompt(text.to_owned())));
        for item in items(&request["input"]) {
            if item["role"] == "user" {
                entries.push(Entry::Prompt(text_of(&item["content"])));
            } else if item["type"] == "function_call_output" {
                entries.push(Entry::Result { is_error: false });
            } else if let Some(Entry::Said(said)) = entries.last_mut() {
                add(said, item);
            } else if item["role"] == "assistant" || item["type"] == "function_call" {
                entries.push(Entry::Said(self.read(&[json!({ "output": [item] })])));
            }
        }
        entries
    }

    fn read(&self, documents: &[Json]) -> Said {
        let (mut said, last) = (Said::default(), documents.last().unwrap_or(&Json::Null));
        items(&last["output"]).chain(items(&last["response"]["output"])).for_each(|item| add(&mut said, item));
        said
    }

    fn write(&self, said: &Said, heading: &Heading<'_>) -> Json {
        let message = (!said.text.is_empty()).then(|| {
            let (id, content) = (format!("msg_{}", heading.id), [text_part(&said.text)]);
            json!({ "type": "message", "id": id, "role": "assistant", "status": "completed", "content": content })
        });
        let calls = said.calls.iter().map(|call| {
            let (id, arguments) = (format!("fc_{}", call.id), call.arguments.to_string());
            json!({ "type": "function_call", "id": id, "call_id": call.id, "name": call.name, "arguments": arguments, "status": "completed" })
        });
        json!({
            "id": heading.id, "object": "response", "created_at": 0, "status": "completed", "model": heading.model,
            "output": message.into_iter().chain(calls).collect::<Json>(), "error": null, "incomplete_details": null,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "usage": {
                "input_tokens": 1, "input_tokens_details": { "cached_tokens": 0 },
                "output_tokens": 1, "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": 2,
            },
        })
    }

    fn stream(&self, said: &Said, heading: &Heading<'_>) -> Vec<Json> {
        let whole = self.write(said, heading);
        let begun = |mut json: Json, part: &str, empty: Json| {
            (json["status"], json[part]) = ("in_progress".into(), empty);
            json
        };
        let mut events = vec![("created", json!({ "response": begun(whole.clone(), "output", json!([])) }))];
        for (index, item) in items(&whole["output"]).enumerate() {
            let (text, arguments) = (&said.text, &item["arguments"]);
            let own = match arguments.is_null() {
                true => vec![
                    ("output_item.added", json!({ "item": begun(item.clone(), "content", json!([])) })),
                    ("content_part.added", json!({ "content_index": 0, "part": text_part("") })),
                    ("output_text.delta", json!({ "content_index": 0, "delta": text, "logprobs": [] })),
                    ("output_text.done", json!({ "content_index": 0, "text": text, "logprobs": [] })),
                    ("content_part.done", json!({ "content_index": 0, "part": text_part(text) })),
                ],
                false => vec![
                    ("output_item.added", json!({ "item": begun(item.clone(), "arguments", json!("")) })),
                    ("function_call_arguments.delta", json!({ "delta": arguments })),
                    ("function_call_arguments.done", json!({ "name": item["name"], "arguments": arguments })),
                ],
            };
            for (name, mut event) in own.into_iter().chain([("output_item.done", json!({ "item": item }))]) {
                (event["output_index"], event["item_id"]) = (index.into(), item["id"].clone());
                events.push((name, event));
            }
        }
        events.push(("completed", json!({ "response": whole })));
        let numbered = |(number, (name, mut event)): (usize, (&str, Json))| {
            (event["type"], event["sequence_number"]) = (format!("response.{name}").into(), number.into());
            event
        };
        events.into_iter().enumerate().map(numbered).collect()
    }
}
