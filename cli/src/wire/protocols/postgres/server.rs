//! Connections of retrial's own to a server, and the databases that it makes there.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{Schema, roles};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::stream::Stream;

const LOGIN_LIMIT: Duration = Duration::from_secs(10);
/// Leaves out the system's schemas, for a query that calls `pg_namespace` `n`.
pub(super) const IS_USERS: &str = r"n.nspname NOT LIKE 'pg\_%' AND n.nspname <> 'information_schema'";

pub(super) async fn log_in(address: &Address) -> Result<Client, String> {
    log_in_over(Stream::connect(address), address).await
}

pub(super) async fn log_in_over(
    socket: impl Future<Output = io::Result<Stream>>,
    address: &Address,
) -> Result<Client, String> {
    let mut config = tokio_postgres::Config::new();
    config.user(&address.user).password(&address.password).dbname(address.path.trim_start_matches('/'));
    let log_in = async { config.connect_raw(socket.await.map_err(|it| it.to_string())?, NoTls).await.map_err(explain) };
    let logged_in =
        tokio::time::timeout(LOGIN_LIMIT, log_in).await.unwrap_or_else(|_| Err("it does not answer".to_owned()));
    let (client, connection) =
        logged_in.map_err(|cause| format!("PostgreSQL cannot be reached at {}: {cause}", address.authority()))?;
    tokio::spawn(connection);
    Ok(client)
}

pub(super) fn explain(error: tokio_postgres::Error) -> String {
    let cause = std::error::Error::source(&error).map(|cause| format!("{error}: {cause}"));
    error.as_db_error().map(|it| it.message().to_owned()).or(cause).unwrap_or_else(|| error.to_string())
}

fn new_name(prefix: &str) -> String {
    // In a scenario random numbers and the process's id repeat, so the clocks and the job tell such runs apart.
    let unique = (std::process::id(), retrial::job_index(), std::time::SystemTime::now(), std::time::Instant::now());
    format!("{prefix}_{:016x}", RandomState::new().hash_one(unique))
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// Rows as text, with nothing for a null.
pub(super) type Rows = Vec<Vec<String>>;

/// A connection to an upstream, which makes and drops databases.
#[derive(Clone)]
pub(crate) struct Server {
    address: Address,
    client: Arc<Client>,
}

/// A database that retrial has made. Only a [`Server`] gives one, so no other can be dropped.
#[derive(Clone)]
pub(crate) struct Database {
    pub address: Address,
    /// The names of its functions that may change rows.
    pub functions: Arc<[String]>,
}

impl Server {
    pub async fn connect(address: Address) -> Result<Self, String> {
        Ok(Self { client: log_in(&address).await?.into(), address })
    }

    /// Makes a copy of the database called `template`, or else an empty one.
    pub async fn create(&self, template: Option<&str>) -> Result<Database, String> {
        let database = self.create_as(&new_name("retrial"), template).await?;
        let Some(template) = template else { return Ok(database) };
        let copy = include_str!("copy_settings.sql").replace(":copy", &literal(database.name()));
        if let Err(cause) = self.rows(&copy.replace(":template", &literal(template))).await {
            let _ = self.remove(&database).await;
            return Err(format!("the settings of the template cannot be copied: {cause}"));
        }
        Ok(database)
    }

    /// Makes an empty database that bears this connection's name, and drops those whose connections have gone.
    pub async fn create_held(&self) -> Result<Database, String> {
        let name = new_name("retrial_held");
        let abandoned = format!(
            "SET application_name = {name}; SELECT datname FROM pg_database WHERE datname ~ '^retrial_held_[0-9a-f]{{16}}$'"
        );
        // The connections are listed last, so that they are there for every database in the first list.
        let held = "SELECT application_name FROM pg_stat_activity";
        let (abandoned, held) = (self.texts(&abandoned).await?, self.texts(held).await?);
        for name in abandoned.iter().filter(|name| !held.contains(name)) {
            let _ = self.client.batch_execute(&format!("DROP DATABASE IF EXISTS {name}")).await;
        }
        self.create_as(&name, None).await
    }

    pub(super) async fn rows(&self, sql: &str) -> Result<Rows, String> {
        let texts = |message| {
            let SimpleQueryMessage::Row(row) = message else { return None };
            Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect())
        };
        Ok(self.client.simple_query(sql).await.map_err(explain)?.into_iter().filter_map(texts).collect())
    }

    /// The one column that `sql` gives.
    pub(super) async fn texts(&self, sql: &str) -> Result<Vec<String>, String> {
        Ok(self.rows(sql).await?.concat())
    }

    async fn create_as(&self, name: &str, template: Option<&str>) -> Result<Database, String> {
        let create = format!("CREATE DATABASE {name} TEMPLATE {}", quoted(template.unwrap_or("template0")));
        self.client
            .batch_execute(&create)
            .await
            .map_err(|error| format!("no database can be made: {}", explain(error)))?;
        Ok(Database {
            address: Address { path: format!("/{name}"), ..self.address.clone() },
            functions: Arc::default(),
        })
    }

    /// Runs `schema` in `database`, and looks up its functions. If that fails, the database is dropped.
    pub async fn fill(&self, database: Database, schema: Option<Schema<'_>>) -> Result<Database, String> {
        let fill = async {
            if let Some(schema) = schema {
                schema.run(self, &database).await?;
            }
            database.volatile_functions().await
        };
        match fill.await {
            Ok(functions) => Ok(Database { functions, ..database }),
            Err(cause) => {
                let _ = self.remove_with_roles(&database).await;
                Err(cause)
            }
        }
    }

    /// Drops a database that a schema has run in, and the roles which were there only for it.
    pub async fn remove_with_roles(&self, database: &Database) -> Result<(), String> {
        self.remove(database).await?;
        roles::sweep(self).await
    }

    /// Drops `database`, whoever is still connected to it.
    pub async fn remove(&self, database: &Database) -> Result<(), String> {
        let (name, mut dropped) = (database.name(), Ok(()));
        // A plain user may not force autovacuum out, but a plain drop asks it to leave.
        for option in ["WITH (FORCE)", "", "WITH (FORCE)"] {
            dropped = self.client.batch_execute(&format!("DROP DATABASE IF EXISTS {name} {option}")).await;
            if dropped.is_ok() {
                break;
            }
        }
        dropped.map_err(|error| format!("the database `{name}` cannot be dropped: {}", explain(error)))
    }

    /// Those of these backends that wait for another's lock.
    pub async fn blocked(&self, backends: &[i32]) -> Vec<i32> {
        let query = "SELECT pid FROM unnest($1::int[]) pid WHERE cardinality(pg_blocking_pids(pid)) > 0";
        self.client.query(query, &[&backends]).await.unwrap_or_default().iter().map(|row| row.get(0)).collect()
    }
}

impl Database {
    /// The one that a throwaway server at `address` has from the start, after `schema` has run in it.
    pub async fn fill_throwaway(address: Address, schema: Option<Schema<'_>>) -> Result<Self, String> {
        Server::connect(address.clone()).await?.fill(Self { address, functions: Arc::default() }, schema).await
    }

    /// The names of its functions that may change rows, as the server has them now.
    pub async fn volatile_functions(&self) -> Result<Arc<[String]>, String> {
        let volatile = format!(
            "SELECT DISTINCT proname::text FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace \
             WHERE provolatile = 'v' AND {IS_USERS}"
        );
        Server::connect(self.address.clone()).await?.texts(&volatile).await.map(Arc::from)
    }

    /// Has every sequence skip some numbers, as a transaction that is rolled back does.
    pub async fn shift_sequences(&self) -> Result<(), String> {
        let shift = format!(
            "SELECT nextval(c.oid) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, generate_series(1, 3) \
             WHERE CASE WHEN relkind = 'S' AND {IS_USERS} THEN has_sequence_privilege(c.oid, 'USAGE') END"
        );
        Server::connect(self.address.clone()).await?.rows(&shift).await.map(drop)
    }

    pub fn name(&self) -> &str {
        self.address.path.trim_start_matches('/')
    }
}
