//! The proxy through which a schema runs. It keeps what the schema does inside its own database.
//!
//! Each statement runs in a transaction. There the server itself refuses what it could not take back, such as `DROP
//! DATABASE` or `ALTER SYSTEM`, however that is written. After the statement the server is asked what has changed in the
//! catalogs that all databases share, and if that is not the schema's own, the transaction is made to fail.
//!
//! A role without privileges would be simpler, but could install few extensions. And before version 16, one that may
//! make roles can also change those of others.

mod connection;
mod plan;
mod shared;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_postgres::Client;

pub use self::connection::serve;
pub use self::plan::fits_a_transaction;
use super::{Database, Rows, Server, log_in_over, roles};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::listener::Listener;
use crate::wire::protocols::stream::Stream;

const PIPE_BYTES: usize = 64 << 10;

pub struct Guard {
    /// It sees the server as it is without the schema's open transaction.
    server: Server,
    pub database: Database,
    /// The query for what a session has written to the shared catalogs.
    writes: String,
    /// Whether `server` may read the roles' passwords.
    sees_passwords: bool,
    /// The roles that other schemas had made before this one began.
    marked: Rows,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The ids of the marked roles that this schema has made or named.
    roles: BTreeSet<String>,
    last_error: Option<String>,
}

impl Guard {
    pub async fn new(server: &Server, database: &Database) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            writes: shared::writes(&server.texts(shared::CATALOGS).await?),
            sees_passwords: server.texts(shared::SEES_PASSWORDS).await? == ["t"],
            marked: roles::marked(server).await?,
            server: server.clone(),
            database: database.clone(),
            seen: Mutex::default(),
        }))
    }

    /// Opens a port for other processes, and gives the database's address through it.
    pub fn listen(self: &Arc<Self>) -> Result<(Listener, Address), String> {
        let guard = self.clone();
        let listener = Listener::start(move |client, _| serve(guard.clone(), client));
        let listener = listener.map_err(|error| format!("no proxy can be started: {error}"))?;
        let address = self.database.address.through(listener.port);
        Ok((listener, address))
    }

    /// A session for this process, which needs no port.
    pub async fn log_in(self: &Arc<Self>) -> Result<Client, String> {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let (guard, address) = (self.clone(), &self.database.address);
        let socket = async {
            let server = Stream::connect(address).await?;
            tokio::spawn(connection::relay(guard, Stream::of(far), server));
            io::Result::Ok(Stream::of(near))
        };
        log_in_over(socket, address).await
    }

    /// The last error that the schema was sent.
    pub fn last_error(&self) -> Option<String> {
        self.seen().last_error.clone()
    }

    /// Keeps the roles that the schema uses for as long as its database is there.
    pub async fn hold_roles(&self) -> Result<(), String> {
        let ids = Vec::from_iter(self.seen().roles.clone());
        if ids.is_empty() { Ok(()) } else { roles::hold(&self.server, &ids, self.database.name()).await }
    }

    fn note_roles_in(&self, sql: &str) {
        let named = self.marked.iter().filter(|role| sql.to_lowercase().contains(&role[1].to_lowercase()));
        self.seen().roles.extend(named.map(|role| role[0].clone()));
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
