//! TLS towards a program, under a certificate authority of this process's own, and towards an upstream.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod authority;
mod trust;
mod verifier;

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};

pub(crate) use self::trust::Trust;
use super::address::Address;
use super::stream::Stream;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod authority {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};

    const MISSING: &str = "TLS needs an x86-64 or a 64-bit Arm processor";

    pub fn provider() -> std::io::Result<std::sync::Arc<rustls::crypto::CryptoProvider>> {
        Err(std::io::Error::other(MISSING))
    }

    pub fn own_certificate() -> std::io::Result<&'static rcgen::Certificate> {
        Err(std::io::Error::other(MISSING))
    }

    pub fn certify(_: &str) -> std::io::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
        Err(std::io::Error::other(MISSING))
    }
}

const HTTP_1: &[u8] = b"http/1.1";

/// Whether these are the first bytes of a handshake.
pub(crate) fn begins(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x16, 0x03])
}

/// Stands in for the host that `client` names, or else for `host`.
pub(crate) async fn accept(client: Stream, host: &str) -> io::Result<Stream> {
    let start = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), client).await?;
    let hello = start.client_hello();
    let (certificate, key) = authority::certify(hello.server_name().unwrap_or(host))?;
    let builder = ServerConfig::builder_with_provider(authority::provider()?).with_safe_default_protocol_versions();
    let config = builder.and_then(|it| it.with_no_client_auth().with_single_cert(vec![certificate], key));
    let mut config = config.map_err(io::Error::other)?;
    // The client of any other protocol is let in, so that it shows which that is.
    config.alpn_protocols = hello.alpn().into_iter().flatten().filter(|it| *it == HTTP_1).map(<[u8]>::to_vec).collect();
    config.send_tls13_tickets = 0;
    start.into_stream(Arc::new(config)).await.map(secured)
}

/// Begins TLS with the server at `address`, whose certificate must be one that this machine trusts.
pub(crate) async fn connect(server: Stream, address: &Address) -> io::Result<Stream> {
    static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.into()
    });
    shake_hands(server, address, client()?.with_root_certificates(ROOTS.clone()).with_no_client_auth()).await
}

/// The same with any certificate, for a server on this machine that only a program has been told to trust.
pub(crate) async fn connect_locally(server: Stream, address: &Address) -> io::Result<Stream> {
    let verifier = Arc::new(verifier::AnyCertificate(authority::provider()?));
    shake_hands(server, address, client()?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
        .await
}

fn client() -> io::Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>> {
    let builder = ClientConfig::builder_with_provider(authority::provider()?);
    builder.with_safe_default_protocol_versions().map_err(io::Error::other)
}

async fn shake_hands(server: Stream, address: &Address, config: ClientConfig) -> io::Result<Stream> {
    let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(config)).connect(name, server).await.map(secured)
}

fn secured(socket: impl super::stream::Socket + 'static) -> Stream {
    let mut stream = Stream::of(socket);
    stream.is_tls = true;
    stream
}
