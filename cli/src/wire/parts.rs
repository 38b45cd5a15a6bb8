//! The fake, the proxies and the services of annotated targets, to start in `setup` or `boot`.

use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::task::{Context, Poll};
use std::thread;
use std::time::Duration;

use retrial::__engine::backend::{self, Entry, Returned};
use tokio::sync::oneshot;

use super::stores::{Database, address};
use crate::model::{Caveat, Fault, FaultKind, FaultSet, Obstacle, Stop};
use crate::simulation::Arrival;
use crate::wire::config::WireOptions;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::{self, Gate, Ticket, Wire};
use crate::wire::protocols::http::{self, Http};
use crate::wire::protocols::listener::runtime;
use crate::wire::protocols::mcp::Mcp;
use crate::wire::protocols::postgres::{self, Postgres};
use crate::wire::protocols::process;
use crate::wire::protocols::protocol::{Peer, Protocol};
use crate::wire::protocols::rule::{Rule, split_route};
use crate::wire::protocols::throwaway::pause;
use crate::wire::protocols::{model, ports};
use crate::{boundary, in_process};

/// A [`Service`] gets this many pauses of this length to open its port.
const START_PAUSES: u32 = 6_000;
const START_PAUSE: Duration = Duration::from_millis(5);

/// A thread that serves a port until this is dropped.
struct Serving {
    port: u16,
    _stop: oneshot::Sender<()>,
}

impl Serving {
    fn start(wire: Wire, peer: Arc<dyn Peer>) -> io::Result<Self> {
        let ((stop, stopped), (started, port)) = (oneshot::channel(), mpsc::channel());
        thread::Builder::new().name("retrial-proxy".to_owned()).spawn(move || {
            let serve = async {
                let listener = wire.listen(peer)?;
                let _ = (started.send(Ok(listener.port)), stopped.await);
                Ok(())
            };
            if let Err(error) = runtime().and_then(|runtime| runtime.block_on(serve)) {
                let _ = started.send(Err(error));
            }
        })?;
        Ok(Self { port: port.recv().map_err(io::Error::other)??, _stop: stop })
    }
}

/// An HTTP server on loopback that answers as a provider does, and remembers every request. Start it in `setup`.
///
/// ```
/// let payments = retrial_cli::wire::Fake::start(&[("POST /v1/charges", r#"{"id": "ch_1"}"#)])?;
/// assert!(payments.url().starts_with("http://127.0.0.1:") && payments.requests().is_empty());
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Fake {
    serving: Serving,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// A request that a [`Fake`] has answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// Such as `POST`.
    pub method: String,
    /// With its query.
    pub path: String,
    /// Each header's name, in lower case, and its value.
    pub headers: Vec<(String, String)>,
    /// As it was sent.
    pub body: Vec<u8>,
}

impl Fake {
    /// Starts it. Each of `replies` is a route, which may hold `{parameters}`, and its JSON, in which `{id}` stands
    /// for a new id. Any other write gets `{"id": ..}`, and any other read `{}`.
    ///
    /// # Errors
    /// If a route is not a method and a path, or no port can be opened.
    pub fn start(replies: &[(&str, &str)]) -> io::Result<Self> {
        let rule = |(route, reply): &(&str, &str)| {
            split_route(route).map_err(io::Error::other)?;
            Ok((Rule { route: Some((*route).to_owned()), reply: Some((*reply).into()), ..Rule::default() }, None))
        };
        let rules = replies.iter().map(rule).collect::<io::Result<_>>()?;
        let (wire, requests) =
            (Wire { rules, ..Wire::plain("fake", gate::unrecorded()) }, Arc::<Mutex<Vec<_>>>::default());
        let record = requests.clone();
        let recorder: http::Recorder = Box::new(move |head, body| {
            let text = |value: &hyper::header::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
            let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
            let request = Request { method: head.method.to_string(), path: head.uri.to_string(), headers, body };
            record.lock().unwrap_or_else(PoisonError::into_inner).push(request);
        });
        let fake = http::Callee { fake: http::Fake::recording(recorder), ..http::Callee::default() };
        Ok(Self { serving: Serving::start(wire, Arc::new(fake))?, requests })
    }

    /// Its address, with no final slash.
    #[must_use]
    pub fn url(&self) -> String {
        Address::local(self.serving.port).url()
    }

    /// The requests so far, in order.
    #[must_use]
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// A scripted language model on loopback, for any client of OpenAI, Anthropic or Gemini. Start it in `setup`.
///
/// Each request to it is a site, unless it comes from the body of an annotated one.
///
/// ```
/// let model = retrial_cli::wire::Model::start(
///     r#"turns = [{ tool = "refund", arguments = { order = "{prompt}" } }, { text = "Refunded." }]"#,
/// )?;
/// assert!(model.url().starts_with("http://127.0.0.1:"));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Model(Serving);

impl Model {
    /// Starts it. `options` is TOML with the keys `turns` and `sites` of a `model` wire in `retrial.toml`.
    ///
    /// # Errors
    /// If `options` cannot be read, or no port can be opened.
    pub fn start(options: &str) -> io::Result<Self> {
        let options = WireOptions::read(options, &model::Model)?;
        let speaker = model::Speaker::following(options.turns.clone());
        Serving::start(wire("model", &options), Arc::new(http::Callee { speaker, ..http::Callee::default() })).map(Self)
    }

    /// The base address to give a client, with no final slash.
    #[must_use]
    pub fn url(&self) -> String {
        Address::local(self.0.port).url()
    }
}

/// A proxy that makes a site of each request which no annotated site stands for.
///
/// Start it in `boot`, so that a crash can come before a request as well as after it. `options` is TOML with the keys
/// `sites` and `allow_remote` of a wire in `retrial.toml`, and may be empty.
pub struct Proxy {
    url: String,
    _serving: Serving,
}

impl Proxy {
    /// A proxy for the HTTP or HTTPS server at `upstream`.
    ///
    /// # Errors
    /// If `upstream` or `options` cannot be read, or the upstream is on another machine and that is not allowed.
    pub fn http(upstream: &str, options: &str) -> io::Result<Self> {
        Self::to(upstream, options, &Http)
    }

    /// A proxy for the MCP server whose HTTP endpoint is at `upstream`.
    ///
    /// # Errors
    /// As for [`Proxy::http`].
    pub fn mcp(upstream: &str, options: &str) -> io::Result<Self> {
        Self::to(upstream, options, &Mcp::default())
    }

    /// A proxy for `database`. Its writes may repeat and be skipped unless a rule says otherwise.
    ///
    /// # Errors
    /// If `options` cannot be read.
    pub fn postgres(database: &Database, options: &str) -> io::Result<Self> {
        let wire = wire("postgres", &WireOptions::read(options, &Postgres::default())?);
        Self::start(wire, Arc::new(postgres::Store::of(database.database.clone())))
    }

    fn to(upstream: &str, options: &str, protocol: &dyn Protocol) -> io::Result<Self> {
        let options = WireOptions::read(options, protocol)?;
        let address = address(upstream, protocol, options.allow_remote)?;
        if !address.is_local() {
            boundary::remote::allow(&address.host);
        }
        Self::start(wire(protocol.name(), &options), protocol.meet(Some(address)).expect("it has an address"))
    }

    fn start(wire: Wire, peer: Arc<dyn Peer>) -> io::Result<Self> {
        let serving = Serving::start(wire, peer.clone())?;
        Ok(Self { url: peer.address().through(serving.port).url(), _serving: serving })
    }

    /// The address to use in place of the upstream's.
    #[must_use]
    pub fn url(&self) -> String {
        self.url.clone()
    }
}

fn wire(name: &'static str, options: &WireOptions) -> Wire {
    let gate = if backend::active() { Arc::new(InProcess(name)) } else { gate::unrecorded() };
    Wire { rules: options.sites.iter().map(|rule| (rule.clone(), None)).collect(), ..Wire::plain(name, gate) }
}

/// A server in a process of its own. Dropping this kills that process, so one that `boot` returns dies in a crash.
pub struct Service {
    child: Child,
    port: u16,
}

impl Service {
    /// Starts `command` with a free port in the variable `PORT`, and waits until it listens there on 127.0.0.1.
    ///
    /// Name the server itself: what a wrapper such as `npm start` leaves behind lives until the scenario ends.
    ///
    /// # Errors
    /// If it cannot be started, ends, or does not listen within 30 seconds.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let (port, name, mut pauses) = (ports::free()?, command.get_program().display().to_string(), 0..START_PAUSES);
        let failed = |what: String| io::Error::other(format!("`{name}` {what}"));
        let child = command
            .env("PORT", port.to_string())
            .spawn()
            .map_err(|error| failed(format!("cannot be started: {error}")))?;
        let mut service = Self { child, port };
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            match service.child.try_wait()? {
                Some(status) => return Err(failed(format!("ended before it listened, with {status}"))),
                None if pauses.next().is_none() => return Err(failed("did not listen on `$PORT`".to_owned())),
                None => pause(START_PAUSE),
            }
        }
        if backend::active() {
            in_process::with_simulation(|simulation| simulation.serve(Address::local(port).authority()));
        }
        Ok(service)
    }

    /// Its HTTP address, with no final slash.
    #[must_use]
    pub fn url(&self) -> String {
        Address::local(self.port).url()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        process::kill_child(&mut self.child);
    }
}

/// The gate to the scenario that runs in this process, for the wire with this name.
struct InProcess(&'static str);

impl Gate for InProcess {
    fn arrive(&self, mut arrival: Arrival) -> Option<Box<dyn Ticket>> {
        // In a scenario's text, the space tells a proxy's site from a misspelt function.
        if !arrival.site.name.contains(' ') {
            Arc::make_mut(&mut arrival.site).name.insert_str(0, &format!("{} ", self.0));
        }
        in_process::arrive_on_wire(arrival).map(|call| Box::new(call) as _)
    }

    fn vary(&self, ways: FaultSet, answers: &[String]) -> Option<FaultKind> {
        in_process::with_simulation(|simulation| simulation.vary(None, ways, answers))
    }

    fn has_tool_failed(&self) -> bool {
        in_process::with_simulation(|simulation| simulation.has_tool_failed(None))
    }

    fn seed(&self) -> u64 {
        in_process::with_simulation(|simulation| simulation.seed())
    }

    fn qualify(&self, caveat: Caveat) {
        in_process::with_simulation(|simulation| simulation.qualify(caveat));
    }

    fn obstruct(&self, reason: String) {
        in_process::with_simulation(|simulation| simulation.obstruct(Obstacle::HookFailed(reason)));
    }

    fn halt(&self, reason: String) {
        in_process::with_simulation(|simulation| simulation.halt(Stop::Failed(reason)));
    }
}

impl Ticket for Box<dyn backend::Call> {
    fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry> {
        (**self).poll_enter(cx)
    }

    fn returned(&mut self, returned: Returned) -> Option<Fault> {
        (**self).returned(returned)
    }

    fn replaced(&mut self, returned: Returned) {
        (**self).replaced(returned);
    }

    fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        (**self).poll_leave(cx)
    }
}
