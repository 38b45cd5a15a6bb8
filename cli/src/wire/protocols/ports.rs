//! Ports for services, which open them by themselves.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream};

/// These lie below the ports that systems pick by themselves, so nothing takes one while its service starts.
const PORTS: Range<u32> = 10_000..32_000;
const POLL: Duration = Duration::from_millis(1);

/// A port that nothing listens on, and that this process has not given out lately.
pub(crate) fn free() -> io::Result<u16> {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    // Two runs at once start far apart.
    let start = (rustix::process::getpid().as_raw_nonzero().get() as u32).wrapping_mul(2_654_435_761);
    let next =
        || (PORTS.start + start.wrapping_add(GIVEN.fetch_add(1, Ordering::Relaxed)) % (PORTS.end - PORTS.start)) as u16;
    let is_free = |port: &u16| {
        // A child that another thread is just starting holds this socket for a moment too. As it does not listen and
        // allows reuse, that keeps no server from the port.
        let bind = |socket: TcpSocket| {
            socket.set_reuseaddr(true).and_then(|()| socket.bind((Ipv4Addr::LOCALHOST, *port).into()))
        };
        TcpSocket::new_v4().and_then(bind).is_ok()
    };
    PORTS.map(|_| next()).find(is_free).ok_or_else(|| io::ErrorKind::AddrInUse.into())
}

/// Waits until something on this machine listens on `port`. `localhost` may be either address.
pub(crate) async fn await_listener(port: u16) -> SocketAddr {
    loop {
        for host in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
            if TcpStream::connect((host, port)).await.is_ok() {
                return (host, port).into();
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
