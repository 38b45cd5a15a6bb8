//! Bodies: read as far as they may be held up, passed on byte for byte, and described for the trace.

use std::collections::VecDeque;
use std::hash::Hasher;
use std::io::Read;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use serde_json::{Value as Json, json};
use siphasher::sip128::{Hasher128, SipHasher13};

/// A larger body is passed on, and only its digest is recorded.
pub const MAX_BODY_BYTES: usize = 16 << 20;

/// What has been read of a body, and the rest of it.
#[derive(Default)]
pub struct Body {
    read: VecDeque<Frame<Bytes>>,
    rest: Option<Incoming>,
}

impl Body {
    pub fn of(bytes: impl Into<Bytes>) -> Self {
        Self { read: [Frame::data(bytes.into())].into(), rest: None }
    }

    pub fn streaming(rest: Incoming) -> Self {
        Self { read: VecDeque::new(), rest: Some(rest) }
    }

    /// Reads another piece. False at the end.
    pub async fn read_on(&mut self) -> hyper::Result<bool> {
        let Some(rest) = &mut self.rest else { return Ok(false) };
        match rest.frame().await.transpose()? {
            Some(frame) => self.read.push_back(frame),
            None => self.rest = None,
        }
        Ok(self.rest.is_some())
    }

    /// Reads to the end or to the limit. A body of unknown length that pauses for `patience` is taken for a stream.
    pub async fn gather(&mut self, patience: Duration) -> hyper::Result<()> {
        let is_sized = hyper::body::Body::size_hint(self).exact().is_some();
        let mut length = 0;
        while length <= MAX_BODY_BYTES {
            let more =
                if is_sized { Ok(self.read_on().await) } else { tokio::time::timeout(patience, self.read_on()).await };
            if !more.unwrap_or(Ok(false))? {
                break;
            }
            length += self.pieces().next_back().map_or(0, Bytes::len);
        }
        Ok(())
    }

    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = &Bytes> {
        self.read.iter().filter_map(Frame::data_ref)
    }

    /// What has been read.
    pub fn bytes(&self) -> Vec<u8> {
        self.pieces().map(|piece| &piece[..]).collect::<Vec<_>>().concat()
    }

    pub fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    /// What the body says, for selectors and the trace.
    pub fn describe(&self, headers: &HeaderMap) -> Json {
        match self.pieces().map(Bytes::len).sum() {
            _ if !self.is_whole() => "a stream".into(),
            ..=MAX_BODY_BYTES => describe(&self.bytes(), headers),
            _ => digest(self.pieces().map(|piece| &piece[..])),
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match (self.read.pop_front(), &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(cx),
            (frame, _) => Poll::Ready(frame.map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact());
        // Trailers can follow only a body in chunks.
        let rest = rest.filter(|_| self.read.iter().all(Frame::is_data));
        rest.map(|rest| SizeHint::with_exact(rest + self.pieces().map(|it| it.len() as u64).sum::<u64>()))
            .unwrap_or_default()
    }
}

pub fn header(headers: &HeaderMap, name: impl hyper::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    header(headers, CONTENT_TYPE).starts_with("text/event-stream")
}

/// JSON or a form as its fields, other text as it is, and anything else as a digest.
pub(super) fn describe(bytes: &[u8], headers: &HeaderMap) -> Json {
    let inflate = |reader: &mut dyn Read| {
        let mut plain = Vec::new();
        reader
            .take(MAX_BODY_BYTES as u64 + 1)
            .read_to_end(&mut plain)
            .ok()
            .filter(|it| *it <= MAX_BODY_BYTES)
            .map(|_| plain)
    };
    let inflated = match &*header(headers, CONTENT_ENCODING).to_lowercase() {
        "gzip" | "x-gzip" => inflate(&mut flate2::read::MultiGzDecoder::new(bytes)),
        "deflate" => inflate(&mut flate2::read::ZlibDecoder::new(bytes)),
        _ => None,
    };
    let (bytes, kind) = (inflated.as_deref().unwrap_or(bytes), header(headers, CONTENT_TYPE));
    // curl and urllib call JSON a form unless they are told otherwise.
    match (serde_json::from_slice(bytes), str::from_utf8(bytes)) {
        _ if bytes.is_empty() => Json::Null,
        (Ok(json), _) => json,
        (_, Ok(text)) if kind.starts_with("application/x-www-form-urlencoded") && text.contains('=') => form(text),
        // The boundary is new in every request, and says nothing.
        (_, Ok(text)) => {
            kind.split_once("boundary=").map_or(text.into(), |(_, it)| text.replace(it.trim_matches('"'), "").into())
        }
        _ => digest([bytes].into_iter()),
    }
}

/// The fields of a form or a query. One that comes more than once is a list.
pub(super) fn form(text: &str) -> Json {
    let mut fields = serde_json::Map::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()) {
        match fields.entry(name).or_insert(Json::Null) {
            field @ Json::Null => *field = value.into(),
            Json::Array(values) => values.push(value.into()),
            first => *first = json!([first, value]),
        }
    }
    Json::Object(fields)
}

fn digest<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Json {
    let (mut hasher, mut length) = (SipHasher13::new(), 0);
    for piece in pieces {
        hasher.write(piece);
        length += piece.len();
    }
    json!({ "bytes": length, "digest": format!("{:032x}", hasher.finish128().as_u128()) })
}
