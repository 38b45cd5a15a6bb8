//! The client that speaks to an HTTP or HTTPS upstream.

use std::error::Error;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::Body;
use super::body::{header, learn_secrets};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::protocol::Pending;
use crate::wire::protocols::stream::Stream;
use crate::wire::protocols::tls;

#[derive(Clone)]
pub struct Upstream {
    pub address: Arc<Address>,
    /// Whether a request's own `Host` is the upstream's, as its client meant to come here.
    pub keeps_host: bool,
    client: Client<Connector, Body>,
}

/// Connects to an address, once the connection that has been made already is used up.
#[derive(Clone)]
struct Connector(Arc<Address>, Arc<Mutex<Option<Stream>>>);

impl tower_service::Service<Uri> for Connector {
    type Response = Pooled;
    type Error = io::Error;
    type Future = Pending<'static, io::Result<Pooled>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let (address, made) = (self.0.clone(), self.1.lock().unwrap_or_else(PoisonError::into_inner).take());
        Box::pin(async move {
            let stream = if let Some(made) = made { made } else { Stream::connect(&address).await? };
            Ok(TokioIo::new(if address.has_tls() { tls::connect(stream, &address).await? } else { stream }))
        })
    }
}

type Pooled = TokioIo<Stream>;

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// Why a request got no response.
pub struct Failure {
    pub text: String,
    /// Whether there never was a connection.
    pub is_unreachable: bool,
}

impl Upstream {
    /// `made` is a connection to it that has not been used.
    pub fn new(address: Address, made: Option<Stream>) -> Self {
        let address = Arc::new(address);
        let connector = Connector(address.clone(), Arc::new(made.into()));
        let client = Client::builder(TokioExecutor::new()).http1_preserve_header_case(true).build(connector);
        Self { address, keeps_host: false, client }
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.address.scheme, self.address.authority())
    }

    /// Sends `request` to its path at the upstream, and waits for the head of the response.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        let invalid = |error: &dyn Error| Failure { text: error.to_string(), is_unreachable: false };
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        // The connector knows where to go, and a Unix socket has no authority.
        *request.uri_mut() = format!("http://upstream{path}").parse().map_err(|error| invalid(&error))?;
        *request.version_mut() = hyper::Version::HTTP_11;
        let headers = request.headers_mut();
        if !headers.contains_key(header::UPGRADE) {
            remove_hop_by_hop(headers);
        }
        // The body has been read, so whatever was expected has been granted.
        headers.remove(header::EXPECT);
        if !self.keeps_host {
            let host = HeaderValue::try_from(self.address.authority()).map_err(|error| invalid(&error))?;
            headers.insert(header::HOST, host);
        }
        let mut response = self.client.request(request).await.map_err(|error| {
            let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
            Failure { text: cause.map(ToString::to_string).unwrap_or_default(), is_unreachable: error.is_connect() }
        })?;
        learn_secrets(response.headers());
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            remove_hop_by_hop(response.headers_mut());
        }
        *response.version_mut() = hyper::Version::HTTP_11;
        Ok(response.map(Body::streaming))
    }
}

/// Removes the headers that are about one connection (RFC 9110, 7.6.1). hyper frames each body anew by itself.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named = header(headers, header::CONNECTION).split(',').filter_map(|name| name.trim().parse().ok());
    let usual = ["connection", "keep-alive", "proxy-connection"].map(HeaderName::from_static);
    for name in named.chain(usual).collect::<Vec<HeaderName>>() {
        headers.remove(name);
    }
}
