//! OpenAI's chat completions.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::{Dialect, Entry, Heading, Said, ToolCall, items, parsed, string, text_of};

pub(super) struct Chat;

/// What these messages, or these pieces of one, say together.
fn said_in<'a>(pieces: impl Iterator<Item = &'a Json>) -> Said {
    let (mut text, mut calls) = (String::new(), BTreeMap::<u64, [String; 3]>::new());
    for piece in pieces {
        text += &text_of(&piece["content"]);
        for (call, position) in items(&piece["tool_calls"]).zip(0..) {
            let [id, name, arguments] = calls.entry(call["index"].as_u64().unwrap_or(position)).or_default();
            let function = &call["function"];
            for (whole, part) in [(id, &call["id"]), (name, &function["name"])].into_iter().filter(|it| it.0.is_empty())
            {
                *whole = string(part);
            }
            *arguments += &string(&function["arguments"]);
        }
    }
    let call = |[id, name, arguments]: [String; 3]| ToolCall { id, name, arguments: parsed(&arguments.into()) };
    Said { text, calls: calls.into_values().map(call).collect() }
}

fn message(said: &Said) -> Json {
    let call = |(call, index): (&ToolCall, u32)| {
        let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
        json!({ "index": index, "id": call.id, "type": "function", "function": function })
    };
    let mut message = json!({ "role": "assistant", "content": Some(&said.text).filter(|it| !it.is_empty()) });
    if !said.calls.is_empty() {
        message["tool_calls"] = said.calls.iter().zip(0..).map(call).collect();
    }
    message
}

fn envelope(heading: &Heading<'_>, object: &str, choice: Json) -> Json {
    let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2 });
    let usage = Some(usage).filter(|_| !choice["finish_reason"].is_null());
    json!({ "id": heading.id, "object": object, "created": 0, "model": heading.model, "choices": [choice], "usage": usage })
}

fn finish_reason(said: &Said) -> &'static str {
    if said.calls.is_empty() { "stop" } else { "tool_calls" }
}

impl Dialect for Chat {
    fn conversation(&self, request: &Json) -> Vec<Entry> {
        let entry = |message: &Json| match message["role"].as_str()? {
            "user" => Some(Entry::Prompt(text_of(&message["content"]))),
            "assistant" => Some(Entry::Said(said_in([message].into_iter()))),
            "tool" => Some(Entry::Result { is_error: false }),
            _ => None,
        };
        items(&request["messages"]).filter_map(entry).collect()
    }

    fn read(&self, documents: &[Json]) -> Said {
        said_in(documents.iter().flat_map(|it| ["message", "delta"].map(|part| &it["choices"][0][part])))
    }

    fn write(&self, said: &Said, heading: &Heading<'_>) -> Json {
        envelope(
            heading,
            "chat.completion",
            json!({ "index": 0, "message": message(said), "finish_reason": finish_reason(said) }),
        )
    }

    fn stream(&self, said: &Said, heading: &Heading<'_>) -> Vec<Json> {
        let chunk = |delta: Json, end: Option<&str>| {
            envelope(heading, "chat.completion.chunk", json!({ "index": 0, "delta": delta, "finish_reason": end }))
        };
        vec![chunk(message(said), None), chunk(json!({}), Some(finish_reason(said)))]
    }

    fn trailer(&self) -> &'static str {
        "data: [DONE]\n\n"
    }
}
