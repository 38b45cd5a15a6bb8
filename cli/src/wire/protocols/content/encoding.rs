//! Undoes a body's `Content-Encoding`, in bounded memory however far it would swell.

use std::io::{self, Read, Write};

use bytes::Bytes;
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use serde_json::Value as Json;

use super::MAX_BODY_BYTES;
use super::outline::Digest;

/// Decoding stops here, and the digest is then that of the body as it was sent.
const MAX_DECODED_BYTES: usize = 16 * MAX_BODY_BYTES;
/// The bits that RFC 7932, 9.1 forbids at the start. The decoder would take them to ask for a window of up to 1 GiB.
const LARGE_WINDOW: u8 = 0b001_0001;

pub enum Decoded {
    Plain(Bytes),
    /// With its digest.
    TooLarge(Json),
    /// With the reason, which goes on from "it".
    Failed(String),
}

/// `encodings` lists them in the order in which they were applied.
pub fn decode(bytes: &Bytes, encodings: &str) -> Decoded {
    let too_large = |bytes: &[u8]| {
        let mut digest = Digest::default();
        digest.add(bytes);
        Decoded::TooLarge(digest.finish().json)
    };
    let mut bytes = bytes.clone();
    let encodings = encodings.rsplit(',').map(|name| name.trim().to_ascii_lowercase());
    for name in encodings.filter(|name| !["", "identity"].contains(&name.as_str())) {
        let mut plain = Plain::default();
        match expand(&name, &bytes, &mut plain) {
            None => return Decoded::Failed(format!("has the encoding `{name}`, and not gzip, deflate, br or zstd")),
            Some(Err(_)) if plain.length > MAX_DECODED_BYTES => return too_large(&bytes),
            Some(Err(_)) => return Decoded::Failed(format!("is not valid in its encoding `{name}`")),
            Some(Ok(())) if plain.length > MAX_BODY_BYTES => return Decoded::TooLarge(plain.digest.finish().json),
            Some(Ok(())) => bytes = plain.kept.into(),
        }
    }
    if bytes.len() > MAX_BODY_BYTES { too_large(&bytes) } else { Decoded::Plain(bytes) }
}

/// None if the encoding is not known.
fn expand(name: &str, bytes: &[u8], plain: &mut Plain) -> Option<io::Result<()>> {
    // RFC 9110, 8.4.1.2: some senders leave out zlib's wrapper.
    let is_wrapped = matches!(bytes, [a, b, ..] if a & 0x0f == 8 && u16::from_be_bytes([*a, *b]).is_multiple_of(31));
    let mut decoder: Box<dyn Read> = match name {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(bytes)),
        "deflate" if is_wrapped => Box::new(ZlibDecoder::new(bytes)),
        "deflate" => Box::new(DeflateDecoder::new(bytes)),
        "br" if bytes.first().is_some_and(|first| first & 0x7f == LARGE_WINDOW) => {
            return Some(Err(io::ErrorKind::InvalidData.into()));
        }
        "br" => Box::new(brotli_decompressor::Decompressor::new(bytes, 8 << 10)),
        "zstd" => return Some(expand_zstd(bytes, plain)),
        _ => return None,
    };
    Some(io::copy(&mut decoder, plain).map(drop))
}

/// A body may have several frames, and the decoder reads one.
fn expand_zstd(mut bytes: &[u8], plain: &mut Plain) -> io::Result<()> {
    while !bytes.is_empty() {
        let skipped = match StreamingDecoder::new(&mut bytes) {
            Ok(mut frame) => io::copy(&mut frame, plain).map(|_| 0)?,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => length,
            Err(error) => return Err(io::Error::other(error)),
        };
        bytes = bytes.get(skipped as usize..).ok_or(io::ErrorKind::UnexpectedEof)?;
    }
    Ok(())
}

/// Keeps what is written to it up to the limit of a body, and beyond that only a digest of it all.
#[derive(Default)]
struct Plain {
    kept: Vec<u8>,
    digest: Digest,
    length: usize,
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        if self.length > MAX_DECODED_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        } else if self.length > MAX_BODY_BYTES {
            self.digest.add(&std::mem::take(&mut self.kept));
            self.digest.add(bytes);
        } else {
            self.kept.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
