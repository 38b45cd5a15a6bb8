//! Redis, in RESP2 and RESP3: a throwaway server for each scenario, the proxy in front of it, and its keys.

mod commands;
mod proxy;
mod resp;
pub(crate) mod server;
mod state;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use self::commands::Table;
use super::address::Address;
use super::gate::Wire;
use super::link::Link;
use super::protocol::{Connection, Needs, Opening, Peer, Pending, Protocol};
use super::rule::Rule;
use super::tables::Tables;
use super::throwaway::Throwaway;

#[derive(Default)]
pub(crate) struct Redis(Arc<OnceLock<Table>>);

struct Store {
    address: Address,
    table: Arc<OnceLock<Table>>,
    throwaway: Mutex<Option<Throwaway>>,
}

impl Protocol for Redis {
    fn name(&self) -> &'static str {
        "redis"
    }

    fn keys(&self) -> &'static [&'static str] {
        &["command", "when"]
    }

    fn read_address(&self, text: &str) -> Result<Address, &'static str> {
        Address::of_url(text, &[("redis", 6379)])
            .ok_or("is no address of a Redis without TLS; write it like \"redis://127.0.0.1:6379\"")
    }

    fn recognises(&self, opening: Opening<'_>) -> bool {
        matches!(opening, Opening::Client([b'*', b'1'..=b'9', ..]))
    }

    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>> {
        Some(Arc::new(Store { address: address?, table: self.0.clone(), throwaway: Mutex::default() }))
    }

    fn open(self: Arc<Self>, needs: Needs) -> Pending<'static, Result<Arc<dyn Peer>, String>> {
        Box::pin(async move {
            if let Some(peer) = self.meet(needs.upstream) {
                return Ok(peer);
            }
            let server = server::start().map_err(|error| error.to_string())?;
            Ok(Arc::new(Store {
                address: server.address.clone(),
                table: self.0.clone(),
                throwaway: Some(server).into(),
            }))
        })
    }
}

impl Peer for Store {
    fn address(&self) -> Address {
        self.address.clone()
    }

    fn serve(self: Arc<Self>, wire: Wire, connection: Connection) -> Pending<'static, io::Result<()>> {
        Box::pin(async move {
            let link = Link::new(connection.client, wire.reach(&self.address, connection.server).await?);
            proxy::Session::new(wire, self.address.clone(), self.table.clone(), link).run().await
        })
    }

    fn is_store(&self) -> bool {
        true
    }

    fn end_state<'a>(&'a self, _: &'a [&'a Rule]) -> Pending<'a, Result<Option<Tables>, String>> {
        Box::pin(async {
            match state::read(&self.address).await {
                // Only the program knows the password of a server that no wire names.
                Err(cause) if cause.starts_with("NOAUTH") || cause.starts_with("NOPERM") => Ok(None),
                read => read.map(Some).map_err(|cause| format!("the keys of Redis cannot be read: {cause}")),
            }
        })
    }

    fn close(&self) -> Pending<'_, Result<(), String>> {
        self.throwaway.lock().unwrap_or_else(PoisonError::into_inner).take();
        Box::pin(async { Ok(()) })
    }
}
