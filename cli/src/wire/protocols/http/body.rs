//! Bodies: read as far as they may be held up, passed on byte for byte, and described for the trace.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};

use crate::secrets;
use crate::wire::protocols::content::{Content, MAX_BODY_BYTES};

/// What has been read of a body, and the rest of it.
#[derive(Default)]
pub struct Body {
    /// What has come while there is a rest. It is one buffer, since a sender may cut a body into single bytes.
    start: Vec<u8>,
    /// All of it, once there is none.
    whole: Bytes,
    trailers: Option<HeaderMap>,
    rest: Option<Incoming>,
    /// Says, for as long as the body lasts, that its reader waits for the upstream.
    pub exchange: Option<Box<dyn Send + Sync>>,
}

impl Body {
    pub fn of(bytes: impl Into<Bytes>) -> Self {
        Self { whole: bytes.into(), ..Self::default() }
    }

    pub fn streaming(rest: Incoming) -> Self {
        Self { rest: Some(rest), ..Self::default() }
    }

    /// Reads another piece. False at the end.
    pub async fn read_on(&mut self) -> hyper::Result<bool> {
        let Some(rest) = &mut self.rest else { return Ok(false) };
        match rest.frame().await.transpose()?.map(Frame::into_data) {
            Some(Ok(piece)) => self.start.extend_from_slice(&piece),
            Some(Err(other)) => self.trailers = other.into_trailers().ok(),
            None => (self.whole, self.rest) = (std::mem::take(&mut self.start).into(), None),
        }
        Ok(self.rest.is_some())
    }

    /// Reads to the end or to the limit. A body of unknown length that pauses for `patience` is taken for a stream.
    pub async fn gather(&mut self, patience: Duration) -> hyper::Result<()> {
        let is_sized = hyper::body::Body::size_hint(self).exact().is_some();
        while self.start.len() <= MAX_BODY_BYTES {
            let more =
                if is_sized { Ok(self.read_on().await) } else { tokio::time::timeout(patience, self.read_on()).await };
            if !more.unwrap_or(Ok(false))? {
                break;
            }
        }
        Ok(())
    }

    /// What has been read.
    pub fn bytes(&self) -> &[u8] {
        if self.is_whole() { &self.whole } else { &self.start }
    }

    pub fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    /// What the body says, for selectors and the trace.
    pub fn content(&self, headers: &HeaderMap) -> Content {
        if !self.is_whole() {
            return Content::unfinished(self.start.len());
        }
        let encodings: Vec<_> = headers.get_all(CONTENT_ENCODING).iter().flat_map(|value| value.to_str()).collect();
        Content::read(self.whole.clone(), &encodings.join(","), header(headers, CONTENT_TYPE))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let read =
            if self.is_whole() { std::mem::take(&mut self.whole) } else { std::mem::take(&mut self.start).into() };
        let frame = if read.is_empty() { self.trailers.take().map(Frame::trailers) } else { Some(Frame::data(read)) };
        match (frame, &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(cx),
            (frame, _) => Poll::Ready(frame.map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.bytes().is_empty() && self.trailers.is_none() && self.rest.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact());
        // Trailers can follow only a body in chunks.
        let rest = rest.filter(|_| self.trailers.is_none());
        rest.map(|rest| SizeHint::with_exact(rest + self.bytes().len() as u64)).unwrap_or_default()
    }
}

/// Has the credentials among `headers` hidden wherever else they show up.
pub fn learn_secrets(headers: &HeaderMap) {
    for (name, value) in headers {
        secrets::learn_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
    }
}

pub fn header(headers: &HeaderMap, name: impl hyper::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn is_event_stream(headers: &HeaderMap) -> bool {
    header(headers, CONTENT_TYPE).starts_with("text/event-stream")
}
