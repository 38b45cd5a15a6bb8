//! The PostgreSQL proxy. It passes every message on, logins too, and holds up the round trips that are sites.

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Database;
use super::frame::{Frame, Heard, next};
use super::probe::Probe;
use super::session::{Results, Session, Step};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::{Awaited, Draft, ProxiedCall, Reply, Wire};
use crate::wire::protocols::link::{Link, MAX_HELD_BYTES};
use crate::wire::protocols::listener::reset;
use crate::wire::protocols::protocol;
use crate::wire::protocols::stream::Stream;

/// What a first message has in place of the protocol's version.
const CANCEL_REQUEST: u32 = 80_877_102;
const ENCRYPTION_REQUESTS: [u32; 2] = [80_877_103, 80_877_104];
/// The server's own limit for a first message.
const MAX_STARTUP_BYTES: u32 = 10_000;

struct Connection {
    wire: Wire,
    upstream: Address,
    link: Link,
    session: Session,
    probe: Probe,
}

/// With `is_forced`, the client gets `database` whichever it asks for.
pub async fn serve(
    wire: Wire,
    database: Database,
    is_forced: bool,
    connection: protocol::Connection,
) -> io::Result<()> {
    let mut client = connection.client;
    let first = read_startup(&mut client, Some(database.name()).filter(|_| is_forced)).await?;
    let exchange = wire.gate.exchange(Awaited::at(&database.address));
    let mut link = Link::new(client, wire.reach(&database.address, connection.server).await?);
    link.server.owed.extend_from_slice(&first);
    let (upstream, session) = (database.address, Session::new(database.functions));
    let mut connection = Connection { wire, upstream, link, session, probe: Probe::Nothing };
    if connection.await_ready(false, false).await?.is_none() {
        return Ok(());
    }
    drop(exchange);
    connection.run().await
}

/// Declines encryption, and gives the client's first message as it is to go on to `database`.
pub(super) async fn read_startup(client: &mut Stream, database: Option<&str>) -> io::Result<Vec<u8>> {
    loop {
        let (length, code) = (client.read_u32().await?, client.read_u32().await?);
        let length = Some(length).filter(|it| (8..=MAX_STARTUP_BYTES).contains(it)).ok_or_else(reset)?;
        let mut rest = vec![0; length as usize - 8];
        client.read_exact(&mut rest).await?;
        if !ENCRYPTION_REQUESTS.contains(&code) {
            let rest =
                database.filter(|_| code != CANCEL_REQUEST).map(|name| with_database(&rest, name)).unwrap_or(rest);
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
        while let Some(heard) = next(&mut self.link, true).await? {
            let frame = match heard {
                Heard::Client(frame) => frame,
                Heard::Server(frame) => {
                    self.session.hear_server(&frame);
                    self.link.client.owed.extend_from_slice(&frame.0);
                    continue;
                }
            };
            self.session.hear_client(&frame);
            let is_asked = b"SQ".contains(&frame.kind()) && self.session.is_worth_asking();
            batch.extend_from_slice(&if is_asked { self.probe.ask(&frame).freeze() } else { frame.0.clone() });
            match frame.kind() {
                // Parse, Bind, Describe, Execute and Close need have no answer before a Sync or a Flush.
                b'P' | b'B' | b'D' | b'E' | b'C' if batch.len() < MAX_HELD_BYTES => {}
                // Sync, Query and FunctionCall.
                kind @ (b'S' | b'Q' | b'F') => self.round_trip(batch.split(), kind == b'S').await?,
                _ => {
                    if self.session.is_committing() {
                        self.wire.pass_unread("a `COMMIT` that is sent ahead of its Sync");
                    }
                    self.link.server.owed.unsplit(batch.split());
                }
            }
        }
        Ok(())
    }

    /// Sends `batch`, and passes on all that the server says until it is ready again.
    async fn round_trip(&mut self, batch: BytesMut, is_extended: bool) -> io::Result<()> {
        let step = self.session.step();
        let (is_write, has_subject) = step.as_ref().map_or((false, false), |it| (it.is_write, !it.subjects.is_empty()));
        let name = step.as_ref().map_or_else(|| "SELECT".to_owned(), |step| step.name.clone());
        let call = if let Some(step) = step { Some(Self::enter(&self.wire, step).await?) } else { None };
        self.wire.gate.ask_store(&self.wire.name, &self.upstream, &batch);
        let exchange =
            self.wire.gate.exchange(Awaited { backend: self.session.backend, ..Awaited::at(&self.upstream) });
        self.link.server.owed.unsplit(batch);
        let holds = call.is_some() || self.probe != Probe::Nothing;
        let held = self.await_ready(holds, is_extended).await?.ok_or_else(reset)?;
        drop(exchange);
        let Results { has_changed_subjects, has_written, last_tag, error } = std::mem::take(&mut self.session.results);
        let reply =
            |is_applied| Reply { status: None, body: last_tag.clone().into(), error: error.clone(), is_applied };
        if let Some(call) = call {
            call.finish(reply(has_changed_subjects || (has_written && !has_subject))).await?;
        }
        if has_written && !is_write {
            let draft = Draft { has_run: true, ..Draft::of_store(format!("{name} that writes"), true) };
            self.wire.enter_or_reset(draft, None).await?.finish(reply(true)).await?;
        }
        self.link.client.owed.unsplit(held);
        Ok(())
    }

    async fn enter(wire: &Wire, Step { name, is_write, subjects }: Step) -> io::Result<ProxiedCall> {
        // Either may leave the schema out.
        let is_same = |one: &str, other: &str| one == other || one.split_once('.').is_some_and(|it| it.1 == other);
        let is_about = |table: &String| is_write && subjects.iter().any(|it| is_same(it, table) || is_same(table, it));
        let rule = wire.rules.iter().position(|(rule, _)| rule.table.as_ref().is_some_and(is_about));
        wire.enter_or_reset(Draft::of_store(name, is_write), rule).await
    }

    /// Waits for ReadyForQuery. With `holds`, gives the server's messages rather than passing them on.
    async fn await_ready(&mut self, holds: bool, is_extended: bool) -> io::Result<Option<BytesMut>> {
        // The client has its say only in a login or a COPY. Anything else of its is the next round trip.
        let (mut held, mut hears_client, mut has_copied) = (BytesMut::new(), false, false);
        while let Some(heard) = next(&mut self.link, hears_client).await? {
            let frame: Frame = match heard {
                Heard::Server(frame) => frame,
                Heard::Client(frame) => {
                    // During a COPY the server ignores a Sync, so the extended protocol sends another after it.
                    has_copied |= matches!(frame.kind(), b'c' | b'f');
                    hears_client = !(has_copied && (!is_extended || frame.kind() == b'S'));
                    self.link.server.owed.extend_from_slice(&frame.0);
                    continue;
                }
            };
            if let Some(answer) = self.probe.hear(&frame) {
                answer.into_iter().for_each(|has_written| self.session.learn(has_written));
                continue;
            }
            self.session.hear_server(&frame);
            held.extend_from_slice(&frame.0);
            match frame.kind() {
                b'R' => hears_client = frame.payload() != [0; 4],
                b'G' => (hears_client, has_copied) = (true, false),
                b'W' => {
                    self.wire.pass_unread("replication");
                    hears_client = true;
                }
                _ => {}
            }
            if !holds || frame.kind() == b'G' || held.len() > MAX_HELD_BYTES {
                self.link.client.owed.unsplit(held.split());
            }
            if frame.kind() == b'Z' {
                return Ok(Some(held));
            }
        }
        Ok(None)
    }
}
