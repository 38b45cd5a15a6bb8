//! The two sockets of a proxied connection, cut into messages.
//!
//! Both are written while either is awaited, as a client may send a long pipeline before it reads any answer.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Neither side is read while this much waits to be written to the other, and no more than this is held back.
pub const MAX_HELD_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 8 << 10;

/// A TCP or a Unix socket.
pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// One whole message: a byte for its kind, its length, and its payload.
#[derive(Debug, PartialEq)]
pub struct Frame(pub Bytes);

impl Frame {
    pub fn new(kind: u8, payload: &[u8]) -> Self {
        Self([&[kind][..], &(payload.len() as u32 + 4).to_be_bytes(), payload].concat().into())
    }

    /// Takes the first message from `buffer`, if it is all there.
    pub fn take(buffer: &mut BytesMut) -> io::Result<Option<Self>> {
        let Some(&[_, length @ ..]) = buffer.first_chunk::<5>() else { return Ok(None) };
        match i32::from_be_bytes(length) {
            length @ 4.. => {
                Ok((buffer.len() > length as usize).then(|| Self(buffer.split_to(length as usize + 1).freeze())))
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    pub fn kind(&self) -> u8 {
        self.0[0]
    }

    pub fn payload(&self) -> &[u8] {
        &self.0[5..]
    }
}

pub enum Heard {
    Client(Frame),
    Server(Frame),
}

pub struct Link {
    client: Box<dyn Socket>,
    server: Box<dyn Socket>,
    from_client: BytesMut,
    from_server: BytesMut,
    pub to_client: BytesMut,
    pub to_server: BytesMut,
}

impl Link {
    pub fn new(client: impl Socket + 'static, server: Box<dyn Socket>) -> Self {
        let [from_client, from_server, to_client, to_server] = Default::default();
        Self { client: Box::new(client), server, from_client, from_server, to_client, to_server }
    }

    /// The server's next message, or with `hears_client` that of either side. None once one has hung up.
    pub async fn next(&mut self, hears_client: bool) -> io::Result<Option<Heard>> {
        loop {
            if let Some(frame) = Frame::take(&mut self.from_server)? {
                return Ok(Some(Heard::Server(frame)));
            }
            if let Some(frame) = hears_client.then(|| Frame::take(&mut self.from_client)).transpose()?.flatten() {
                return Ok(Some(Heard::Client(frame)));
            }
            [&mut self.from_client, &mut self.from_server].into_iter().for_each(|buffer| buffer.reserve(READ_BYTES));
            let reads_client = if hears_client { &self.to_server } else { &self.from_client }.len() < MAX_HELD_BYTES;
            let reads_server = self.to_client.len() < MAX_HELD_BYTES;
            let (mut client_reader, mut client_writer) = tokio::io::split(&mut self.client);
            let (mut server_reader, mut server_writer) = tokio::io::split(&mut self.server);
            // What can be written goes first, so that a side's last words get through before it is found gone.
            let length = tokio::select! {
                biased;
                length = server_writer.write_buf(&mut self.to_server), if !self.to_server.is_empty() => length?,
                length = client_writer.write_buf(&mut self.to_client), if !self.to_client.is_empty() => length?,
                length = server_reader.read_buf(&mut self.from_server), if reads_server => length?,
                length = client_reader.read_buf(&mut self.from_client), if reads_client => length?,
            };
            if length == 0 {
                return Ok(None);
            }
        }
    }
}
