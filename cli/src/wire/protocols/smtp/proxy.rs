//! The SMTP proxy. The server gets one line at a time, and a mail's text only when that is whole.

use std::io;

use bytes::BytesMut;
use memchr::memchr;

use super::{fake, mail};
use crate::secrets;
use crate::wire::protocols::address::{Address, LOOPBACK};
use crate::wire::protocols::gate::{Awaited, Reply, Wire};
use crate::wire::protocols::link::{Link, Side};
use crate::wire::protocols::listener::reset;
use crate::wire::protocols::protocol::Connection;
use crate::wire::protocols::stream::Stream;
use crate::wire::protocols::{opaque, tls};

/// A longer line or mail makes the rest of its connection opaque. Providers take mails of up to 50 MB.
const LONGEST_MAIL: usize = 64 << 20;
/// The extensions that are not offered: ways around `DATA`, and TLS, which is the proxy's own to offer.
const WITHHELD: [&str; 3] = ["CHUNKING", "BINARYMIME", "STARTTLS"];

struct Session {
    wire: Wire,
    link: Link,
    upstream: Option<Address>,
    /// The name that a certificate must have for the client.
    host: String,
    /// Whether the server has offered TLS.
    has_tls: bool,
    recipients: Vec<String>,
}

pub async fn serve(wire: Wire, upstream: Option<Address>, connection: Connection) -> io::Result<()> {
    let server = match &upstream {
        Some(address) if address.has_tls() => secure(&wire, wire.reach(address, None).await?, address).await?,
        Some(address) => wire.reach(address, connection.server).await?,
        None => fake::connect(),
    };
    let host = connection.meant.map_or_else(|| LOOPBACK.to_owned(), |meant| meant.host);
    let link = Link::new(connection.client, server);
    Session { wire, link, upstream, host, has_tls: false, recipients: Vec::new() }.run().await
}

async fn secure(wire: &Wire, server: Stream, address: &Address) -> io::Result<Stream> {
    let _exchange = wire.gate.exchange(Awaited::at(address));
    let secured = if address.is_local() {
        tls::connect_locally(server, address).await
    } else {
        tls::connect(server, address).await
    };
    secured.inspect_err(|error| wire.miss(&address.authority(), &error.to_string()))
}

/// Takes the stream of `side`, in order to put TLS on it.
fn take_stream(side: &mut Side) -> Stream {
    std::mem::replace(&mut side.stream, Stream::of(tokio::io::empty()))
}

impl Session {
    async fn run(mut self) -> io::Result<()> {
        let mut reply = self.ask(&[]).await?;
        loop {
            // After these the client sends a mail's text, or a part of its login.
            let (wants_text, wants_login) = (reply.starts_with(b"354"), reply.starts_with(b"334"));
            self.link.client.owed.unsplit(reply);
            let end = |bytes: &[u8], seen: usize| match wants_text {
                true => mail::text_length(bytes, seen),
                false => memchr(b'\n', &bytes[seen..]).map(|at| seen + at + 1),
            };
            let Some(sent) = self.listen(end).await? else { return self.finish().await };
            let line = if wants_text || wants_login {
                String::new()
            } else {
                String::from_utf8_lossy(&sent).to_ascii_uppercase()
            };
            reply = match line.split_whitespace().next().unwrap_or_default() {
                _ if wants_text => self.deliver(sent).await?,
                "STARTTLS" if !self.link.client.stream.is_tls => self.start_tls().await?,
                "BDAT" => {
                    self.link.server.owed.unsplit(sent);
                    return self.give_up("a mail that is sent by `BDAT`").await;
                }
                verb => {
                    let reply = self.ask(&sent).await?;
                    match (verb, reply.starts_with(b"2")) {
                        ("MAIL" | "RSET" | "HELO" | "EHLO", true) => self.recipients.clear(),
                        ("RCPT", true) => self.recipients.push(mail::recipient(&String::from_utf8_lossy(&sent))),
                        _ => {}
                    }
                    if verb == "EHLO" && reply.starts_with(b"250") { self.offer(&reply) } else { reply }
                }
            };
        }
    }

    /// The client's next words, whose `end` is looked for after those that have been seen. None if they never come.
    async fn listen(&mut self, end: impl Fn(&[u8], usize) -> Option<usize>) -> io::Result<Option<BytesMut>> {
        let (link, mut seen) = (&mut self.link, 0);
        loop {
            if let Some(length) = end(&link.client.heard, seen) {
                return Ok(Some(link.client.heard.split_to(length)));
            }
            seen = link.client.heard.len();
            if link.client.has_ended || link.server.has_ended || seen > LONGEST_MAIL {
                return Ok(None);
            }
            link.client.owed.unsplit(link.server.heard.split());
            link.hear(true).await?;
        }
    }

    async fn finish(mut self) -> io::Result<()> {
        if !self.link.client.has_ended && !self.link.server.has_ended {
            return self.give_up("a mail of more than 64 MiB").await;
        }
        self.link.client.owed.unsplit(self.link.server.heard.split());
        self.link.client.shut().await;
        Ok(())
    }

    async fn give_up(self, what: &str) -> io::Result<()> {
        self.wire.pass_unread(what);
        let awaited = self.awaited();
        opaque::relay(&self.wire, self.link, awaited).await
    }

    fn awaited(&self) -> Awaited {
        self.upstream.as_ref().map(Awaited::at).unwrap_or_default()
    }

    async fn ask(&mut self, words: &[u8]) -> io::Result<BytesMut> {
        let _exchange = self.wire.gate.exchange(self.awaited());
        self.link.server.owed.extend_from_slice(words);
        loop {
            match mail::reply_length(&self.link.server.heard) {
                Some(length) => return Ok(self.link.server.heard.split_to(length)),
                None if self.link.server.has_ended => return Err(reset()),
                None => self.link.hear(false).await?,
            }
        }
    }

    async fn deliver(&mut self, text: BytesMut) -> io::Result<BytesMut> {
        let (draft, rule) = mail::describe(&self.wire, std::mem::take(&mut self.recipients), &text);
        let call = self.wire.enter_or_reset(draft, rule).await?;
        let reply = self.ask(&text).await?;
        let (is_applied, words) = (reply.starts_with(b"2"), secrets::excerpt(&reply, 200));
        let (status, error) = (words.get(..3).and_then(|code| code.parse().ok()), (!is_applied).then(|| words.clone()));
        call.finish(Reply { status, body: words.into(), error, is_applied }).await.map(|()| reply)
    }

    /// The extensions that the client is offered, given those of the server's `reply`.
    fn offer(&mut self, reply: &[u8]) -> BytesMut {
        let reply = String::from_utf8_lossy(reply);
        let mut lines: Vec<&str> = reply.lines().map(|line| line.get(4..).unwrap_or_default()).collect();
        self.has_tls = lines.iter().any(|line| line.eq_ignore_ascii_case("STARTTLS"));
        lines.retain(|line| !WITHHELD.iter().any(|name| line.eq_ignore_ascii_case(name)));
        // A client with a built-in host demands it, and a server for tests may have none.
        lines.extend((!self.link.client.stream.is_tls).then_some("STARTTLS"));
        let mark = |position: usize| if position + 1 == lines.len() { ' ' } else { '-' };
        lines
            .iter()
            .enumerate()
            .flat_map(|(position, line)| format!("250{}{line}\r\n", mark(position)).into_bytes())
            .collect()
    }

    /// Puts TLS on the client's side, and on the server's if that has it. No reply is left to give.
    async fn start_tls(&mut self) -> io::Result<BytesMut> {
        if let Some(address) = self.upstream.clone().filter(|_| self.has_tls) {
            let reply = self.ask(b"STARTTLS\r\n").await?;
            if !reply.starts_with(b"220") {
                return Ok(reply);
            }
            self.link.server.stream = secure(&self.wire, take_stream(&mut self.link.server), &address).await?;
        }
        self.link.client.owed.extend_from_slice(b"220 2.0.0 Go on\r\n");
        self.link.client.flush().await;
        let accepted = tls::accept(take_stream(&mut self.link.client), &self.host).await;
        self.link.client.stream = accepted.inspect_err(|error| self.wire.be_distrusted(error))?;
        Ok(BytesMut::new())
    }
}
