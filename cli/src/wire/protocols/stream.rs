//! One end of a connection, whatever carries it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};

use super::address::Address;

pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// A socket that can be looked into.
pub(crate) struct Stream {
    /// What has been looked at, and is still to be read.
    pub ahead: BytesMut,
    socket: Box<dyn Socket>,
    pub is_tls: bool,
}

impl Stream {
    pub fn of(socket: impl Socket + 'static) -> Self {
        Self { ahead: BytesMut::new(), socket: Box::new(socket), is_tls: false }
    }

    /// Connects without TLS, whatever the scheme.
    pub async fn connect(address: &Address) -> io::Result<Self> {
        if let Some(path) = address.socket_file() {
            return UnixStream::connect(path).await.map(Self::of);
        }
        let mut connected = TcpStream::connect((&*address.host, address.port)).await;
        // A client that was refused at one of the two addresses of `localhost` would have tried the other.
        if let (Err(_), Some(ip)) = (&connected, address.host.parse::<IpAddr>().ok().filter(IpAddr::is_loopback)) {
            let other = if ip.is_ipv4() { IpAddr::from(Ipv6Addr::LOCALHOST) } else { Ipv4Addr::LOCALHOST.into() };
            connected = TcpStream::connect((other, address.port)).await.or(connected);
        }
        let stream = connected?;
        stream.set_nodelay(true).map(|()| Self::of(stream))
    }

    /// Waits for more, and leaves it to be read. False at the end.
    pub async fn look_ahead(&mut self) -> io::Result<bool> {
        self.ahead.reserve(4 << 10);
        Ok(self.socket.read_buf(&mut self.ahead).await? > 0)
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.socket).poll_read(cx, into);
        }
        let length = self.ahead.len().min(into.remaining());
        into.put_slice(&self.ahead[..length]);
        self.ahead.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
