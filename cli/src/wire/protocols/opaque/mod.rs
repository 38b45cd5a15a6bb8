//! A protocol that is not understood. Each turn of the client is a call, and no byte is changed or dropped.
//!
//! A turn is all that the client sends before it comes to rest, and its answer all that the server sends before that does.

use std::io;
use std::sync::Arc;

use super::address::Address;
use super::gate::{Awaited, Draft, Reply, Wire};
use super::link::{Link, MAX_HELD_BYTES};
use super::protocol::{Connection, Peer, Pending};

const LONGEST_VERB: usize = 12;

pub(crate) struct Opaque(pub Address);

impl Peer for Opaque {
    fn address(&self) -> Address {
        self.0.clone()
    }

    fn serve(self: Arc<Self>, wire: Wire, connection: Connection) -> Pending<'static, io::Result<()>> {
        Box::pin(async move {
            let server = wire.reach(&self.0, connection.server).await?;
            relay(&wire, Link::new(connection.client, server), Awaited::at(&self.0)).await
        })
    }

    fn is_store(&self) -> bool {
        true
    }
}

/// Carries `link` to its end. `awaited` says where its server is.
pub(crate) async fn relay(wire: &Wire, mut link: Link, awaited: Awaited) -> io::Result<()> {
    let expect = |is_open_ended| wire.gate.exchange(Awaited { is_open_ended, ..awaited.clone() });
    let (mut _exchange, mut is_shut) = (expect(true), false);
    loop {
        if !link.server.heard.is_empty() {
            _exchange = expect(true);
            link.client.owed.unsplit(link.server.heard.split());
        }
        if link.server.has_ended {
            link.client.shut().await;
            return Ok(());
        } else if link.client.heard.is_empty() {
            if link.client.has_ended && !std::mem::replace(&mut is_shut, true) {
                link.server.shut().await;
            }
            link.hear(true).await?;
            continue;
        }
        link.client.flush().await;
        let name = format!("{} {}", verb(&link.client.heard), wire.name);
        let call = wire.enter_or_reset(Draft::of_store(name, true), None).await?;
        link.catch_up().await?;
        link.server.owed.unsplit(link.client.heard.split());
        _exchange = expect(false);
        let mut lull = wire.gate.lull();
        while link.server.heard.len() < MAX_HELD_BYTES {
            tokio::select! {
                biased;
                heard = link.hear(false) => heard?,
                () = &mut lull => break,
            }
            if !link.server.heard.is_empty() || link.server.has_ended {
                _exchange = expect(true);
            }
        }
        // What is said may be secret, and its length changes with every id.
        let answer = if link.server.heard.is_empty() { "sent" } else { "answered" };
        call.finish(Reply { body: answer.to_owned().into(), is_applied: true, ..Reply::default() }).await?;
    }
}

/// The word in capitals with which a turn in a text protocol begins, as `PUB` does in NATS.
fn verb(turn: &[u8]) -> &str {
    let length = turn.iter().take(LONGEST_VERB + 1).position(|byte| !byte.is_ascii_uppercase());
    let word = length.filter(|length| *length >= 3 && turn[*length].is_ascii_whitespace());
    word.and_then(|length| str::from_utf8(&turn[..length]).ok()).unwrap_or("send")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;
    use crate::wire::protocols::gate::unrecorded;
    use crate::wire::protocols::stream::Stream;

    proptest! {
        #[test]
        fn every_byte_passes_both_ways_after_the_client_has_shut_its_side(asked: Vec<u8>, answered: Vec<u8>, room in 1..64_usize) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
            let ((mut client, near), (far, mut server)) = (duplex(room), duplex(room));
            let (mut request, mut reply, wire) = (Vec::new(), Vec::new(), Wire::plain("broker", unrecorded()));
            let ask = async {
                client.write_all(&asked).await?;
                client.shutdown().await?;
                client.read_to_end(&mut reply).await
            };
            let answer = async {
                server.read_to_end(&mut request).await?;
                server.write_all(&answered).await?;
                server.shutdown().await
            };
            let carry = relay(&wire, Link::new(Stream::of(near), Stream::of(far)), Awaited::default());
            runtime.block_on(async { tokio::try_join!(ask, answer, carry) }).unwrap();
            prop_assert_eq!((request, reply), (asked, answered));
        }
    }
}
