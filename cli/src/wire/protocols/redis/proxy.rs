//! The Redis proxy. The server gets one command at a time, so that a fault can fall between any two of a pipeline.

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde_json::Value as Json;

use super::commands::{Command, LOGINS, Role, Table};
use super::resp::{self, Cutter, Frame, Unreadable, items, text};
use crate::model::Premise;
use crate::secrets;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::content::{Content, MAX_BODY_BYTES};
use crate::wire::protocols::gate::{Awaited, Draft, ProxiedCall, Reply, Wire};
use crate::wire::protocols::link::Link;
use crate::wire::protocols::listener::reset;
use crate::wire::protocols::opaque;
use crate::wire::protocols::rule::Facts;

/// Of one pipeline this many calls are made. The rest passes, unless a rule is about it.
const CALLS_OF_A_PIPELINE: usize = 64;
/// What a subscriber gets unasked.
const PUSHES: [&[u8]; 3] = [b"message", b"pmessage", b"smessage"];

pub struct Session {
    wire: Wire,
    upstream: Address,
    table: Arc<OnceLock<Table>>,
    link: Link,
    replies: Cutter,
    /// Since `MULTI`: the commands, and the server's count of changes before them.
    transaction: Option<(Vec<Command>, Option<u64>)>,
    has_subscribed: bool,
    calls_in_pipeline: usize,
}

/// Why no more is split into calls.
enum Halt {
    Ended,
    /// What follows, which is this, cannot be matched with its replies.
    Unreadable(&'static str),
    Broken(io::Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

impl From<Unreadable> for Halt {
    fn from(_: Unreadable) -> Self {
        Self::Unreadable("what is not RESP")
    }
}

impl Session {
    pub fn new(wire: Wire, upstream: Address, table: Arc<OnceLock<Table>>, link: Link) -> Self {
        let (replies, transaction, has_subscribed, calls_in_pipeline) = Default::default();
        Self { wire, upstream, table, link, replies, transaction, has_subscribed, calls_in_pipeline }
    }

    pub async fn run(mut self) -> io::Result<()> {
        let mut commands = Cutter::default();
        let halt = loop {
            if let Err(halt) = self.step(&mut commands).await {
                break halt;
            }
        };
        match halt {
            Halt::Broken(error) => Err(error),
            Halt::Ended => {
                self.link.client.flush().await;
                Ok(())
            }
            Halt::Unreadable(what) => {
                self.wire.pass_unread(what);
                opaque::relay(&self.wire, self.link, Awaited::at(&self.upstream)).await
            }
        }
    }

    async fn step(&mut self, commands: &mut Cutter) -> Result<(), Halt> {
        while let Some(push) = self.replies.take(&mut self.link.server.heard)? {
            self.link.client.owed.extend_from_slice(&push);
        }
        if let Some(bytes) = commands.take_command(&mut self.link.client.heard)? {
            return self.carry_out(bytes).await;
        } else if self.link.client.has_ended || self.link.server.has_ended {
            return Err(Halt::Ended);
        }
        self.calls_in_pipeline = 0;
        let _exchange = self.has_subscribed.then(|| self.expect(true));
        Ok(self.link.hear(true).await?)
    }

    fn expect(&self, is_open_ended: bool) -> Option<Box<dyn Send + Sync>> {
        self.wire.gate.exchange(Awaited { is_open_ended, ..Awaited::at(&self.upstream) })
    }

    async fn carry_out(&mut self, bytes: Bytes) -> Result<(), Halt> {
        let words = resp::words(&bytes);
        // The server answers an empty line with nothing.
        let Some(first) = words.first() else { return Ok(()) };
        if LOGINS.iter().any(|login| first.eq_ignore_ascii_case(login.as_bytes())) {
            let password = words.iter().position(|word| word.eq_ignore_ascii_case(b"AUTH")).map(|at| &words[at + 1..]);
            let password =
                password.and_then(|login| login.get(1).or(login.first())).map(|it| String::from_utf8_lossy(it));
            secrets::learn(&serde_json::json!({ "password": password }), secrets::Place::Body);
        } else if self.table.get().is_none() {
            let reply = self.ask(&resp::command(&[b"COMMAND"])).await?;
            if !reply.starts_with(b"-NOAUTH") {
                let _ = self.table.set(Table::of(&resp::read(&reply).unwrap_or(Frame::Null)));
            }
        }
        let command = Command::of(words, self.table.get().unwrap_or(&Table::default()));
        self.wire.gate.ask_store(&self.wire.name, &self.upstream, &bytes);
        let reply = match (&*command.name, &mut self.transaction) {
            ("MONITOR" | "SYNC" | "PSYNC", _) => return Err(self.give_up(bytes, "a stream of the server's commands")),
            ("CLIENT", _) if command.has("REPLY") => return Err(self.give_up(bytes, "a command that has no reply")),
            ("MULTI", None) => {
                self.transaction = Some((Vec::new(), self.changes().await?));
                self.ask(&bytes).await?
            }
            ("EXEC", Some(_)) => {
                let (commands, before) = self.transaction.take().unwrap_or_default();
                self.call(&bytes, &commands, Some(before)).await?
            }
            ("DISCARD" | "RESET", transaction) => {
                *transaction = None;
                self.ask(&bytes).await?
            }
            (_, Some((commands, _))) => {
                commands.push(command);
                self.ask(&bytes).await?
            }
            (name, None) if name.ends_with("SUBSCRIBE") => {
                self.has_subscribed = true;
                self.link.server.owed.extend_from_slice(&bytes);
                let _exchange = self.expect(false);
                self.reply(Some(name), false).await?
            }
            _ if command.may_block() => self.wait(&bytes, command).await?,
            _ => self.call(&bytes, &[command], None).await?,
        };
        self.link.client.owed.extend_from_slice(&reply);
        Ok(())
    }

    fn give_up(&mut self, command: Bytes, what: &'static str) -> Halt {
        self.link.server.owed.extend_from_slice(&command);
        Halt::Unreadable(what)
    }

    /// Sends what runs `commands`, as a call if it is one. A transaction comes with the count of changes before it.
    async fn call(&mut self, bytes: &[u8], commands: &[Command], before: Option<Option<u64>>) -> Result<Bytes, Halt> {
        let Some((draft, rule)) = self.describe(commands, before.is_some()) else { return self.ask(bytes).await };
        self.calls_in_pipeline += 1;
        if self.calls_in_pipeline > CALLS_OF_A_PIPELINE && rule.is_none() {
            self.wire.gate.qualify(Premise::Pipeline.of(&self.wire.name));
            return self.ask(bytes).await;
        }
        let asks_server = draft.is_write && !commands.iter().any(Command::is_message);
        self.link.client.flush().await;
        let call = self.wire.enter_or_reset(draft, rule).await?;
        let before = match before {
            None if asks_server => self.changes().await?,
            known => known.flatten().filter(|_| asks_server),
        };
        let reply = self.ask(bytes).await?;
        let has_changed = if before.is_some() { Some(self.changes().await? != before) } else { None };
        Ok(finish(call, reply, has_changed).await?)
    }

    /// A command that blocks is a wait, and becomes a call only if it ends with something.
    async fn wait(&mut self, bytes: &[u8], command: Command) -> Result<Bytes, Halt> {
        self.link.server.owed.extend_from_slice(bytes);
        let exchange = self.expect(true);
        let reply = self.reply(None, true).await?;
        drop(exchange);
        let is_empty = [&b"*-1"[..], b"$-1", b"_", b"-"].iter().any(|start| reply.starts_with(start));
        let Some((draft, rule)) = self.describe(&[command], false).filter(|_| !is_empty) else { return Ok(reply) };
        let call = self.wire.enter_or_reset(Draft { has_run: true, ..draft }, rule).await?;
        Ok(finish(call, reply, None).await?)
    }

    /// The call that `commands` make together, and the position of its rule. None if they neither read nor write.
    fn describe(&self, commands: &[Command], is_transaction: bool) -> Option<(Draft, Option<usize>)> {
        let with = |role| commands.iter().filter(move |command| command.role == role);
        let facts = |command: &Command| Facts::from([("arguments", command.arguments().into())]);
        let ruled = self.wire.rules.iter().enumerate().find_map(|(position, (rule, _))| {
            let named = rule.command.as_deref()?;
            let is_named = |it: &&Command| named.eq_ignore_ascii_case(&it.name) || named == it.site();
            let mut named_ones = commands.iter().filter(is_named);
            Some((position, named_ones.find(|it| self.wire.fits(named, rule, &facts(it)))?))
        });
        let main = ruled.map(|(_, command)| command).or(with(Role::Write).next()).or(with(Role::Read).next())?;
        let name = if is_transaction { format!("MULTI {}", main.site()) } else { main.site() };
        let facts = facts(main);
        let args = vec![("arguments", facts["arguments"].outline.clone())];
        Some((Draft { args, facts, ..Draft::of_store(name, with(Role::Write).next().is_some()) }, ruled.map(|it| it.0)))
    }

    /// How many changes the server has made to its keys. None if it does not say.
    async fn changes(&mut self) -> Result<Option<u64>, Halt> {
        let reply = self.ask(&resp::command(&[b"INFO", b"persistence"])).await?;
        let text = String::from_utf8_lossy(&reply);
        Ok(text.lines().find_map(|line| line.strip_prefix("rdb_changes_since_last_save:")?.parse().ok()))
    }

    async fn ask(&mut self, command: &[u8]) -> Result<Bytes, Halt> {
        self.link.server.owed.extend_from_slice(command);
        let _exchange = self.expect(false);
        self.reply(None, false).await
    }

    /// The server's next reply, or the first confirmation of a `subscription`. What it pushes meanwhile is passed on.
    async fn reply(&mut self, subscription: Option<&str>, may_block: bool) -> Result<Bytes, Halt> {
        loop {
            let Some(frame) = self.replies.take(&mut self.link.server.heard)? else {
                // A pop whose client has gone must not take the next job with it.
                if self.link.server.has_ended || (may_block && self.link.client.has_ended) {
                    return Err(if may_block { Halt::Ended } else { reset().into() });
                }
                self.link.hear(false).await?;
                continue;
            };
            let read = (self.has_subscribed && [b'*', b'>'].contains(&frame[0])).then(|| resp::read(&frame)).flatten();
            let kind =
                read.as_ref().map(items).filter(|all| all.len() >= 3).map(|all| text(&all[0])).unwrap_or_default();
            let is_push = frame[0] == b'>' || PUSHES.contains(&kind) || kind.ends_with(b"subscribe");
            if !is_push || subscription.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(kind)) {
                return Ok(frame);
            }
            self.link.client.owed.extend_from_slice(&frame);
        }
    }
}

/// Ends `call` with `reply`, and gives that. If the server has not said whether it `has_changed`, any success has.
async fn finish(call: ProxiedCall, reply: Bytes, has_changed: Option<bool>) -> io::Result<Bytes> {
    let read = (reply.len() <= MAX_BODY_BYTES / 16).then(|| resp::read(&reply)).flatten();
    let error = [b'-', b'!'].contains(&reply[0]).then(|| secrets::excerpt(&reply[1..], 200));
    let body = read.map_or_else(|| Content::unread(Json::Null, "is too large"), |it| resp::to_json(&it).into());
    let is_applied = has_changed.unwrap_or(error.is_none());
    call.finish(Reply { status: None, body, error, is_applied }).await.map(|()| reply)
}
