//! A connection's bytes, cut into messages.

use std::io;

use bytes::{Bytes, BytesMut};

use crate::wire::protocols::link::Link;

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

/// The server's next message, or with `hears_client` that of either side. None once one has hung up.
pub async fn next(link: &mut Link, hears_client: bool) -> io::Result<Option<Heard>> {
    loop {
        if let Some(frame) = Frame::take(&mut link.server.heard)? {
            return Ok(Some(Heard::Server(frame)));
        } else if let Some(frame) = hears_client.then(|| Frame::take(&mut link.client.heard)).transpose()?.flatten() {
            return Ok(Some(Heard::Client(frame)));
        } else if link.server.has_ended || link.client.has_ended {
            if link.server.has_ended { &mut link.client } else { &mut link.server }.flush().await;
            return Ok(None);
        }
        link.hear(hears_client).await?;
    }
}
