//! One session of a schema. The server gets one statement at a time, and the guard's own in between.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::{Buf, BytesMut};

use super::plan::{self, Kind};
use super::{Guard, shared};
use crate::sql::{Words, split};
use crate::wire::protocols::link::Link;
use crate::wire::protocols::listener::reset;
use crate::wire::protocols::postgres::frame::{Frame, Heard, next};
use crate::wire::protocols::postgres::proxy::read_startup;
use crate::wire::protocols::postgres::sql::{from_bytes, to_bytes};
use crate::wire::protocols::postgres::{Rows, roles};
use crate::wire::protocols::stream::Stream;

/// What ReadyForQuery says outside a transaction.
const IDLE: u8 = b'I';
/// The codes of the login messages that the client does not answer: success, and the last of SASL.
const UNANSWERED: [[u8; 4]; 2] = [[0, 0, 0, 0], [0, 0, 0, 12]];
/// The check must see the catalogs as the user who logged in, and then leave the session as it was.
const ENTER_CHECK: [&str; 3] = ["SAVEPOINT retrial", "SET LOCAL SESSION AUTHORIZATION DEFAULT", "SET LOCAL ROLE NONE"];
const LEAVE_CHECK: [&str; 2] = ["ROLLBACK TO retrial", "RELEASE retrial"];

struct Connection {
    guard: Arc<Guard>,
    link: Link,
    /// What the server last said of its transaction.
    status: u8,
    /// Whether the open transaction is the guard's. It stands for the implicit one, and ends where that would.
    is_wrapped: bool,
    /// Messages of the extended protocol that wait for an Execute, a Flush or a Sync.
    pending: BytesMut,
    prepared: HashMap<Vec<u8>, Kind>,
    portals: HashMap<Vec<u8>, Kind>,
    /// The writes to shared catalogs that have been judged in this transaction.
    judged: Rows,
    sees_passwords: bool,
}

/// Why a step did not end.
enum Halt {
    /// The client has been sent an error.
    Failed,
    Broken(io::Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

pub async fn serve(guard: Arc<Guard>, client: Stream) -> io::Result<()> {
    let server = Stream::connect(&guard.database.address).await?;
    relay(guard, client, server).await
}

pub async fn relay(guard: Arc<Guard>, mut client: Stream, server: Stream) -> io::Result<()> {
    let first = read_startup(&mut client, Some(guard.database.name())).await?;
    let mut link = Link::new(client, server);
    link.server.owed.extend_from_slice(&first);
    let (is_wrapped, pending, prepared, portals, judged, sees_passwords) = Default::default();
    let mut connection =
        Connection { guard, link, status: IDLE, is_wrapped, pending, prepared, portals, judged, sees_passwords };
    match connection.run().await {
        Err(Halt::Broken(error)) => Err(error),
        _ => Ok(()),
    }
}

/// The bytes of `text`, and the zero that ends them.
fn encode(text: &str) -> Vec<u8> {
    to_bytes(text).chain([0]).collect()
}

/// Whether `step` went well. Only a broken connection is an error.
fn has_passed(step: Result<(), Halt>) -> Result<bool, Halt> {
    match step {
        Err(Halt::Failed) => Ok(false),
        other => other.map(|()| true),
    }
}

impl Connection {
    async fn run(&mut self) -> Result<(), Halt> {
        if !self.log_in().await? {
            return Ok(());
        }
        self.sees_passwords = self.guard.sees_passwords && self.ask(shared::SEES_PASSWORDS).await? == [["t"]];
        // After an error, the server would ignore all that comes before the next Sync.
        let mut is_heeded = true;
        while let Some(heard) = next(&mut self.link, true).await? {
            match heard {
                Heard::Server(frame) => self.pass_on(&frame),
                Heard::Client(frame) if frame.kind() == b'X' => break,
                Heard::Client(frame) if is_heeded || frame.kind() == b'S' => {
                    is_heeded = has_passed(self.handle(&frame).await)?;
                    if matches!(frame.kind(), b'S' | b'Q' | b'F') {
                        has_passed(self.unwrap_transaction().await)?;
                        self.pass_on(&Frame::new(b'Z', &[self.status]));
                        is_heeded = true;
                    }
                }
                Heard::Client(_) => {}
            }
        }
        Ok(())
    }

    /// Passes the login through, and says whether it succeeded.
    async fn log_in(&mut self) -> io::Result<bool> {
        let mut hears_client = false;
        while let Some(heard) = next(&mut self.link, hears_client).await? {
            match heard {
                Heard::Client(frame) => {
                    self.link.server.owed.extend_from_slice(&frame.0);
                    hears_client = false;
                }
                Heard::Server(frame) => {
                    self.pass_on(&frame);
                    match frame.kind() {
                        b'R' => hears_client = !UNANSWERED.iter().any(|code| frame.payload().starts_with(code)),
                        b'Z' => return Ok(true),
                        _ => {}
                    }
                }
            }
        }
        Ok(false)
    }

    async fn handle(&mut self, frame: &Frame) -> Result<(), Halt> {
        let mut texts = frame.payload().splitn(3, |byte| *byte == 0);
        let [first, second, rest] = [(); 3].map(|()| texts.next().unwrap_or_default());
        match frame.kind() {
            b'Q' => return self.query(&from_bytes(first)).await,
            b'F' => return self.execute(Kind::Checked, frame).await,
            b'E' => return self.execute(self.portals.get(first).copied().unwrap_or_default(), frame).await,
            b'H' | b'S' => return self.flush().await,
            b'P' => {
                let sql = from_bytes(second);
                let (kind, text) = match &*Vec::from_iter(split(&sql)) {
                    [words] => self.plan(&sql, words),
                    _ => (Kind::Checked, sql.clone()),
                };
                self.prepared.insert(first.to_vec(), kind);
                self.pending.extend(Frame::new(b'P', &[first, &[0], &encode(&text), rest].concat()).0);
            }
            b'B' => {
                self.portals.insert(first.to_vec(), self.prepared.get(second).copied().unwrap_or_default());
                self.pending.extend_from_slice(&frame.0);
            }
            b'D' | b'C' => self.pending.extend_from_slice(&frame.0),
            // The server too ignores the rest of a COPY that has failed.
            _ => {}
        }
        Ok(())
    }

    fn plan(&self, sql: &str, words: &Words) -> (Kind, String) {
        self.guard.note_roles_in(&sql[words.place()]);
        (plan::kind(words), plan::rewrite(sql, words, self.guard.database.name(), self.sees_passwords))
    }

    async fn query(&mut self, sql: &str) -> Result<(), Halt> {
        self.flush().await?;
        let mut statements = split(sql).peekable();
        if statements.peek().is_none() {
            self.pass_on(&Frame::new(b'I', b""));
        }
        for words in statements {
            let (kind, text) = self.plan(sql, &words);
            self.execute(kind, &Frame::new(b'Q', &encode(&text))).await?;
        }
        Ok(())
    }

    /// Has the pending messages answered. A portal among them needs a transaction to last in.
    async fn flush(&mut self) -> Result<(), Halt> {
        if !self.pending.is_empty() {
            let pending = self.pending.split();
            self.wrap_transaction().await?;
            self.link.server.owed.unsplit(pending);
            self.await_ready(true).await?;
        }
        Ok(())
    }

    /// Runs the one statement of a Query, an Execute or a FunctionCall.
    async fn execute(&mut self, kind: Kind, frame: &Frame) -> Result<(), Halt> {
        let pending = self.pending.split();
        match kind {
            Kind::Control => (self.is_wrapped, self.judged) = Default::default(),
            Kind::Alone => self.unwrap_transaction().await?,
            Kind::Setting | Kind::Checked => self.wrap_transaction().await?,
        }
        self.link.server.owed.unsplit(pending);
        self.link.server.owed.extend_from_slice(&frame.0);
        let completion = self.await_ready(frame.kind() == b'E').await?;
        if kind == Kind::Checked {
            self.check().await?;
        }
        completion.iter().for_each(|frame| self.pass_on(frame));
        Ok(())
    }

    async fn wrap_transaction(&mut self) -> Result<(), Halt> {
        if self.status == IDLE {
            self.ask("BEGIN").await?;
            (self.is_wrapped, self.judged) = (true, Rows::new());
        }
        Ok(())
    }

    /// Ends the guard's transaction. The server rolls one back that has failed.
    async fn unwrap_transaction(&mut self) -> Result<(), Halt> {
        if std::mem::take(&mut self.is_wrapped) {
            self.ask("COMMIT").await?;
        }
        Ok(())
    }

    /// Makes the transaction fail if it has changed what is not the schema's, and marks the roles that it has made.
    async fn check(&mut self) -> Result<(), Halt> {
        let guard = self.guard.clone();
        let writes = self.ask(&guard.writes).await?;
        if writes.is_empty() || writes == self.judged {
            return Ok(());
        }
        let judged = match shared::refusal(&writes) {
            Some(refusal) => Err(refusal),
            None => self.compare().await?,
        };
        match judged {
            Err(refusal) => drop(self.ask(&plan::raise(&from_bytes(refusal.as_bytes()))).await?),
            Ok(new) if new.is_empty() => {}
            Ok(new) => {
                self.ask(&roles::mark(&new)).await?;
                guard.seen().roles.extend(new);
            }
        }
        self.judged = writes;
        Ok(())
    }

    async fn compare(&mut self) -> Result<Result<Vec<String>, String>, Halt> {
        let (server, facts) = (self.guard.server.clone(), shared::facts(self.sees_passwords));
        for statement in ENTER_CHECK {
            self.ask(statement).await?;
        }
        let (before, inside, after) = (server.rows(&facts).await, self.ask(&facts).await?, server.rows(&facts).await);
        for statement in LEAVE_CHECK {
            self.ask(statement).await?;
        }
        Ok(before.and_then(|before| shared::judge(&before, &inside, &after?)))
    }

    /// Passes on the answers to what has been sent, but gives the one that says that a statement is complete.
    async fn await_ready(&mut self, is_extended: bool) -> Result<Option<Frame>, Halt> {
        let sync = if is_extended { Frame::new(b'S', b"").0 } else { Default::default() };
        self.link.server.owed.extend_from_slice(&sync);
        let (mut answer, mut is_copying) = (Ok(None), false);
        loop {
            match next(&mut self.link, is_copying).await?.ok_or_else(reset)? {
                Heard::Client(frame) if frame.kind() == b'd' => self.link.server.owed.extend_from_slice(&frame.0),
                // During a COPY the server has ignored the Sync.
                Heard::Client(frame) if matches!(frame.kind(), b'c' | b'f') => {
                    self.link.server.owed.extend([frame.0, sync.clone()]);
                    is_copying = false;
                }
                Heard::Client(_) => {}
                Heard::Server(frame) => match frame.kind() {
                    b'Z' => return self.note_status(&frame, answer),
                    b'C' => answer = Ok(Some(frame)),
                    kind => {
                        self.pass_on(&frame);
                        is_copying |= kind == b'G';
                        if kind == b'E' {
                            answer = Err(Halt::Failed);
                            if std::mem::take(&mut is_copying) {
                                self.link.server.owed.extend_from_slice(&sync);
                            }
                        }
                    }
                },
            }
        }
    }

    /// Runs a statement of the guard's own. It has a name, as any other would replace the client's unnamed one.
    async fn ask(&mut self, sql: &str) -> Result<Rows, Halt> {
        let parse = [b"retrial\0", &*encode(sql), &[0; 2]].concat();
        let messages: [(u8, &[u8]); 6] = [
            (b'C', b"Pretrial\0"),
            (b'C', b"Sretrial\0"),
            (b'P', &parse),
            (b'B', b"retrial\0retrial\0\0\0\0\0\0\0"),
            (b'E', b"retrial\0\0\0\0\0"),
            (b'S', b""),
        ];
        self.link.server.owed.extend(messages.map(|(kind, payload)| Frame::new(kind, payload).0));
        let mut answer = Ok(Rows::new());
        loop {
            let Some(Heard::Server(frame)) = next(&mut self.link, false).await? else { return Err(reset().into()) };
            match (frame.kind(), &mut answer) {
                (b'Z', _) => return self.note_status(&frame, answer),
                (b'D', Ok(rows)) => rows.push(columns(frame.payload()).ok_or_else(reset)?),
                (b'E', _) => {
                    self.pass_on(&frame);
                    answer = Err(Halt::Failed);
                }
                // Notifications, notices and changed settings may come at any time.
                (b'A' | b'N' | b'S', _) => self.pass_on(&frame),
                _ => {}
            }
        }
    }

    fn note_status<T>(&mut self, ready: &Frame, answer: T) -> T {
        self.status = ready.payload().first().copied().unwrap_or(IDLE);
        answer
    }

    fn pass_on(&mut self, frame: &Frame) {
        if frame.kind() == b'E' {
            let message = frame.payload().split(|byte| *byte == 0).find_map(|field| field.strip_prefix(b"M"));
            self.guard.seen().last_error = message.map(|message| String::from_utf8_lossy(message).into_owned());
        }
        self.link.client.owed.extend_from_slice(&frame.0);
    }
}

/// The texts of a DataRow, with nothing for a null.
fn columns(mut payload: &[u8]) -> Option<Vec<String>> {
    let count = u16::from_be_bytes(*payload.first_chunk()?);
    payload.advance(2);
    let column = |_| {
        let (length, rest) = payload.split_first_chunk()?;
        let text;
        (text, payload) = rest.split_at_checked(i32::from_be_bytes(*length).max(0) as usize)?;
        Some(String::from_utf8_lossy(text).into_owned())
    };
    (0..count).map(column).collect()
}
