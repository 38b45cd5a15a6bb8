//! The two sides of a proxied connection.
//!
//! Both are written while either is awaited, as a client may send a long pipeline before it reads any answer.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::stream::Stream;

/// Neither side is read while this much waits to be written to the other, and no more than this is held back.
pub(crate) const MAX_HELD_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 16 << 10;

pub(crate) struct Side {
    pub stream: Stream,
    /// What it has sent, and what it is yet to be sent.
    pub heard: BytesMut,
    pub owed: BytesMut,
    /// Whether it will send no more.
    pub has_ended: bool,
}

impl Side {
    fn of(stream: Stream) -> Self {
        Self { stream, heard: BytesMut::new(), owed: BytesMut::new(), has_ended: false }
    }

    /// Writes as much as it takes now. A side that has gone takes everything, as its last words may still be unread.
    fn write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.owed.is_empty() {
            match std::task::ready!(Pin::new(&mut self.stream).poll_write(cx, &self.owed)) {
                Ok(length @ 1..) => self.owed.advance(length),
                _ => self.owed.clear(),
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx).map(drop)
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.heard.reserve(READ_BYTES);
        pin!(self.stream.read_buf(&mut self.heard)).poll(cx).map(|length| {
            // Many clients end TLS without a word.
            let is_cut = |error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
            self.has_ended = length.or_else(|error| if is_cut(&error) { Ok(0) } else { Err(error) })? == 0;
            Ok(())
        })
    }

    /// Writes all that it is owed.
    pub async fn flush(&mut self) {
        poll_fn(|cx| self.write(cx)).await;
    }

    /// The same, and tells it that no more will come.
    pub async fn shut(&mut self) {
        self.flush().await;
        let _ = self.stream.shutdown().await;
    }
}

pub(crate) struct Link {
    pub client: Side,
    pub server: Side,
}

impl Link {
    pub fn new(client: Stream, server: Stream) -> Self {
        Self { client: Side::of(client), server: Side::of(server) }
    }

    /// Waits until a side has sent more, or has ended. Unless it `needs_client`, that is read only up to the limit.
    pub async fn hear(&mut self, needs_client: bool) -> io::Result<()> {
        let Self { client, server } = self;
        poll_fn(|cx| {
            let _ = (server.write(cx), client.write(cx));
            if !server.has_ended && client.owed.len() < MAX_HELD_BYTES && server.read(cx)?.is_ready() {
                return Poll::Ready(Ok(()));
            }
            let has_room = if needs_client { &server.owed } else { &client.heard }.len() < MAX_HELD_BYTES;
            if has_room && !client.has_ended { client.read(cx) } else { Poll::Pending }
        })
        .await
    }

    /// Takes in what the client has sent by now.
    pub async fn catch_up(&mut self) -> io::Result<()> {
        let client = &mut self.client;
        poll_fn(|cx| {
            while !client.has_ended && client.heard.len() < MAX_HELD_BYTES && client.read(cx)?.is_ready() {}
            Poll::Ready(Ok(()))
        })
        .await
    }
}
