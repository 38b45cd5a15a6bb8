//! A PostgreSQL and a Redis for one scenario of an annotated target, to start in `setup`.

use std::{io, thread};

use retrial::__engine::backend;
use tokio::runtime::Runtime;

use super::protocols::address::Address;
use super::protocols::listener::runtime;
use super::protocols::postgres::{self, Cluster, Postgres};
use super::protocols::protocol::Protocol;
use super::protocols::redis;
use super::protocols::throwaway::Throwaway;
use crate::in_process;

pub(super) fn address(upstream: &str, protocol: &dyn Protocol, allows_remote: bool) -> io::Result<Address> {
    let address =
        protocol.read_address(upstream.trim()).map_err(|cause| io::Error::other(format!("the upstream {cause}")))?;
    if !address.is_local() && !allows_remote {
        let host = &address.host;
        return Err(io::Error::other(format!("`{host}` is not this machine, and retrial repeats writes on purpose")));
    }
    Ok(address)
}

/// Runs `work` on another thread, since this one may be in a runtime of the user's.
fn aside<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| scope.spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// A PostgreSQL database for one scenario. Dropping this drops the database.
///
/// ```no_run
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let database = retrial_cli::wire::Database::start("CREATE TABLE orders (id text)")?;
/// println!("connect to {}", database.url());
/// # Ok(()) }
/// ```
pub struct Database {
    pub(super) database: postgres::Database,
    /// Its connection shows other runs that the database is in use.
    keeper: Option<(postgres::Server, Runtime)>,
    _server: Option<Throwaway>,
}

impl Database {
    /// Starts a server of the scenario's own, from the PostgreSQL that is installed, and runs the SQL `schema` in it.
    ///
    /// That server keeps the scenario's clock, so a lease on its `now()` expires when it should.
    ///
    /// # Errors
    /// If PostgreSQL is not installed or does not start, or if `schema` fails.
    pub fn start(schema: &str) -> io::Result<Self> {
        let server = name(Cluster::blank()?.start()?, "PostgreSQL");
        let (address, schema) = (server.address.clone(), Some(postgres::Schema::Text(schema)));
        let fill =
            || runtime()?.block_on(postgres::Database::fill_throwaway(address, schema)).map_err(io::Error::other);
        Ok(Self { database: aside(fill)?, keeper: None, _server: Some(server) })
    }

    /// Makes an empty database on the server at `upstream`, and runs the SQL `schema` in it.
    ///
    /// A server that was running already keeps the real time. Use this only if nothing depends on that.
    ///
    /// The schema can change nothing else on the server, but for making roles, which are dropped with the last database
    /// that uses them. This first drops the databases that earlier calls made and that have lost their process.
    ///
    /// # Errors
    /// If the server is not on this machine or cannot be reached, if its user may not create databases, or if `schema`
    /// fails.
    pub fn create(upstream: &str, schema: &str) -> io::Result<Self> {
        let address = address(upstream, &Postgres::default(), false)?;
        let schema = (!schema.is_empty()).then_some(schema);
        aside(|| {
            let runtime = runtime()?;
            let create = async {
                let server = postgres::Server::connect(address).await?;
                let database = server.fill(server.create_held().await?, schema.map(postgres::Schema::Text)).await?;
                Ok::<_, String>((server, database))
            };
            let (server, database) = runtime.block_on(create).map_err(io::Error::other)?;
            Ok(Self { database, keeper: Some((server, runtime)), _server: None })
        })
    }

    /// Its address. That of one that was made at an upstream has the form of the upstream's.
    #[must_use]
    pub fn url(&self) -> String {
        self.database.address.url()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Some((server, runtime)) = self.keeper.take() else { return };
        let database = &self.database;
        let _ = aside(move || runtime.block_on(server.remove_with_roles(database)).map_err(io::Error::other));
    }
}

/// Has reports call `server` by this name, as its port is another in every run.
fn name(server: Throwaway, name: &'static str) -> Throwaway {
    if backend::active() {
        in_process::with_simulation(|simulation| simulation.name_peer(server.address.authority(), name));
    }
    server
}

/// A Redis server of one scenario's own, on that scenario's clock. Dropping this ends the server.
///
/// ```no_run
/// let redis = retrial_cli::wire::Redis::start()?;
/// println!("connect to {}", redis.url());
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Redis(Throwaway);

impl Redis {
    /// Starts an empty one, from the `redis-server` or the `valkey-server` on `PATH`.
    ///
    /// # Errors
    /// If neither is installed, or it does not start.
    pub fn start() -> io::Result<Self> {
        Ok(Self(name(redis::server::start()?, "Redis")))
    }

    /// Its address, such as `redis://127.0.0.1:14022/0`.
    #[must_use]
    pub fn url(&self) -> String {
        self.0.address.url()
    }
}
