//! The client that speaks to an HTTP or HTTPS upstream.

use std::error::Error;
use std::sync::{Arc, OnceLock};

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, Response, StatusCode};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use super::Body;
use super::body::{header, learn_secrets};
use crate::wire::protocols::address::Address;

#[derive(Clone)]
enum Transport {
    Plain(Client<HttpConnector, Body>),
    Tls(Client<HttpsConnector<HttpConnector>, Body>),
}

#[derive(Clone)]
pub struct Upstream {
    pub address: Arc<Address>,
    transport: Transport,
}

/// Why a request got no response.
pub struct Failure {
    pub text: String,
    /// Whether there never was a connection.
    pub is_unreachable: bool,
}

impl Upstream {
    pub fn new(address: Address) -> Result<Self, String> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.enforce_http(false);
        let mut builder = Client::builder(TokioExecutor::new());
        builder.http1_preserve_header_case(true);
        let transport = if address.scheme == "https" {
            let tls = HttpsConnectorBuilder::new().with_tls_config(tls()?).https_only().enable_http1();
            Transport::Tls(builder.build(tls.wrap_connector(connector)))
        } else {
            Transport::Plain(builder.build(connector))
        };
        Ok(Self { address: Arc::new(address), transport })
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.address.scheme, self.address.authority())
    }

    /// Sends `request` to its path at the upstream, and waits for the head of the response.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        let invalid = |error: &dyn Error| Failure { text: error.to_string(), is_unreachable: false };
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("{}{path}", self.origin()).parse().map_err(|error| invalid(&error))?;
        *request.version_mut() = hyper::Version::HTTP_11;
        let headers = request.headers_mut();
        if !headers.contains_key(header::UPGRADE) {
            remove_hop_by_hop(headers);
        }
        // The body has been read, so whatever was expected has been granted.
        headers.remove(header::EXPECT);
        headers.insert(header::HOST, HeaderValue::try_from(self.address.authority()).map_err(|error| invalid(&error))?);
        let sent = match &self.transport {
            Transport::Plain(client) => client.request(request),
            Transport::Tls(client) => client.request(request),
        };
        let mut response = sent.await.map_err(|error| {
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

/// TLS that trusts the system's certificates, or those in `SSL_CERT_FILE`.
fn tls() -> Result<rustls::ClientConfig, String> {
    static CONFIG: OnceLock<Result<rustls::ClientConfig, String>> = OnceLock::new();
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    let build = || {
        use hyper_rustls::ConfigBuilderExt;
        let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls_graviola::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let trusting =
            builder.with_native_roots().map_err(|error| format!("no CA certificate can be loaded: {error}"))?;
        Ok(trusting.with_no_client_auth())
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let build = || Err("an HTTPS upstream needs an x86-64 or a 64-bit Arm processor".to_owned());
    CONFIG.get_or_init(build).clone()
}
