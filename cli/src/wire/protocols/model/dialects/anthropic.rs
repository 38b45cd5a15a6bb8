//! Anthropic's messages.

use serde_json::{Value as Json, json};

use super::{Dialect, Entry, Heading, Said, ToolCall, items, parsed, string, text_of};

pub(super) struct Anthropic;

fn said_in(content: &Json) -> Said {
    let call = |block: &Json| ToolCall {
        id: string(&block["id"]),
        name: string(&block["name"]),
        arguments: block["input"].clone(),
    };
    Said {
        text: text_of(content),
        calls: items(content).filter(|block| block["type"] == "tool_use").map(call).collect(),
    }
}

impl Dialect for Anthropic {
    fn call_prefix(&self) -> &'static str {
        "toolu"
    }

    fn conversation(&self, request: &Json) -> Vec<Entry> {
        let entries = |message: &Json| {
            let content = &message["content"];
            let result = |block: &Json| Entry::Result { is_error: block["is_error"] == true };
            match Vec::from_iter(items(content).filter(|block| block["type"] == "tool_result").map(result)) {
                _ if message["role"] == "assistant" => vec![Entry::Said(said_in(content))],
                results if results.is_empty() => vec![Entry::Prompt(text_of(content))],
                results => results,
            }
        };
        items(&request["messages"]).flat_map(entries).collect()
    }

    fn read(&self, documents: &[Json]) -> Said {
        let block = |start: &Json| {
            let own =
                documents.iter().filter(|it| it["type"] == "content_block_delta" && it["index"] == start["index"]);
            let joined = |part: &str| own.clone().map(|it| string(&it["delta"][part])).collect::<String>();
            let mut block = start["content_block"].clone();
            block["text"] = joined("text").into();
            if let input @ Json::Object(_) = parsed(&joined("partial_json").into()) {
                block["input"] = input;
            }
            block
        };
        let streamed = documents.iter().filter(|it| it["content_block"].is_object()).map(block);
        said_in(&documents.iter().flat_map(|it| items(&it["content"]).cloned()).chain(streamed).collect())
    }

    fn write(&self, said: &Said, heading: &Heading<'_>) -> Json {
        let text = (!said.text.is_empty()).then(|| json!({ "type": "text", "text": said.text }));
        let calls = said
            .calls
            .iter()
            .map(|it| json!({ "type": "tool_use", "id": it.id, "name": it.name, "input": it.arguments }));
        json!({
            "id": heading.id, "type": "message", "role": "assistant", "model": heading.model,
            "content": text.into_iter().chain(calls).collect::<Json>(),
            "stop_reason": if said.calls.is_empty() { "end_turn" } else { "tool_use" }, "stop_sequence": null,
            "usage": { "input_tokens": 1, "output_tokens": 1 },
        })
    }

    fn stream(&self, said: &Said, heading: &Heading<'_>) -> Vec<Json> {
        let mut message = self.write(said, heading);
        let (content, stop_reason) =
            (std::mem::replace(&mut message["content"], json!([])), message["stop_reason"].take());
        let mut events = vec![json!({ "type": "message_start", "message": message })];
        for (index, block) in items(&content).enumerate() {
            let mut start = block.clone();
            let delta = match block["type"] == "text" {
                true => json!({ "type": "text_delta", "text": std::mem::replace(&mut start["text"], json!("")) }),
                false => {
                    let input = std::mem::replace(&mut start["input"], json!({}));
                    json!({ "type": "input_json_delta", "partial_json": input.to_string() })
                }
            };
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let delta = json!({ "stop_reason": stop_reason, "stop_sequence": null });
        events.push(json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": 1 } }));
        events.push(json!({ "type": "message_stop" }));
        events
    }
}
