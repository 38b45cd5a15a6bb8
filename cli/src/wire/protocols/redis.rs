//! The Redis proxy. It passes every byte on, and makes no site of it.

use std::io;
use std::sync::{Mutex, PoisonError};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

use super::address::Address;
use super::gate::{Awaited, Wire};
use super::listener::Listener;
use crate::model::Premise;

/// The commands, and the option of `XREAD`, to which no reply need come.
const BLOCKING: [&str; 12] = [
    "blpop",
    "brpop",
    "blmove",
    "blmpop",
    "brpoplpush",
    "bzpopmin",
    "bzpopmax",
    "bzmpop",
    "block",
    "subscribe",
    "psubscribe",
    "ssubscribe",
];

pub(crate) fn listen(wire: Wire, upstream: Address) -> io::Result<Listener> {
    Listener::start(move |client| serve(wire.clone(), upstream.clone(), client))
}

async fn serve(wire: Wire, upstream: Address, mut client: TcpStream) -> io::Result<()> {
    let (gate, variable) = (&*wire.gate, &wire.variable);
    gate.connected(variable);
    gate.qualify(Premise::Traffic.of(format!("`{variable}`")));
    let connecting = gate.exchange(Awaited::at(&upstream));
    let mut server = TcpStream::connect((&*upstream.host, upstream.port)).await.inspect_err(|error| {
        gate.obstruct(format!("the upstream of `{variable}` cannot be reached at {}: {error}", upstream.authority()));
    })?;
    server.set_nodelay(true)?;
    drop(connecting);
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let exchange = Mutex::new(None);
    let set = |to| drop(std::mem::replace(&mut *exchange.lock().unwrap_or_else(PoisonError::into_inner), to));
    let requests = pass_on(from_client, to_server, |request| {
        gate.ask_store(variable, &upstream, request);
        set(gate.exchange(Awaited { is_open_ended: may_block(request), ..Awaited::at(&upstream) }));
    });
    tokio::try_join!(requests, pass_on(from_server, to_client, |_| set(None))).map(drop)
}

async fn pass_on(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, hear: impl Fn(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        hear(&buffer[..length]);
        to.write_all(&buffer[..length]).await?;
    }
    to.shutdown().await
}

fn may_block(request: &[u8]) -> bool {
    let mut words = request.split(u8::is_ascii_whitespace);
    words.any(|word| BLOCKING.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes())))
}
