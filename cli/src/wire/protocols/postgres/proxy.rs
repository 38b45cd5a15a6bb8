//! The PostgreSQL proxy. It passes every message on unchanged, logins too, and holds up the round trips that are sites.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use retrial::__engine::backend::Entry;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::link::{Frame, Heard, Link, MAX_HELD_BYTES, Socket};
use super::session::{Results, Session, Step};
use super::{Database, connect};
use crate::wire::protocols::gate::{Awaited, Draft, ProxiedCall, Reply, Wire};
use crate::wire::protocols::listener::{Listener, reset};

/// What a first message has in place of the protocol's version.
const CANCEL_REQUEST: u32 = 80_877_102;
const ENCRYPTION_REQUESTS: [u32; 2] = [80_877_103, 80_877_104];
/// The server's own limit for a first message.
const MAX_STARTUP_BYTES: u32 = 10_000;

pub struct Proxy {
    pub wire: Wire,
    pub database: Database,
}

struct Connection {
    proxy: Arc<Proxy>,
    link: Link,
    session: Session,
}

impl Proxy {
    pub fn listen(self) -> io::Result<Listener> {
        let proxy = Arc::new(self);
        Listener::start(move |stream| proxy.clone().serve(stream))
    }

    async fn serve(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let first = read_startup(&mut client, self.database.name()).await?;
        self.wire.gate.connected(&self.wire.variable);
        let exchange = self.wire.gate.exchange(Awaited::at(&self.database.address));
        let mut link = Link::new(client, connect(&self.database.address).await?);
        link.to_server.extend_from_slice(&first);
        let mut connection = Connection { link, session: Session::new(self.database.functions.clone()), proxy: self };
        if connection.await_ready(false, false).await?.is_none() {
            return Ok(());
        }
        drop(exchange);
        connection.run().await
    }
}

/// Declines encryption, and gives the client's first message as it is to go on to `database`.
pub(super) async fn read_startup(client: &mut impl Socket, database: &str) -> io::Result<Vec<u8>> {
    loop {
        let (length, code) = (client.read_u32().await?, client.read_u32().await?);
        let length = Some(length).filter(|it| (8..=MAX_STARTUP_BYTES).contains(it)).ok_or_else(reset)?;
        let mut rest = vec![0; length as usize - 8];
        client.read_exact(&mut rest).await?;
        if !ENCRYPTION_REQUESTS.contains(&code) {
            let rest = if code == CANCEL_REQUEST { rest } else { with_database(&rest, database) };
            return Ok([&(rest.len() as u32 + 8).to_be_bytes()[..], &code.to_be_bytes(), &rest].concat());
        }
        client.write_all(b"N").await?;
    }
}

/// A start-up message's `parameters`, with the scenario's database in place of whichever the client asks for.
pub(super) fn with_database(parameters: &[u8], database: &str) -> Vec<u8> {
    let texts: Vec<&[u8]> = parameters.split(|byte| *byte == 0).collect();
    let pairs =
        texts.as_chunks().0.iter().take_while(|[name, _]| !name.is_empty()).filter(|[name, _]| name != b"database");
    let texts = pairs.flatten().copied().chain([b"database", database.as_bytes(), b""]);
    texts.flat_map(|text| text.iter().copied().chain([0])).collect()
}

impl Connection {
    async fn run(&mut self) -> io::Result<()> {
        let mut batch = BytesMut::new();
        while let Some(heard) = self.link.next(true).await? {
            let frame = match heard {
                Heard::Client(frame) => frame,
                Heard::Server(frame) => {
                    self.session.hear_server(&frame);
                    self.link.to_client.extend_from_slice(&frame.0);
                    continue;
                }
            };
            self.session.hear_client(&frame);
            batch.extend_from_slice(&frame.0);
            match frame.kind() {
                // Parse, Bind, Describe, Execute and Close need have no answer before a Sync or a Flush.
                b'P' | b'B' | b'D' | b'E' | b'C' if batch.len() < MAX_HELD_BYTES => {}
                // Sync, Query and FunctionCall.
                kind @ (b'S' | b'Q' | b'F') => self.round_trip(batch.split(), kind == b'S').await?,
                _ => {
                    if self.session.is_committing() {
                        self.proxy.wire.pass_unread("a `COMMIT` that is sent ahead of its Sync");
                    }
                    self.link.to_server.unsplit(batch.split());
                }
            }
        }
        Ok(())
    }

    /// Sends `batch`, and passes on all that the server says until it is ready again.
    async fn round_trip(&mut self, batch: BytesMut, is_extended: bool) -> io::Result<()> {
        let call = match self.session.step() {
            Some(step) => Some(Self::enter(&self.proxy.wire, step).await?),
            None => None,
        };
        let (wire, upstream) = (&self.proxy.wire, &self.proxy.database.address);
        wire.gate.ask_store(&wire.variable, upstream, &batch);
        let exchange = wire.gate.exchange(Awaited { backend: self.session.backend, ..Awaited::at(upstream) });
        self.link.to_server.unsplit(batch);
        let held = self.await_ready(call.is_some(), is_extended).await?.ok_or_else(reset)?;
        drop(exchange);
        let Results { is_applied, last_tag, error } = std::mem::take(&mut self.session.results);
        if let Some(mut call) = call {
            let fault = call.returned(Reply { status: None, body: last_tag.into(), error, is_applied }, None);
            call.leave(fault.as_ref()).await;
            fault.map_or(Ok(()), |_| Err(reset()))?;
        }
        self.link.to_client.unsplit(held);
        Ok(())
    }

    async fn enter(wire: &Wire, Step { name, is_write, subjects }: Step) -> io::Result<ProxiedCall> {
        let is_about = |table: &String| is_write && subjects.contains(table);
        let rule = wire.rules.iter().position(|(rule, _)| rule.table.as_ref().is_some_and(is_about));
        match wire.enter(Draft { name, is_write, may_repeat: true, may_skip: true, ..Draft::default() }, rule).await {
            (call, Entry::Fail(fault)) => {
                call.leave(Some(&fault)).await;
                Err(reset())
            }
            (call, _) => Ok(call),
        }
    }

    /// Waits for ReadyForQuery. With `holds`, gives the server's messages rather than passing them on.
    async fn await_ready(&mut self, holds: bool, is_extended: bool) -> io::Result<Option<BytesMut>> {
        // The client has its say only in a login or a COPY. Anything else of its is the next round trip.
        let (mut held, mut hears_client, mut has_copied) = (BytesMut::new(), false, false);
        while let Some(heard) = self.link.next(hears_client).await? {
            let frame: Frame = match heard {
                Heard::Server(frame) => frame,
                Heard::Client(frame) => {
                    // During a COPY the server ignores a Sync, so the extended protocol sends another after it.
                    has_copied |= matches!(frame.kind(), b'c' | b'f');
                    hears_client = !(has_copied && (!is_extended || frame.kind() == b'S'));
                    self.link.to_server.extend_from_slice(&frame.0);
                    continue;
                }
            };
            self.session.hear_server(&frame);
            held.extend_from_slice(&frame.0);
            match frame.kind() {
                b'R' => hears_client = frame.payload() != [0; 4],
                b'G' => (hears_client, has_copied) = (true, false),
                b'W' => {
                    self.proxy.wire.pass_unread("replication");
                    hears_client = true;
                }
                _ => {}
            }
            if !holds || frame.kind() == b'G' || held.len() > MAX_HELD_BYTES {
                self.link.to_client.unsplit(held.split());
            }
            if frame.kind() == b'Z' {
                return Ok(Some(held));
            }
        }
        Ok(None)
    }
}
