//! The Model Context Protocol: which of its messages are calls of sites, and what their results say.
//!
//! Only a few fields are read, from plain JSON, so that every revision of the protocol passes unchanged.

mod server;
mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value as Json, json};

pub(super) use self::server::{Client, Server, read_answer};
pub(super) use self::stdio::{Pipes, RELAY_PREFIX, StdioProxy, relay};
use super::gate::{Draft, Reply, Wire};

/// A server that has more pages of tools than this is going in circles.
const MAX_PAGES: usize = 100;

/// The `annotations` of a server's tools, by name.
#[derive(Clone, Default)]
pub(super) struct Tools(Arc<Mutex<HashMap<String, Json>>>);

impl Tools {
    /// The annotations of the tool that `call` is for. The server is asked, since its client need not have done so.
    pub async fn annotations(&self, server: &Server, call: &Json) -> Option<Json> {
        let tools = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = || tools().get(call["params"]["name"].as_str()?).cloned();
        let mut params = json!({});
        if let Some(meta) = call["params"].get("_meta") {
            params["_meta"] = meta.clone();
        }
        for _ in (0..MAX_PAGES).take_while(|_| known().is_none()) {
            let page = server.ask("tools/list", params.clone()).await.ok()?["result"].take();
            let entry = |tool: &Json| Some((tool["name"].as_str()?.to_owned(), tool["annotations"].clone()));
            tools().extend(page["tools"].as_array()?.iter().filter_map(entry));
            let Some(cursor) = page["nextCursor"].as_str() else { break };
            params["cursor"] = cursor.into();
        }
        known()
    }

    /// The call that a `tools/call` is, and the position of its rule.
    pub async fn describe(&self, wire: &Wire, server: &Server, call: &Json) -> (Draft, Option<usize>) {
        let exchange = wire.gate.exchange(None);
        let hints = self.annotations(server, call).await.unwrap_or_default();
        drop(exchange);
        let draft = Draft {
            is_write: hints["readOnlyHint"] != true,
            may_repeat: hints["idempotentHint"] == true,
            has_status: matches!(server, Server::Http(..)),
            ..draft_of(call)
        };
        let rule = wire
            .rules
            .iter()
            .position(|(rule, _)| rule.tool.as_ref() == Some(&draft.name) && rule.holds_for(&draft.facts));
        (draft, rule)
    }
}

/// What a `tools/call` says by itself.
pub(super) fn draft_of(call: &Json) -> Draft {
    let arguments = &call["params"]["arguments"];
    Draft {
        name: call["params"]["name"].as_str().unwrap_or_default().to_owned(),
        is_write: true,
        facts: json!({ "arguments": arguments, "body": arguments }),
        args: Vec::from_iter((!arguments.is_null()).then(|| ("arguments", arguments.clone()))),
        ..Draft::default()
    }
}

/// Whether a message of the client's is a call. The verdict names what might be one and cannot be read.
pub(super) fn is_tool_call(wire: &Wire, message: &Json) -> bool {
    if !message.is_null() && message.get("jsonrpc").is_none() {
        wire.gate.note(format!(
            "`{}` carried a batch, or a message that is too large or is not JSON-RPC, which was neither counted nor faulted",
            wire.variable
        ));
    }
    message["method"] == "tools/call" && !message["id"].is_null() && message["params"]["name"].is_string()
}

/// What the answer to a `tools/call` says.
pub(super) fn reply_of(answer: Json) -> Reply {
    let (result, text) = (&answer["result"], &answer["result"]["content"][0]["text"]);
    let error = match (answer.get("error"), result["isError"] == true) {
        (Some(error), _) => Some(error["message"].as_str().unwrap_or("the server gave an error")),
        (None, true) => Some(text.as_str().unwrap_or("the tool gave an error")),
        (None, false) => None,
    };
    // The tool has done nothing yet, and will be called again with what it asks for.
    let needs_input = result["resultType"] == "input_required";
    let parsed = text.as_str().map(|text| serde_json::from_str(text).unwrap_or_else(|_| Json::from(text)));
    let body = result.get("structuredContent").cloned().or(parsed).unwrap_or_default();
    Reply {
        status: None,
        body: if needs_input { "input_required".into() } else { body },
        is_applied: error.is_none() && !needs_input,
        error: error.map(|error| crate::console::clipped(&super::secrets::scrub(error), 300)),
    }
}
