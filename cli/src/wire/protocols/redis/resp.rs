//! Where the frames of RESP2 and RESP3 end, and what they say.
//!
//! `redis-protocol` reads a frame only from its start, and cannot read a RESP3 set of maps, as `COMMAND` gives. So the
//! ends are found here, and it gets each frame whole and as RESP2.

use bytes::{Bytes, BytesMut};
use memchr::memchr;
pub use redis_protocol::resp2::types::OwnedFrame as Frame;
use redis_protocol::resp2::{decode, encode};
use serde_json::Value as Json;

use crate::wire::protocols::tables::cell;

/// The server's own limit for a command that is written as a line.
const LONGEST_LINE: usize = 64 << 10;
/// The decoder calls itself for each level.
const DEEPEST: usize = 32;

/// What is neither RESP2 nor RESP3.
#[derive(Debug, PartialEq)]
pub struct Unreadable;

/// The head of one value, and its bytes if it is a string.
struct Token<'a> {
    kind: u8,
    line: &'a [u8],
    /// How many values follow that belong to it.
    children: usize,
    length: usize,
}

fn token(bytes: &[u8]) -> Result<Option<Token<'_>>, Unreadable> {
    let Some(end) = memchr(b'\n', bytes) else { return Ok(None) };
    let (&kind, line) = bytes[..end].strip_suffix(b"\r").and_then(<[u8]>::split_first).ok_or(Unreadable)?;
    let count = || match str::from_utf8(line).ok().and_then(|text| text.parse::<i32>().ok()) {
        Some(count @ -1..) => Ok(usize::try_from(count).ok()),
        _ => Err(Unreadable),
    };
    let (children, body) = match kind {
        b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => (0, 0),
        b'$' | b'=' | b'!' => (0, count()?.map_or(0, |length| length + 2)),
        b'*' | b'~' | b'>' => (count()?.unwrap_or(0), 0),
        b'%' => (2 * count()?.unwrap_or(0), 0),
        // Attributes come before the value that they are about.
        b'|' => (2 * count()?.unwrap_or(0) + 1, 0),
        _ => return Err(Unreadable),
    };
    Ok(Some(Token { kind, line, children, length: end + 1 + body }).filter(|it| it.length <= bytes.len()))
}

/// Cuts frames off a buffer, and looks at no byte twice.
#[derive(Default)]
pub struct Cutter {
    seen: usize,
    /// How many values the frame still lacks, beside the one at `seen`.
    lacking: usize,
}

impl Cutter {
    /// Takes the first frame, if it is all there.
    pub fn take(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Unreadable> {
        while let Some(token) = token(&buffer[self.seen..])? {
            self.seen += token.length;
            match (self.lacking + token.children).checked_sub(1) {
                Some(lacking) => self.lacking = lacking,
                None => return Ok(Some(buffer.split_to(std::mem::take(&mut self.seen)).freeze())),
            }
        }
        Ok(None)
    }

    /// Takes a client's first command: an array, or else words on a line.
    pub fn take_command(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Unreadable> {
        match (buffer.first(), buffer.first().filter(|it| **it != b'*').and_then(|_| memchr(b'\n', buffer))) {
            (Some(b'*'), _) => self.take(buffer),
            (_, Some(end)) => Ok(Some(buffer.split_to(end + 1).freeze())),
            _ if buffer.len() > LONGEST_LINE => Err(Unreadable),
            _ => Ok(None),
        }
    }
}

/// What a whole frame says. None if it is nested too deeply or has attributes.
pub fn read(mut frame: &[u8]) -> Option<Frame> {
    let (mut plain, mut open) = (Vec::with_capacity(frame.len()), Vec::<usize>::new());
    while let Some(Token { kind, line, children, length }) = token(frame).ok()? {
        let (own, rest) = frame.split_at(length);
        match kind {
            b'|' => return None,
            b'_' => plain.extend(b"$-1\r\n"),
            b'%' | b'~' | b'>' => plain.extend(format!("*{children}\r\n").bytes()),
            b',' | b'#' | b'(' => plain.extend([b"+", line, b"\r\n"].concat()),
            b'=' | b'!' => plain.extend([b"$", &own[1..]].concat()),
            _ => plain.extend(own),
        }
        open.last_mut().into_iter().for_each(|lacking| *lacking -= 1);
        open.push(children);
        (open.len() <= DEEPEST).then_some(())?;
        while open.pop_if(|lacking| *lacking == 0).is_some() {}
        frame = rest;
    }
    Some(decode::decode(&plain).ok()??.0)
}

/// The words of a whole command.
pub fn words(command: &[u8]) -> Vec<Vec<u8>> {
    if command.starts_with(b"*") {
        return items(&read(command).unwrap_or(Frame::Null)).iter().map(|word| text(word).to_vec()).collect();
    }
    command.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
}

pub fn command(words: &[&[u8]]) -> Vec<u8> {
    let frame = Frame::Array(words.iter().map(|word| Frame::BulkString(word.to_vec())).collect());
    let mut bytes = vec![0; redis_protocol::resp2::types::Resp2Frame::encode_len(&frame, false)];
    encode::encode(&mut bytes, &frame, false).expect("there is room for it");
    bytes
}

/// A string's bytes. Anything else has none.
pub fn text(frame: &Frame) -> &[u8] {
    if let Frame::SimpleString(bytes) | Frame::BulkString(bytes) = frame { bytes } else { &[] }
}

/// An array's items. Anything else has none.
pub fn items(frame: &Frame) -> &[Frame] {
    if let Frame::Array(items) = frame { items } else { &[] }
}

pub fn to_json(frame: &Frame) -> Json {
    match frame {
        Frame::SimpleString(bytes) | Frame::BulkString(bytes) => cell(bytes),
        Frame::Error(text) => text.as_str().into(),
        Frame::Integer(number) => (*number).into(),
        Frame::Array(items) => items.iter().map(to_json).collect(),
        Frame::Null => Json::Null,
    }
}
