//! Asks an MCP server, over stdio or HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use serde_json::{Value as Json, json};

use super::Pipes;
use super::headers::value_of;
use crate::wire::protocols::content::{Content, MAX_BODY_BYTES};
use crate::wire::protocols::http::{Body, Upstream, is_event_stream};

/// The last revision that begins with `initialize`, and the first that has each request speak for itself.
const HANDSHAKE_REVISION: &str = "2025-11-25";
const STATELESS_REVISION: &str = "2026-07-28";
/// How long an answer on a stream is waited for.
const STREAMED_ANSWER: Duration = Duration::from_secs(5);

pub enum Server {
    Stdio(Arc<Pipes>),
    /// With the endpoint's path, and the headers for each request.
    Http(Box<Upstream>, Uri, HeaderMap),
    /// HTTP+SSE, the transport of 2024: where requests are posted, and the stream on which their answers come.
    Streamed(Box<Server>, Box<tokio::sync::Mutex<EventStream>>),
}

/// A request of retrial's own, with an id that no client uses.
fn request(method: &str, params: Json) -> Json {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let id = format!("retrial-{}", COUNT.fetch_add(1, Ordering::Relaxed));
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

impl Server {
    /// Sends a request, over HTTP with these `further` headers, and gives the whole answer.
    pub async fn ask(&self, method: &str, params: Json, further: HeaderMap) -> Result<Content, String> {
        self.send(&request(method, params), further).await.map(|(answer, _)| answer)
    }

    /// If it answers on a `stream` at another path: a session of our own, as an answer must not go to its client.
    pub async fn beside_stream(&self, stream: Option<Uri>) -> Option<Client> {
        let Self::Http(upstream, uri, headers) = self else { return None };
        let mut request = Request::new(Body::default());
        (*request.uri_mut(), *request.headers_mut()) = (stream.filter(|it| it != uri)?, headers.clone());
        [CONTENT_LENGTH, CONTENT_TYPE, ACCEPT_ENCODING]
            .iter()
            .for_each(|name| drop(request.headers_mut().remove(name)));
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let response = upstream.send(request).await.ok().filter(|it| is_event_stream(it.headers()))?;
        let mut events = EventStream { body: response.into_body(), ..EventStream::default() };
        let endpoint = events.next().await.ok()?.outline.as_str()?.trim().parse().ok()?;
        let posts = Self::Http(upstream.clone(), endpoint, headers.clone());
        Client::connect(Self::Streamed(posts.into(), Box::new(events.into()))).await.ok()
    }

    /// Sends `message`. Gives its answer, which is empty for a notification, and the session that the server names.
    async fn send(&self, message: &Json, further: HeaderMap) -> Result<(Content, Option<HeaderValue>), String> {
        let (upstream, uri, headers) = match self {
            Self::Stdio(pipes) => {
                let line = format!("{message}\n").into();
                if message["id"].is_null() {
                    pipes.send(line);
                    return Ok((Content::default(), None));
                }
                let answer = pipes.exchange(&message["id"], line).await.ok().ok_or("the server closed its output")?;
                return Ok((answer.content, None));
            }
            Self::Streamed(posts, events) => {
                let (mut events, posted) = (events.lock().await, Box::pin(posts.send(message, further)).await);
                while !message["id"].is_null() {
                    let event = events.next().await?;
                    if event.get("id") == message["id"] {
                        return Ok((event, None));
                    }
                }
                return posted;
            }
            Self::Http(upstream, uri, headers) => (upstream, uri, headers),
        };
        let mut request = Request::new(Body::of(message.to_string()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, uri.clone(), headers.clone());
        let headers = request.headers_mut();
        [CONTENT_LENGTH, CONTENT_ENCODING, ACCEPT_ENCODING].iter().for_each(|name| drop(headers.remove(name)));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        for (name, value) in [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])] {
            headers.remove(name);
            value.as_str().into_iter().for_each(|text| drop(headers.insert(name, value_of(text))));
        }
        headers.extend(further);
        let mut response = upstream.send(request).await.map_err(|failure| failure.text)?;
        let answer = read_answer(&mut response).await.map_err(|error| error.to_string())?;
        let answer = answer.or(message["id"].is_null().then(Content::default));
        let answer = answer.ok_or_else(|| format!("status {}, and no answer", response.status().as_u16()))?;
        Ok((answer, response.headers().get("mcp-session-id").cloned()))
    }
}

/// Reads a response up to the JSON-RPC answer in it. None if it has none, or the server first asks something itself.
pub async fn read_answer(response: &mut Response<Body>) -> hyper::Result<Option<Content>> {
    let is_answer = |message: &Content| ["result", "error"].iter().any(|name| !message.get(name).is_null());
    if !is_event_stream(response.headers()) {
        while response.body_mut().read_on().await? {}
        return Ok(Some(response.body().content(response.headers())).filter(is_answer));
    }
    let (mut events, mut length) = (Events::default(), 0);
    while length <= MAX_BODY_BYTES && response.body_mut().read_on().await? {
        let piece = &response.body().bytes()[length..];
        length += piece.len();
        if let Some(message) = events.read(piece).find(|message| !message.get("id").is_null()) {
            return Ok(Some(message).filter(is_answer));
        }
    }
    Ok(None)
}

/// A stream of events that is read one at a time.
#[derive(Default)]
pub struct EventStream {
    body: Body,
    events: Events,
    seen: usize,
}

impl EventStream {
    async fn next(&mut self) -> Result<Content, String> {
        loop {
            while let Some(byte) = self.body.bytes().get(self.seen..=self.seen) {
                self.seen += 1;
                if let Some(event) = self.events.read(byte).next() {
                    return Ok(event);
                }
            }
            let more = tokio::time::timeout(STREAMED_ANSWER, self.body.read_on()).await;
            matches!(more, Ok(Ok(true))).then_some(()).ok_or("the server's stream has no answer")?;
        }
    }
}

/// A reader of server-sent events whose data is JSON.
#[derive(Default)]
struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
    is_after_return: bool,
}

impl Events {
    /// The events that `piece` completes.
    fn read(&mut self, piece: &[u8]) -> impl Iterator<Item = Content> {
        piece.iter().filter_map(|byte| {
            match (byte, std::mem::replace(&mut self.is_after_return, *byte == b'\r')) {
                (b'\n', true) => {}
                (b'\n' | b'\r', _) if self.line.is_empty() => {
                    return Some(Content::of_plain(std::mem::take(&mut self.data).into(), ""))
                        .filter(|it| !it.outline.is_null());
                }
                (b'\n' | b'\r', _) => {
                    self.data.extend(std::mem::take(&mut self.line).strip_prefix(b"data:").unwrap_or_default())
                }
                _ => self.line.push(*byte),
            }
            None
        })
    }
}

/// The client of a server that is under test.
pub struct Client {
    pub server: Server,
    /// What each request says about its client, if the server has no handshake.
    meta: Option<Json>,
}

impl Client {
    pub async fn connect(mut server: Server) -> Result<Self, String> {
        let client = json!({ "name": "retrial", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": HANDSHAKE_REVISION, "capabilities": {}, "clientInfo": client });
        let (answer, session) = server.send(&request("initialize", hello), HeaderMap::new()).await?;
        let agreed = answer.text("result.protocolVersion");
        if let Server::Http(.., headers) = &mut server {
            let revision =
                agreed.as_deref().unwrap_or(STATELESS_REVISION).parse().map_err(|_| "the server names no revision")?;
            headers.insert("mcp-protocol-version", revision);
            session.into_iter().for_each(|session| drop(headers.insert("mcp-session-id", session)));
        }
        if agreed.is_some() {
            server.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }), HeaderMap::new()).await?;
            return Ok(Self { server, meta: None });
        }
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": STATELESS_REVISION,
            "io.modelcontextprotocol/clientInfo": client,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        Ok(Self { server, meta: Some(meta) })
    }

    /// The `tools/call` for `tool`, without its id.
    pub fn call(&self, tool: &str, arguments: Json) -> Json {
        let mut call = json!({ "params": { "name": tool, "arguments": arguments } });
        if let Some(meta) = &self.meta {
            call["params"]["_meta"] = meta.clone();
        }
        call
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::Events;

    proptest! {
        #[test]
        fn events_are_the_same_however_they_are_cut(text in ".*", end in "\n|\r\n|\r", size in 1..40_usize) {
            let stream = format!(": hi{end}{end}event: message{end}data: {{\"id\":{end}data:{}}}{end}{end}", json!(text));
            let mut events = Events::default();
            let read: Vec<_> = stream.as_bytes().chunks(size).flat_map(|piece| events.read(piece).map(|it| it.outline).collect::<Vec<_>>()).collect();
            prop_assert_eq!(read, [json!({ "id": text })]);
        }
    }
}
