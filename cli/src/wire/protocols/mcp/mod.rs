//! The Model Context Protocol: which of its messages are calls of sites, and what their results say.
//!
//! Only a few fields are read, from plain JSON, so that every revision of the protocol passes unchanged.

mod headers;
mod server;
mod stdio;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Uri};
use serde_json::{Value as Json, json};

pub(crate) use self::headers::parameter_headers;
pub(crate) use self::server::{Client, Server, read_answer};
pub(crate) use self::stdio::{Pipes, RELAY_PREFIX, StdioProxy, relay};
use crate::model::{HttpRequest, Keys};
use crate::secrets;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::{Awaited, Draft, Reply, Wire};
use crate::wire::protocols::http::{Callee, Http};
use crate::wire::protocols::protocol::{Opening, Peer, Protocol};
use crate::wire::protocols::rule::Facts;

/// A server that has more pages of tools than this is going in circles.
const MAX_PAGES: usize = 100;

#[derive(Default)]
pub(crate) struct Mcp(Tools);

impl Protocol for Mcp {
    fn name(&self) -> &'static str {
        "mcp"
    }

    fn keys(&self) -> &'static [&'static str] {
        &["serve", "tool", "when"]
    }

    fn read_address(&self, text: &str) -> Result<Address, &'static str> {
        Http.read_address(text)
    }

    /// It begins as HTTP does, whose proxy then asks whether it [is spoken](is_spoken).
    fn recognises(&self, _: Opening<'_>) -> bool {
        false
    }

    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>> {
        Some(Arc::new(Callee { address: Some(address?), is_mcp: true, tools: self.0.clone(), ..Callee::default() }))
    }
}

/// Whether an HTTP request is one of MCP, and not of some other use of JSON-RPC.
pub(crate) fn is_spoken(headers: &HeaderMap, body: &Content) -> bool {
    let method = body.text("method").filter(|_| body.get("jsonrpc") == "2.0").unwrap_or_default();
    ["mcp-protocol-version", "mcp-session-id"].iter().any(|name| headers.contains_key(*name))
        || ["initialize", "notifications/initialized", "tools/list", "tools/call"].contains(&&*method)
}

/// What is known of a server's tools.
#[derive(Clone, Default)]
pub(crate) struct Tools(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    by_name: HashMap<String, Json>,
    /// Where a client has last asked for a stream of events.
    stream: Option<Uri>,
}

impl Tools {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes note of a request that is no call.
    pub fn note_request(&self, head: &Parts) {
        if head.method == Method::GET {
            self.known().stream = Some(head.uri.clone());
        }
    }

    /// How the server lists the tool that `call` is for. It is asked, since its client need not have done so.
    pub async fn listing(&self, server: &Server, call: &Content) -> Option<Json> {
        let name = call.text("params.name")?;
        let (known, stream) = (|| self.known().by_name.get(&name).cloned(), self.known().stream.clone());
        let (mut params, own) = (json!({}), server.beside_stream(stream.filter(|_| known().is_none())).await);
        let server = own.as_ref().map_or(server, |client| &client.server);
        if let meta @ Json::Object(_) = call.get("params._meta") {
            params["_meta"] = meta;
        }
        for _ in (0..MAX_PAGES).take_while(|_| known().is_none()) {
            let page = server.ask("tools/list", params.clone(), HeaderMap::new()).await.ok()?;
            page.for_each("result.tools", |tool| {
                self.known().by_name.extend(tool.text("name").zip(Some(tool.outline)))
            });
            let Some(cursor) = page.text("result.nextCursor") else { break };
            params["cursor"] = cursor.into();
        }
        known()
    }

    /// The call that a `tools/call` is, and the position of its rule.
    pub async fn describe(&self, wire: &Wire, server: &Server, call: &Content) -> (Draft, Option<usize>) {
        let exchange = wire.gate.exchange(Awaited::default());
        let hints = self.listing(server, call).await.unwrap_or_default()["annotations"].take();
        drop(exchange);
        let draft = Draft {
            is_write: hints["readOnlyHint"] != true,
            may_repeat: hints["idempotentHint"] == true,
            has_status: matches!(server, Server::Http(..)),
            has_error_reply: true,
            ..draft_of(call)
        };
        let rule = wire.rules.iter().position(|(rule, _)| {
            rule.tool.as_ref() == Some(&draft.name) && wire.fits(&draft.name, rule, &draft.facts)
        });
        (draft, rule)
    }
}

/// What a `tools/call` says by itself.
pub(crate) fn draft_of(call: &Content) -> Draft {
    let (name, arguments) =
        (call.text("params.name").unwrap_or_default(), call.part("params.arguments").unwrap_or_default());
    let request = HttpRequest { method: "POST", path: "", header: &|_| None, field: &|path| arguments.peek(path) };
    Draft {
        key: request.key(),
        keys: Some(Keys::Unknown(format!("tool = {name:?}"))),
        name,
        is_write: true,
        args: Vec::from_iter((!arguments.outline.is_null()).then(|| ("arguments", arguments.outline.clone()))),
        facts: Facts::from([("arguments", arguments.clone()), ("body", arguments)]),
        ..Draft::default()
    }
}

/// Whether a message of the client's is a call. The verdict names what might be one and cannot be read.
pub(crate) fn is_tool_call(wire: &Wire, message: &Content) -> bool {
    if let Some(why) = message.obscurity().filter(|_| !wire.rules.is_empty()) {
        let variable = &wire.name;
        wire.gate.halt(format!(
            "the rules of `{variable}` need to know which tool is called, but a message {why}: have the client send plain JSON"
        ));
    }
    if !message.outline.is_null() && message.get("jsonrpc").is_null() {
        wire.pass_unread("a batch, or a message that is too large or is not JSON-RPC,");
    }
    message.get("method") == "tools/call" && !message.get("id").is_null() && message.text("params.name").is_some()
}

/// The answer with which a tool says that `call` has failed.
pub(crate) fn refusal(call: &Content) -> String {
    let content = json!([{ "type": "text", "text": "injected by retrial" }]);
    let result = json!({ "resultType": "complete", "content": content, "isError": true });
    json!({ "jsonrpc": "2.0", "id": call.get("id"), "result": result }).to_string()
}

/// What the answer to a `tools/call` says.
pub(crate) fn reply_of(answer: &Content) -> Reply {
    let text = answer.text("result.content.0.text");
    let error = match (answer.get("error").is_null(), answer.get("result.isError") == true) {
        (false, _) => Some(answer.text("error.message").unwrap_or_else(|| "the server gave an error".to_owned())),
        (true, true) => Some(text.clone().unwrap_or_else(|| "the tool gave an error".to_owned())),
        (true, false) => None,
    };
    // The tool has done nothing yet, and will be called again with what it asks for.
    let needs_input = answer.get("result.resultType") == "input_required";
    let parsed =
        || Some(text?).map(|text| if text.is_empty() { text.into() } else { Content::of_plain(text.into(), "") });
    let body = answer.part("result.structuredContent").or_else(parsed).unwrap_or_default();
    Reply {
        status: None,
        body: if needs_input { Json::from("input_required").into() } else { body },
        is_applied: error.is_none() && !needs_input,
        error: error.map(|error| secrets::excerpt(error.as_bytes(), 300)),
    }
}

/// Stands for an answer that did not come with its call, or could not be read. The call is taken to have worked.
pub(crate) fn unseen_reply() -> Reply {
    let body = Content::unread(Json::Null, "came on another stream, is too large, or is no JSON-RPC");
    Reply { body, is_applied: true, ..Reply::default() }
}
