//! One scenario's database, as what is behind a wire.

use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::{Database, Server, proxy};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::Wire;
use crate::wire::protocols::protocol::{Connection, Peer, Pending};
use crate::wire::protocols::rule::Rule;
use crate::wire::protocols::tables::Tables;
use crate::wire::protocols::throwaway::Throwaway;

pub(crate) struct Store {
    database: Database,
    /// Its functions after `setup`.
    functions: OnceLock<Arc<[String]>>,
    /// The connection over which to ask which backends wait for a lock, and to drop a database at an upstream.
    server: Option<Server>,
    throwaway: Mutex<Option<Throwaway>>,
    /// Whether no wire names it, so that only the program can log in.
    is_strangers: bool,
}

impl Store {
    /// A database that another is to drop.
    pub fn of(database: Database) -> Self {
        Self { database, functions: OnceLock::new(), server: None, throwaway: Mutex::default(), is_strangers: false }
    }

    /// Whichever database its clients ask for at `address`.
    pub(super) fn strangers(address: Address) -> Self {
        Self { is_strangers: true, ..Self::of(Database { address, functions: Arc::default() }) }
    }

    pub(super) fn at(server: Server, database: Database) -> Self {
        Self { server: Some(server), ..Self::of(database) }
    }

    pub(super) fn on(throwaway: Throwaway, functions: Arc<[String]>, server: Option<Server>) -> Self {
        let database = Database { address: throwaway.address.clone(), functions };
        Self { server, throwaway: Some(throwaway).into(), ..Self::of(database) }
    }
}

impl Peer for Store {
    fn address(&self) -> Address {
        self.database.address.clone()
    }

    fn serve(self: Arc<Self>, wire: Wire, connection: Connection) -> Pending<'static, io::Result<()>> {
        let functions = self.functions.get().unwrap_or(&self.database.functions).clone();
        Box::pin(proxy::serve(wire, Database { functions, ..self.database.clone() }, !self.is_strangers, connection))
    }

    fn begin(&self, has_been_set_up: bool, varies: bool) -> Pending<'_, Result<(), String>> {
        Box::pin(async move {
            if has_been_set_up && !self.is_strangers {
                let _ = self.functions.set(self.database.volatile_functions().await?);
            }
            if varies && !self.is_strangers { self.database.shift_sequences().await } else { Ok(()) }
        })
    }

    fn blocked<'a>(&'a self, backends: &'a [i32]) -> Pending<'a, Vec<i32>> {
        Box::pin(async { if let Some(server) = &self.server { server.blocked(backends).await } else { Vec::new() } })
    }

    fn is_store(&self) -> bool {
        true
    }

    fn end_state<'a>(&'a self, rules: &'a [&'a Rule]) -> Pending<'a, Result<Option<Tables>, String>> {
        Box::pin(async { if self.is_strangers { Ok(None) } else { self.database.state(rules).await.map(Some) } })
    }

    fn close(&self) -> Pending<'_, Result<(), String>> {
        let has_own_server = self.throwaway.lock().unwrap_or_else(PoisonError::into_inner).take().is_some();
        let upstream = self.server.as_ref().filter(|_| !has_own_server);
        Box::pin(async move { if let Some(server) = upstream { server.remove(&self.database).await } else { Ok(()) } })
    }
}
