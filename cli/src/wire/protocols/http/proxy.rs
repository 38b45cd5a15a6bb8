//! The HTTP proxy, and the fake that answers where there is no upstream.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, LOCATION, UPGRADE};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use retrial::__engine::backend::{Answer, Entry};
use serde_json::Value as Json;

use crate::model::{Fault, Premise};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::content::Content;
use crate::wire::protocols::gate::{Awaited, ProxiedCall, Reply, Wire};
use crate::wire::protocols::http::{Body, Upstream, describe, header, is_event_stream, learn_secrets};
use crate::wire::protocols::link::Link;
use crate::wire::protocols::listener::reset;
use crate::wire::protocols::protocol::{Connection, Peer, Pending};
use crate::wire::protocols::rule::Rule;
use crate::wire::protocols::stream::Stream;
use crate::wire::protocols::{mcp, opaque};

/// A reply of unknown length that pauses for this long is a stream, and is passed on as it comes.
const STREAM_PAUSE: Duration = Duration::from_millis(250);
/// If a rule needs a field of it, it gets this long to end instead.
const NEEDED_REPLY: Duration = Duration::from_secs(5);

/// Hears of each request that the fake answers, with its body.
pub(crate) type Recorder = Box<dyn Fn(&Parts, Vec<u8>) + Send + Sync>;

/// What answers a wire's requests.
#[derive(Default)]
pub(crate) struct Callee {
    /// With none, it is the fake.
    pub address: Option<Address>,
    /// Whether its wire carries nothing but MCP, and what is known of its tools.
    pub is_mcp: bool,
    pub tools: mcp::Tools,
    pub recorder: Option<Recorder>,
}

/// One connection of a client's. It has connections of its own to the upstream, which end with it.
struct Proxy {
    wire: Wire,
    callee: Arc<Callee>,
    upstream: Option<Upstream>,
    /// Whether the client takes the proxy for the host that it has asked for.
    is_captured: bool,
    scheme: &'static str,
}

/// A copy of a response, for a stale read.
type Stored = (hyper::http::response::Parts, Vec<u8>);

impl Peer for Callee {
    fn address(&self) -> Address {
        self.address.clone().unwrap_or_else(|| Address::local(0))
    }

    fn serve(self: Arc<Self>, wire: Wire, connection: Connection) -> Pending<'static, io::Result<()>> {
        let Connection { mut client, server, meant } = connection;
        Box::pin(async move {
            if client.ahead.is_empty() && !client.look_ahead().await? {
                return Ok(());
            } else if !client.ahead[0].is_ascii_alphabetic() || client.ahead.starts_with(b"PRI ") {
                wire.pass_unread("what is not HTTP/1, such as TLS or HTTP/2,");
                let address = self.address.as_ref().ok_or_else(reset)?;
                let link = Link::new(client, wire.reach(address, server).await?);
                return opaque::relay(&wire, link, Awaited::at(address)).await;
            }
            let mut upstream = self.address.clone().map(|address| Upstream::new(address, server));
            if let Some((upstream, meant)) = upstream.as_mut().zip(meant.as_ref()) {
                upstream.keeps_host = upstream.address.endpoint() == meant.endpoint();
            }
            let scheme = if client.is_tls { "https" } else { "http" };
            let proxy = Arc::new(Proxy { wire, callee: self, upstream, is_captured: meant.is_some(), scheme });
            let service = service_fn(|request| proxy.clone().handle(request));
            let mut builder = http1::Builder::new();
            builder.preserve_header_case(true).auto_date_header(false).max_headers(1000);
            builder.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(io::Error::other)
        })
    }
}

impl Proxy {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        // A client that has been given an address has the upstream's path from that, and any other has not.
        if let Some(upstream) = self.upstream.as_ref().filter(|it| self.is_captured && !it.keeps_host) {
            let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
            head.uri = format!("{}{path}", upstream.address.path).parse().map_err(io::Error::other)?;
        }
        let mut body = Body::streaming(body);
        while body.read_on().await.map_err(io::Error::other)? {}
        learn_secrets(&head.headers);
        let described = body.content(&head.headers);
        let may_be_mcp = self.is_captured && self.upstream.is_some() && self.wire.rules.is_empty();
        let is_mcp = self.callee.is_mcp || (may_be_mcp && mcp::is_spoken(&head.headers, &described));
        let (draft, rule) = match (is_mcp.then_some(&self.callee.tools), &self.upstream) {
            (Some(tools), Some(upstream)) if mcp::is_tool_call(&self.wire, &described) => {
                let _exchange = self.exchange(false);
                let server = mcp::Server::Http(upstream.clone().into(), head.uri.clone(), head.headers.clone());
                tools.describe(&self.wire, &server, &described).await
            }
            (Some(_), _) => {
                let _exchange = self.exchange(false);
                self.callee.tools.note_request(&head);
                return self.forward(head, body, &Rule::default()).await.map_err(io::Error::other);
            }
            (None, upstream) => {
                describe(&self.wire, upstream.as_ref().map_or("", |it| &it.address.path), &head, described)
            }
        };
        let (call, entry) = self.wire.enter(draft, rule).await;
        match entry {
            Entry::Fail(fault) | Entry::Dead { fault, .. } => {
                call.leave(Some(&fault)).await;
                failure(&fault)
            }
            Entry::Stale(answer) => {
                call.leave(None).await;
                let stored = answer.lock().unwrap_or_else(PoisonError::into_inner).downcast_ref::<Stored>().cloned();
                stored.map(|(head, body)| Response::from_parts(head, Body::of(body))).ok_or_else(reset)
            }
            Entry::Run => self.run(call, head, body, is_mcp).await,
        }
    }

    fn exchange(&self, is_open_ended: bool) -> Option<Box<dyn Send + Sync>> {
        let awaited = self.upstream.as_ref().map(|upstream| Awaited::at(&upstream.address)).unwrap_or_default();
        self.wire.gate.exchange(Awaited { is_open_ended, ..awaited })
    }

    /// Carries out a call that is to reach the upstream.
    async fn run(
        self: Arc<Self>,
        mut call: ProxiedCall,
        head: Parts,
        body: Body,
        is_mcp: bool,
    ) -> io::Result<Response<Body>> {
        let is_get = head.method == Method::GET;
        let (proxy, rule, exchange) = (self.clone(), call.rule.clone(), self.exchange(false));
        // A request that is out lands even if its caller hangs up.
        let fetch = tokio::spawn(async move {
            let _exchange = exchange;
            let mut response = proxy.forward(head, body, &rule).await?;
            let reply = proxy.read(&mut response, &rule, is_mcp).await.map_err(|error| error.to_string())?;
            Ok::<_, String>((response, reply))
        });
        let (response, reply) = match fetch.await? {
            Ok((response, reply)) => (Some(response), reply),
            Err(error) => (None, Reply { error: Some(error), ..Reply::default() }),
        };
        let (head, mut body) = response.map(Response::into_parts).unzip();
        // The call may be held up now, and then the rest of its body is not what its caller waits for.
        let is_streaming = body.as_mut().is_some_and(|body| body.exchange.take().is_some() && !body.is_whole());
        let copied = head.as_ref().zip(body.as_ref()).filter(|it| call.rule.eventually_consistent && it.1.is_whole());
        let answer =
            copied.map(|(head, body)| Arc::new(Mutex::<Stored>::new((head.clone(), body.bytes().to_vec()))) as Answer);
        let fault = call.returned(reply, answer);
        call.leave(fault.as_ref()).await;
        if let Some((head, body)) = head.as_ref().zip(body.as_mut()).filter(|_| is_streaming) {
            body.exchange = self.exchange(is_get && is_event_stream(&head.headers));
        }
        match fault {
            Some(fault) => failure(&fault),
            None => head.zip(body).map(|(head, body)| Response::from_parts(head, body)).ok_or_else(reset),
        }
    }

    /// Reads as much of a response as it takes to say what came of its request.
    async fn read(&self, response: &mut Response<Body>, rule: &Rule, is_mcp: bool) -> hyper::Result<Reply> {
        let status = response.status();
        if is_mcp && status.is_success() {
            let answer = mcp::read_answer(response).await?;
            if answer.is_none() {
                self.wire.gate.qualify(Premise::LateResult.of(&self.wire.name));
            }
            return Ok(answer.as_ref().map_or_else(mcp::unseen_reply, mcp::reply_of));
        }
        if !is_event_stream(response.headers()) {
            let body = response.body_mut();
            body.gather(STREAM_PAUSE).await?;
            if rule.reads_reply() {
                tokio::time::timeout(NEEDED_REPLY, body.gather(NEEDED_REPLY)).await.unwrap_or(Ok(()))?;
            }
        }
        // A form's handler that has done its work answers with one of these two, which lead on to a GET.
        let is_applied = status.is_success() || [StatusCode::FOUND, StatusCode::SEE_OTHER].contains(&status);
        let is_failure = status.is_client_error() || status.is_server_error();
        let body = match status.is_success() || is_failure {
            true => response.body().content(response.headers()),
            false => Content::unread(Json::from(format!("status {}", status.as_u16())), "is a redirect"),
        };
        Ok(Reply {
            status: Some(status.as_u16()),
            body,
            error: is_failure.then(|| format!("status {}", status.as_u16())),
            is_applied,
        })
    }

    async fn forward(&self, head: Parts, body: Body, rule: &Rule) -> Result<Response<Body>, String> {
        let Some(upstream) = &self.upstream else {
            if self.is_captured && rule.reply.is_none() && head.method == Method::GET {
                self.wire.gate.qualify(Premise::EmptyAnswer.of(&self.wire.name));
            }
            self.callee.recorder.iter().for_each(|record| record(&head, body.bytes().to_vec()));
            let reply = match &rule.reply {
                Some(toml::Value::String(text)) => text.clone(),
                Some(table) => serde_json::to_string(table).unwrap_or_default(),
                None => "{}".to_owned(),
            };
            return Ok(answer(rule.status.unwrap_or(200), reply));
        };
        let own_origin = format!("{}://{}", self.scheme, header(&head.headers, HOST));
        let (is_get, mut request) = (head.method == Method::GET, Request::from_parts(head, body));
        let upgrade = request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let mut response = upstream.send(request).await.map_err(|failure| {
            if failure.is_unreachable {
                self.wire.miss(&upstream.origin(), &failure.text);
            }
            failure.text
        })?;
        // A redirect must not lead the program around the proxy.
        let base = format!(
            "{}{}",
            upstream.origin(),
            if self.is_captured && !upstream.keeps_host { &upstream.address.path } else { "" }
        );
        let location = header(response.headers(), LOCATION).strip_prefix(&base).filter(|it| it.starts_with('/'));
        if let Some(location) = location.and_then(|path| HeaderValue::try_from(own_origin + path).ok()) {
            response.headers_mut().insert(LOCATION, location);
        }
        if let Some(client) = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            self.wire.pass_unread("a message of another protocol, such as WebSocket,");
            let (server, wire, awaited) =
                (hyper::upgrade::on(&mut response), self.wire.clone(), Awaited::at(&upstream.address));
            tokio::spawn(async move {
                if let Ok(sides) = tokio::try_join!(client, server) {
                    let [client, server] = <[_; 2]>::from(sides).map(|side| Stream::of(TokioIo::new(side)));
                    let _ = opaque::relay(&wire, Link::new(client, server), awaited).await;
                }
            });
        }
        response.body_mut().exchange = self.exchange(is_get && is_event_stream(response.headers()));
        Ok(response)
    }
}

/// What the caller gets for an injected fault: a reply with a bad status, or a reset.
fn failure(fault: &Fault) -> io::Result<Response<Body>> {
    let status = fault.bad_status().ok_or_else(reset)?;
    Ok(answer(status, r#"{"error":{"message":"injected by retrial"}}"#.to_owned()))
}

fn answer(status: u16, json: String) -> Response<Body> {
    let mut response = Response::new(Body::of(json));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
