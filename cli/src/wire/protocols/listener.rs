//! A loopback port or a Unix socket whose connections end with it, and the runtime that serves those.

use std::future::poll_fn;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};

use super::stream::Stream;
use crate::supervisor::Caller;

thread_local! {
    /// Hears when this thread's runtime has no task left that could run.
    static IDLE: Rc<Notify> = Rc::default();
}

/// A task that ends when this is dropped.
pub(crate) struct Task<T = ()>(pub JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(crate) struct Listener {
    pub port: u16,
    _task: Task,
}

impl Listener {
    /// A port that `work` attends to.
    pub fn of(port: u16, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { port, _task: Task::spawn(work) }
    }

    /// Has `serve` handle each connection. If that gives an error, the connection is reset rather than closed.
    pub fn start<F>(serve: impl Fn(Stream, Caller) -> F + Send + 'static) -> io::Result<Self>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (port, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
        let accept = move |cx: &mut Context<'_>| {
            let (stream, from) = ready!(listener.poll_accept(cx))?;
            let _ = stream.set_nodelay(true);
            let socket = stream.as_fd().try_clone_to_owned()?;
            let served = serve(Stream::of(stream), Caller::Port(from.port()));
            Poll::Ready(Ok(async move {
                let _ = served.await.map_err(|_| set_socket_linger(socket, Some(Duration::ZERO)));
            }))
        };
        Ok(Self::of(port, keep_accepting(accept)))
    }

    /// The same at an abstract name, which only Linux has. It bears the `port` of another listener.
    pub fn start_beside<F>(
        port: u16,
        name: &str,
        serve: impl Fn(Stream, Caller) -> F + Send + 'static,
    ) -> io::Result<Self>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = UnixListener::bind(format!("\0{name}"))?;
        let accept = move |cx: &mut Context<'_>| {
            let (stream, _) = ready!(listener.poll_accept(cx))?;
            let caller = Caller::Process(stream.peer_cred()?.pid().unwrap_or_default());
            let served = serve(Stream::of(stream), caller);
            Poll::Ready(Ok(async move { drop(served.await) }))
        };
        Ok(Self::of(port, keep_accepting(accept)))
    }
}

async fn keep_accepting<F: Future<Output = ()> + Send + 'static>(
    mut accept: impl FnMut(&mut Context<'_>) -> Poll<io::Result<F>>,
) {
    let mut connections = JoinSet::new();
    loop {
        match poll_fn(&mut accept).await {
            Ok(connection) => drop(connections.spawn(connection)),
            // Most likely descriptors have run out, and some will be free soon.
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

/// The error with which a proxy has its connection reset.
pub(crate) fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// Lets the proxies on this thread take in what has been sent to them. Accepting and reading take a round each.
pub(crate) async fn hear_out() {
    for _ in 0..8 {
        tokio::task::yield_now().await;
    }
}

/// Lets the tasks on this thread do all that they can without further input. False if they are not done in a moment.
pub(crate) async fn run_dry() -> bool {
    let idle = IDLE.with(Rc::clone);
    let rounds = async {
        for _ in 0..3 {
            // A yield has the runtime look for input.
            tokio::task::yield_now().await;
            idle.notified().await;
        }
    };
    tokio::time::timeout(Duration::from_millis(5), rounds).await.is_ok()
}

/// The runtime that one thread's proxies run on.
pub(crate) fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let tell_idle = || IDLE.with(|idle| idle.notify_waiters());
    tokio::runtime::Builder::new_current_thread().enable_all().on_thread_park(tell_idle).build()
}
