//! The HTTP proxy.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, LOCATION, UPGRADE};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use retrial::__engine::backend::{Answer, Entry};

use super::describe::describe;
use super::fake::{self, Fake, Flight};
use super::reply::{self, JSON, response};
use super::{Body, Upstream, header, is_event_stream, learn_secrets};
use crate::model::{ERROR_REPLY, Fault, Habits, Premise, SiteKind};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::{Awaited, ProxiedCall, Reply, Wire};
use crate::wire::protocols::link::Link;
use crate::wire::protocols::listener::reset;
use crate::wire::protocols::model::{Question, Speaker};
use crate::wire::protocols::protocol::{Connection, Peer, Pending};
use crate::wire::protocols::stream::Stream;
use crate::wire::protocols::{mcp, opaque};

/// What answers a wire's requests.
#[derive(Default)]
pub(crate) struct Callee {
    /// With none, it is the fake.
    pub address: Option<Address>,
    pub fake: Fake,
    /// What answers at a model's endpoints, or goes over the answers that come from there.
    pub speaker: Speaker,
    /// Whether its wire carries nothing but MCP, and what is known of its tools.
    pub is_mcp: bool,
    pub tools: mcp::Tools,
}

/// A request that has been read, and what is known of it.
struct Asked {
    head: Parts,
    body: Body,
    habits: Habits,
    /// What the fake knows it by.
    fingerprint: u128,
    is_mcp: bool,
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
        let mut refusal = None;
        let (draft, rule, habits) = match (is_mcp.then_some(&self.callee.tools), &self.upstream) {
            (Some(tools), Some(upstream)) if mcp::is_tool_call(&self.wire, &described) => {
                let _exchange = self.exchange(false);
                let server = mcp::Server::Http(upstream.clone().into(), head.uri.clone(), head.headers.clone());
                let (draft, rule) = tools.describe(&self.wire, &server, &described).await;
                refusal = Some(mcp::refusal(&described));
                (draft, rule, Habits::default())
            }
            (Some(_), Some(upstream)) => {
                let _exchange = self.exchange(false);
                self.callee.tools.note_request(&head);
                return self.forward(upstream, head, body).await.map_err(io::Error::other);
            }
            (_, upstream) => {
                describe(&self.wire, upstream.as_ref().map_or("", |it| &it.address.path), &head, described)
            }
        };
        let own_rule = rule.map(|position| &self.wire.rules[position].0);
        let fingerprint = if self.upstream.is_none() { fake::fingerprint(&head, &draft, own_rule) } else { 0 };
        let (call, entry) = self.wire.enter(draft, rule).await;
        match entry {
            Entry::Fail(fault) | Entry::Dead { fault, .. } => {
                call.leave(Some(&fault)).await;
                failure(&fault, refusal.or(habits.refusal.map(str::to_owned)))
            }
            Entry::Stale(answer) => {
                call.leave(None).await;
                let stored = answer.lock().unwrap_or_else(PoisonError::into_inner).downcast_ref::<Stored>().cloned();
                stored.map(|(head, body)| Response::from_parts(head, Body::of(body))).ok_or_else(reset)
            }
            Entry::Run => self.run(call, Asked { head, body, habits, fingerprint, is_mcp }).await,
        }
    }

    fn exchange(&self, is_open_ended: bool) -> Option<Box<dyn Send + Sync>> {
        let awaited = self.upstream.as_ref().map(|upstream| Awaited::at(&upstream.address)).unwrap_or_default();
        self.wire.gate.exchange(Awaited { is_open_ended, ..awaited })
    }

    /// Carries out a call that is to reach its callee.
    async fn run(self: Arc<Self>, mut call: ProxiedCall, mut asked: Asked) -> io::Result<Response<Body>> {
        let (is_get, is_mcp, is_graphql, flight) =
            (asked.head.method == Method::GET, asked.is_mcp, asked.habits.is_graphql, Flight::default());
        let question = asked.habits.is_model.then(|| Question::of(&asked.head, &asked.body)).flatten();
        if question.is_some() {
            self.callee.speaker.restore_ids(&mut asked.head.headers, &mut asked.body);
        }
        let faked = self.upstream.is_none().then(|| self.fake(&call, &asked, question.as_ref(), &flight));
        let (proxy, is_needed, exchange) = (self.clone(), call.rule.reads_reply(), self.exchange(false));
        let is_scripted = faked.is_some() && call.rule.reply.is_none();
        // A request that is out lands even if its caller hangs up.
        let fetch = tokio::spawn(async move {
            let _exchange = exchange;
            let mut response = match (faked, &proxy.upstream) {
                (None, Some(upstream)) => proxy.forward(upstream, asked.head, asked.body).await?,
                (faked, _) => faked.unwrap_or_default(),
            };
            let read = async {
                let said = match question.filter(|_| response.status().is_success()) {
                    Some(question) => {
                        proxy.callee.speaker.review(&*proxy.wire.gate, &question, &mut response, is_scripted).await?
                    }
                    None => None,
                };
                let reply = proxy.read(&mut response, is_needed, is_mcp).await?;
                hyper::Result::Ok(Reply { body: said.unwrap_or(reply.body), ..reply })
            };
            let reply = read.await.map_err(|error| error.to_string())?;
            Ok::<_, String>((response, reply))
        });
        let (response, reply) = match fetch.await? {
            Ok((response, reply)) if call.site.kind == SiteKind::Write && !is_mcp => {
                (Some(response), reply::believed(reply, is_graphql))
            }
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
            Some(fault) => failure(&fault, None),
            None => head.zip(body).map(|(head, body)| Response::from_parts(head, body)).ok_or_else(reset),
        }
    }

    async fn read(&self, response: &mut Response<Body>, is_needed: bool, is_mcp: bool) -> hyper::Result<Reply> {
        if !is_mcp || !response.status().is_success() {
            return reply::read(response, is_needed).await;
        }
        let answer = mcp::read_answer(response).await?;
        if answer.is_none() {
            self.wire.gate.qualify(Premise::LateResult.of(&self.wire.name));
        }
        Ok(answer.as_ref().map_or_else(mcp::unseen_reply, mcp::reply_of))
    }

    fn fake(&self, call: &ProxiedCall, asked: &Asked, question: Option<&Question>, flight: &Flight) -> Response<Body> {
        let (gate, Callee { fake, speaker, .. }) = (&*self.wire.gate, &*self.callee);
        if self.is_captured && call.rule.reply.is_none() && call.site.kind == SiteKind::Read && !asked.habits.is_model {
            gate.qualify(Premise::EmptyAnswer.of(&self.wire.name));
        }
        fake.recorder.iter().for_each(|record| record(&asked.head, asked.body.bytes().to_vec()));
        match question.filter(|_| call.rule.reply.is_none()) {
            Some(question) => {
                let (kind, body) = speaker.answer(gate, question);
                response(call.rule.status.unwrap_or(200), kind, body)
            }
            None => fake.answer(call, &asked.habits, asked.fingerprint, gate.seed(), flight),
        }
    }

    async fn forward(&self, upstream: &Upstream, head: Parts, body: Body) -> Result<Response<Body>, String> {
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

/// What the caller gets for an injected fault: its callee's `refusal`, a reply with a bad status, or a reset.
fn failure(fault: &Fault, refusal: Option<String>) -> io::Result<Response<Body>> {
    let status = fault.bad_status().ok_or_else(reset)?;
    let usual = || r#"{"error":{"message":"injected by retrial"}}"#.to_owned();
    Ok(response(status, JSON, refusal.filter(|_| status == ERROR_REPLY).unwrap_or_else(usual)))
}
