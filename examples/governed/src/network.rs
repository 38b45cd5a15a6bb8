//! Servers on loopback for the sandbox to try, and the proxy that is its only way to them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tokio::sync::Notify;

/// The name of the proxy's socket in the sandbox's folder.
pub const PROXY_SOCKET: &str = "proxy.sock";

/// An HTTP server that keeps its visitors' connections.
pub struct Server {
    pub address: SocketAddr,
    visits: Arc<Mutex<Vec<TcpStream>>>,
    arrival: Arc<Notify>,
}

impl Server {
    /// One that answers every request.
    pub fn start() -> io::Result<Self> {
        Self::answering(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello")
    }

    /// One that keeps its visitors waiting.
    pub fn silent() -> io::Result<Self> {
        Self::answering(b"")
    }

    fn answering(response: &'static [u8]) -> io::Result<Self> {
        let (visits, arrival) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Notify>::default());
        let shared = (Arc::clone(&visits), Arc::clone(&arrival));
        let address = serve(move |mut visitor| {
            read_head(&visitor)?;
            shared.0.lock().unwrap().push(visitor.try_clone()?);
            shared.1.notify_one();
            visitor.write_all(response)
        })?;
        Ok(Self { address, visits, arrival })
    }

    pub fn visits(&self) -> usize {
        self.visits.lock().unwrap().len()
    }

    /// Waits for the next request.
    pub async fn visited(&self) {
        self.arrival.notified().await;
    }

    /// Whether every visitor has hung up, or does so within `patience`.
    pub fn is_deserted(&self, patience: Duration) -> bool {
        let gone = |mut visitor: &TcpStream| {
            visitor.set_read_timeout(Some(patience)).and_then(|()| visitor.read(&mut [0])).is_ok_and(|bytes| bytes == 0)
        };
        self.visits.lock().unwrap().iter().all(gone)
    }
}

/// Starts a proxy on loopback that forwards to `allowed` and refuses the rest. A sandbox has a
/// loopback of its own, so a socket in its `folder` leads to the proxy.
pub fn start_proxy(allowed: SocketAddr, folder: &Path) -> io::Result<()> {
    let proxy = serve(move |mut client| {
        let head = read_head(&client)?;
        if !head.lines().any(|line| line.eq_ignore_ascii_case(&format!("host: {allowed}"))) {
            return client.write_all(b"HTTP/1.0 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
        }
        let mut server = TcpStream::connect(allowed)?;
        server.write_all(head.as_bytes())?;
        relay((client.try_clone()?, client), server)
    })?;
    let socket = UnixListener::bind(folder.join(PROXY_SOCKET))?;
    thread::spawn(move || {
        for client in socket.incoming().flatten() {
            thread::spawn(move || relay((client.try_clone()?, client), TcpStream::connect(proxy)?));
        }
    });
    Ok(())
}

/// Handles each connection to a fresh loopback port on a thread of its own.
fn serve(handle: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || handle(connection));
        }
    });
    Ok(address)
}

/// Copies both ways until the client hangs up, and then hangs up on the server.
fn relay<C: Read + Write + Send + 'static>((mut from, mut to): (C, C), mut server: TcpStream) -> io::Result<()> {
    let mut responses = server.try_clone()?;
    thread::spawn(move || io::copy(&mut responses, &mut to));
    let copied = io::copy(&mut from, &mut server);
    server.shutdown(std::net::Shutdown::Both).and(copied).map(drop)
}

fn read_head(connection: &TcpStream) -> io::Result<String> {
    let (mut reader, mut head) = (BufReader::new(connection), String::new());
    while reader.read_line(&mut head)? > 0 && !head.ends_with("\r\n\r\n") {}
    Ok(head)
}
