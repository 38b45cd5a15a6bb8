//! Takes the connections that the supervisor diverts, recognises their protocols, and puts each through to its peer.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::resolver;
use super::world::{Station, World};
use crate::scratch::Scratch;
use crate::supervisor::{Diversion, Origin, Place, Supervisor};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::{Awaited, Gate, Wire};
use crate::wire::protocols::listener::{Listener, reset};
use crate::wire::protocols::opaque::Opaque;
use crate::wire::protocols::protocol::{Connection, Opening, Protocol};
use crate::wire::protocols::stream::Stream;
use crate::wire::protocols::{self, tls};

/// At these ports a client that says nothing is one of HTTP, which connects ahead of its first request.
const WEB_PORTS: [u16; 5] = [80, 443, 8000, 8080, 8443];
/// At these a client begins with TLS, and what follows is HTTP or SMTP.
const TLS_PORTS: [u16; 4] = [443, 8443, 465, 2465];
/// How long a server that keeps the real time gets to greet.
const GREETING: Duration = Duration::from_millis(500);
/// No protocol needs more than this to be recognised.
const LONGEST_OPENING: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Switchboard {
    pub world: Arc<World>,
    pub gate: Arc<dyn Gate>,
}

/// A connection that has yet to be put through.
struct Call {
    client: Stream,
    server: Option<Stream>,
    meant: Address,
    is_remote: bool,
    /// Whether its server is none that the scenario has started.
    is_shared: bool,
    /// What reports call its server, unless a wire names that.
    name: String,
}

impl Switchboard {
    /// Gives where `supervisor` is to lead connections, and the listeners there.
    pub fn listen(self, supervisor: &Arc<Supervisor>) -> io::Result<(Diversion, [Listener; 3])> {
        let (port, supervisor) = (Arc::new(std::sync::OnceLock::new()), Arc::downgrade(supervisor));
        let own = port.clone();
        let serve = move |client, caller| {
            let origin =
                supervisor.upgrade().zip(own.get()).and_then(|(supervisor, port)| supervisor.origin(*port, caller));
            self.clone().serve(client, origin)
        };
        let (tcp, resolver) = (Listener::start(serve.clone())?, resolver::listen()?);
        let (port, name) = (*port.get_or_init(|| tcp.port), format!("{}-{}", Scratch::current().supervisor, tcp.port));
        let unix = Listener::start_beside(port, &name, serve)?;
        Ok((Diversion { port, name, resolver: resolver.port, ..Diversion::default() }, [tcp, unix, resolver]))
    }

    async fn serve(self, client: Stream, origin: Option<Origin>) -> io::Result<()> {
        let mut call = Call::of(client, origin.ok_or_else(reset)?);
        if let Some(station) = self.world.behind(&call.meant.endpoint()) {
            let connection = Connection { client: call.client, server: None, meant: None };
            return self.world.wire_to(&station, self.gate).serve(station.peer.clone(), connection).await;
        }
        let mut claimants = self.world.stations();
        claimants.retain(|it| it.met_at.is_none() && it.claims(&call.meant));
        let config = &self.world.program().config;
        let may_leave = config.allow_remote || config.wires().any(|it| it.leads_to_its_host() && it.names(&call.meant));
        let station = match claimants.is_empty() {
            false => self.pick(&mut call, claimants).await?,
            true if call.is_remote && !may_leave => self.stand_in(&mut call).await?,
            true => self.pass(&mut call).await?,
        };
        let Some(station) = station else { return Ok(()) };
        let connection = Connection { client: call.client, server: call.server, meant: Some(call.meant) };
        self.world.wire_to(&station, self.gate).serve(station.peer.clone(), connection).await
    }

    /// The one of the wires for its host that `call` is for. None if the client has left without a word.
    async fn pick(&self, call: &mut Call, mut claimants: Vec<Arc<Station>>) -> io::Result<Option<Arc<Station>>> {
        let protocols: Vec<_> = claimants.iter().filter_map(|station| station.protocol.clone()).collect();
        let greeter = protocols.iter().position(|it| {
            it.greets()
                && (it.recognises(Opening::Port(call.meant.port))
                    || (protocols.len() == 1 && !WEB_PORTS.contains(&call.meant.port)))
        });
        if !self.hear_opening(call, greeter.is_some()).await? {
            return Ok(None);
        }
        let recognised = protocols.iter().position(|it| it.recognises(Opening::Client(&call.client.ahead)));
        match greeter.or(recognised).or(protocols.iter().position(|it| !it.greets())) {
            Some(position) => Ok(Some(claimants.swap_remove(position))),
            None => self.stand_in(call).await,
        }
    }

    /// The fake for a host that must not be reached.
    async fn stand_in(&self, call: &mut Call) -> io::Result<Option<Arc<Station>>> {
        let greeter = protocols::all().into_iter().find(|it| it.recognises(Opening::Port(call.meant.port)));
        if greeter.is_none() && !WEB_PORTS.contains(&call.meant.port) && call.client.ahead.is_empty() {
            tokio::select! {
                biased;
                more = call.client.look_ahead() => drop(more?),
                () = self.gate.lull() => return Err(self.refuse(call)),
            }
        }
        if !self.hear_opening(call, greeter.is_some()).await? {
            return Ok(None);
        }
        let protocol = if greeter.is_some() { greeter } else { self.recognise(call).await? };
        self.meet(call, protocol, None).map(Some).ok_or_else(|| self.refuse(call))
    }

    /// The server that `call` is meant for.
    async fn pass(&self, call: &mut Call) -> io::Result<Option<Arc<Station>>> {
        let mut exchange = self.gate.exchange(Awaited::at(&call.meant));
        if call.is_remote && TLS_PORTS.contains(&call.meant.port) {
            drop(exchange);
            let greeter = protocols::all().into_iter().find(|it| it.recognises(Opening::Port(call.meant.port)));
            if !self.hear_opening(call, greeter.is_some()).await? {
                return Ok(None);
            }
            let protocol = if greeter.is_some() { greeter } else { self.recognise(call).await? };
            let (name, is_tls) =
                (protocol.as_ref().map(|it| it.name()).ok_or_else(|| self.refuse(call))?, call.client.is_tls);
            let address = Address { scheme: format!("{name}{}", if is_tls { "s" } else { "" }), ..call.meant.clone() };
            return Ok(self.meet(call, protocol, Some(address)));
        }
        let server = call.server.insert(Stream::connect(&call.meant).await?);
        while call.client.ahead.is_empty() && server.ahead.is_empty() {
            let has_more = tokio::select! {
                biased;
                more = call.client.look_ahead() => more?,
                more = server.look_ahead() => more?,
                () = tokio::time::sleep(GREETING), if exchange.is_some() => exchange.take().is_some(),
            };
            if !has_more {
                return Ok(None);
            }
        }
        drop(exchange);
        let greeter = protocols::all().into_iter().find(|it| it.recognises(Opening::Server(&server.ahead)));
        let protocol = if server.ahead.is_empty() { self.recognise(call).await? } else { greeter };
        let scheme = protocol.as_ref().map_or("", |it| it.name()).to_owned();
        Ok(self.meet(call, protocol, Some(Address { scheme, ..call.meant.clone() })))
    }

    /// Waits for the client to speak, unless it is to be greeted, and stands in for its host in TLS. False if it leaves.
    async fn hear_opening(&self, call: &mut Call, is_greeted: bool) -> io::Result<bool> {
        if is_greeted && !TLS_PORTS.contains(&call.meant.port) {
            return Ok(true);
        } else if call.client.ahead.is_empty() && !call.client.look_ahead().await? {
            return Ok(false);
        } else if !tls::begins(&call.client.ahead) || call.client.is_tls {
            return Ok(true);
        }
        let plain = std::mem::replace(&mut call.client, Stream::of(tokio::io::empty()));
        let accepted = tls::accept(plain, &call.meant.host).await;
        call.client = accepted.inspect_err(|error| Wire::plain(&call.name, self.gate.clone()).be_distrusted(error))?;
        if is_greeted { Ok(true) } else { call.client.look_ahead().await }
    }

    /// The protocol of what the client has said, by the time that it has come to rest.
    async fn recognise(&self, call: &mut Call) -> io::Result<Option<Arc<dyn Protocol>>> {
        let mut lull = None;
        loop {
            let found = protocols::all().into_iter().find(|it| it.recognises(Opening::Client(&call.client.ahead)));
            if found.is_some() || call.client.ahead.len() > LONGEST_OPENING {
                return Ok(found);
            }
            tokio::select! {
                biased;
                more = call.client.look_ahead() => if !more? { return Ok(None) },
                () = lull.get_or_insert_with(|| self.gate.lull()) => return Ok(None),
            }
        }
    }

    /// The station for `call` in this protocol: the server at `address`, or with none the fake, if there is one.
    fn meet(&self, call: &Call, protocol: Option<Arc<dyn Protocol>>, address: Option<Address>) -> Option<Arc<Station>> {
        let (kind, met_at) = (protocol.as_ref().map(|it| it.name()), Some(call.meant.endpoint()));
        let is_same = |it: &Arc<Station>| it.met_at == met_at && it.protocol.as_ref().map(|it| it.name()) == kind;
        if let Some(known) = self.world.stations().into_iter().find(is_same) {
            return Some(known);
        }
        let fixtures = &self.world.fixtures;
        let is_own = |protocol: &str| Some(protocol) == kind || (protocol, kind) == ("mcp", Some("http"));
        let named = fixtures.wires.iter().find(|(wire, ..)| is_own(wire.protocol) && wire.names(&call.meant));
        fixtures.has_shared_server.fetch_or(address.is_some() && call.is_shared, Relaxed);
        let peer = match named.map(|(_, own, _)| own).or(protocol.as_ref()) {
            Some(protocol) => protocol.meet(address)?,
            None => Arc::new(Opaque(address?)),
        };
        let wire = named.map(|(wire, ..)| *wire);
        let name = wire.map_or(&*call.name, |wire| wire.name()).to_owned();
        // A wire can be named after a host, and not after a process or a socket.
        let table = kind.filter(|_| call.meant.port > 0 && name.contains(['.', ':']));
        fixtures
            .met
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(wire.is_none().then(|| (table, name.clone())));
        Some(self.world.add(Station { name, protocol, wire, peer, met_at }))
    }

    fn refuse(&self, call: &Call) -> io::Error {
        let Address { host, port, .. } = &call.meant;
        let reason = format!(
            "the program connects to `{host}:{port}`, which is not this machine, and speaks neither HTTP/1 nor SMTP to it, so \
             no fake can answer. Start that server here, in `setup` or through a wire such as `postgres.DATABASE_URL = {{}}`. \
             If repeated writes do no harm there, say `allow_remote = true`"
        );
        self.world.log.add(format!("retrial: {reason}\n").as_bytes());
        self.gate.halt(reason);
        reset()
    }
}

impl Call {
    fn of(client: Stream, Origin { place, server }: Origin) -> Self {
        let at = |host: String, port| Address { host, port, ..Address::default() };
        let (is_remote, is_shared) = (matches!(place, Place::Remote(_)), server.is_none());
        // The port of a server that `setup` starts may be another in each scenario.
        let (meant, name) = match place {
            Place::Remote(to) => {
                let host = resolver::name_of(to.ip()).unwrap_or_else(|| to.ip().to_string());
                (at(host.clone(), to.port()), host)
            }
            Place::Local(to) => {
                (at(to.ip().to_string(), to.port()), server.unwrap_or_else(|| format!("localhost:{}", to.port())))
            }
            Place::File(path) => {
                (at(path.display().to_string(), 0), path.file_name().unwrap_or_default().to_string_lossy().into_owned())
            }
        };
        Self { client, server: None, meant, is_remote, is_shared, name }
    }
}

impl Station {
    /// Whether a connection that is meant for `address` belongs to its wire.
    fn claims(&self, address: &Address) -> bool {
        let is_upstream = |own: Address| own.port > 0 && own.endpoint() == address.endpoint();
        self.wire.is_some_and(|wire| wire.names(address)) || is_upstream(self.peer.address())
    }
}
