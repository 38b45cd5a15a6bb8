//! PostgreSQL: a database for each scenario, and the proxy in front of it.

mod link;
mod proxy;
mod session;
mod sql;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value as Json};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use self::link::Socket;
pub(super) use self::proxy::Proxy;
use super::address::Address;
use super::config::Rule;
use crate::files::decode_text;

const LOGIN_LIMIT: Duration = Duration::from_secs(10);
/// Leaves out the system's schemas, for a query that calls `pg_namespace` `n`.
const IS_USERS: &str = r"n.nspname NOT LIKE 'pg\_%' AND n.nspname <> 'information_schema'";

async fn connect(address: &Address) -> io::Result<Box<dyn Socket>> {
    if address.host.starts_with('/') {
        return Ok(Box::new(UnixStream::connect(format!("{}/.s.PGSQL.{}", address.host, address.port)).await?));
    }
    let stream = TcpStream::connect((&*address.host, address.port)).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

async fn log_in(address: &Address) -> Result<Client, String> {
    let mut config = tokio_postgres::Config::new();
    config.user(&address.user).password(&address.password).dbname(address.path.trim_start_matches('/'));
    let log_in = async {
        config.connect_raw(connect(address).await.map_err(|it| it.to_string())?, NoTls).await.map_err(explain)
    };
    let logged_in =
        tokio::time::timeout(LOGIN_LIMIT, log_in).await.unwrap_or_else(|_| Err("it does not answer".to_owned()));
    let (client, connection) =
        logged_in.map_err(|cause| format!("PostgreSQL cannot be reached at {}: {cause}", address.authority()))?;
    tokio::spawn(connection);
    Ok(client)
}

fn explain(error: tokio_postgres::Error) -> String {
    let cause = std::error::Error::source(&error).map(|cause| format!("{error}: {cause}"));
    error.as_db_error().map(|it| it.message().to_owned()).or(cause).unwrap_or_else(|| error.to_string())
}

fn new_name(prefix: &str) -> String {
    // In a scenario random numbers and the process's id repeat, so the clocks and the job tell such runs apart.
    let unique = (std::process::id(), retrial::job_index(), std::time::SystemTime::now(), std::time::Instant::now());
    format!("{prefix}_{:016x}", RandomState::new().hash_one(unique))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The name and text of a file of SQL, or of those in a folder, in order and without the migrations that undo others.
pub(super) fn read_schema(path: &Path) -> Result<Vec<(String, String)>, String> {
    let is_migration =
        |path: &PathBuf| path.to_str().is_some_and(|it| it.ends_with(".sql") && !it.ends_with("down.sql"));
    let files = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
    let paths = if path.is_dir() {
        files.map(|file| file.into_path()).filter(is_migration).collect()
    } else {
        vec![path.to_owned()]
    };
    let read = |path: PathBuf| {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| format!("`{name}` cannot be read: {error}"))?;
        let text = decode_text(&bytes).ok_or_else(|| format!("`{name}` is not text"))?;
        // pg_dump writes these for psql, and they mean nothing to the server.
        let is_sql = |line: &&str| !line.starts_with("\\restrict ") && !line.starts_with("\\unrestrict ");
        Ok((name, text.lines().filter(is_sql).collect::<Vec<_>>().join("\n")))
    };
    paths.into_iter().map(read).collect()
}

/// A connection to an upstream, which makes and drops databases.
pub(super) struct Server {
    address: Address,
    client: Client,
}

/// A database that retrial has made. Only a [`Server`] gives one, so no other can be dropped.
#[derive(Clone)]
pub(super) struct Database {
    pub address: Address,
    /// The names of its functions that may change rows.
    pub functions: Arc<[String]>,
}

impl Server {
    pub async fn connect(address: Address) -> Result<Self, String> {
        Ok(Self { client: log_in(&address).await?, address })
    }

    /// Makes a copy of the database called `template`, or else an empty one.
    pub async fn create(&self, template: Option<&str>) -> Result<Database, String> {
        self.create_as(&new_name("retrial"), template).await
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

    /// The first column of what `sql` gives.
    async fn texts(&self, sql: &str) -> Result<Vec<String>, String> {
        let text =
            |message| if let SimpleQueryMessage::Row(row) = message { row.get(0).map(str::to_owned) } else { None };
        Ok(self.client.simple_query(sql).await.map_err(explain)?.into_iter().filter_map(text).collect())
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
    pub async fn fill(&self, database: Database, schema: &[(String, String)]) -> Result<Database, String> {
        let fill = async {
            let client = log_in(&database.address).await?;
            for (name, sql) in schema {
                client.batch_execute(sql).await.map_err(|error| format!("`{name}` failed: {}", explain(error)))?;
            }
            let volatile = format!(
                "SELECT DISTINCT proname::text FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace \
                 WHERE provolatile = 'v' AND {IS_USERS}"
            );
            Ok(client.query(&volatile, &[]).await.map_err(explain)?.iter().map(|row| row.get::<_, String>(0)).collect())
        };
        match fill.await {
            Ok(functions) => Ok(Database { functions, ..database }),
            Err(cause) => {
                let _ = self.remove(&database).await;
                Err(cause)
            }
        }
    }

    /// Drops `database`, whoever is still connected to it.
    pub async fn remove(&self, database: &Database) -> Result<(), String> {
        let name = database.name();
        let dropped = self.client.batch_execute(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")).await;
        dropped.map_err(|error| format!("the database `{name}` cannot be dropped: {}", explain(error)))
    }

    /// Those of these backends that wait for another's lock.
    pub async fn blocked(&self, backends: &[i32]) -> Vec<i32> {
        let query = "SELECT pid FROM unnest($1::int[]) pid WHERE cardinality(pg_blocking_pids(pid)) > 0";
        self.client.query(query, &[&backends]).await.unwrap_or_default().iter().map(|row| row.get(0)).collect()
    }
}

impl Database {
    pub fn name(&self) -> &str {
        self.address.path.trim_start_matches('/')
    }

    /// Each table's number of rows, or the columns of them that a rule names.
    pub async fn state(&self, rules: &[&Rule]) -> Result<Json, String> {
        let client = log_in(&self.address).await?;
        let tables = format!(
            "SELECT nspname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE relkind IN ('r', 'p') AND NOT relispartition AND {IS_USERS}"
        );
        let mut state = Map::new();
        let mut unused: Vec<&String> = rules.iter().filter_map(|rule| rule.table.as_ref()).collect();
        for row in client.query_typed(&tables, &[]).await.map_err(explain)? {
            let (schema, table): (String, String) = (row.get(0), row.get(1));
            let name = if schema == "public" { table.clone() } else { format!("{schema}.{table}") };
            let is_named = |named: &String| *named == name || *named == table;
            unused.retain(|named| !is_named(named));
            let rule = rules.iter().find(|rule| rule.table.as_ref().is_some_and(is_named));
            let is_excused = rule.is_some_and(|rule| rule.may_repeat == Some(true) || rule.may_skip == Some(true));
            let summary = match rule.and_then(|rule| rule.columns.as_deref()) {
                Some([]) => continue,
                None if is_excused => continue,
                None => "count(*)".to_owned(),
                Some(columns) => {
                    let row = format!(
                        "jsonb_build_array({})",
                        columns.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", ")
                    );
                    format!("coalesce(jsonb_agg({row} ORDER BY {row}), '[]')")
                }
            };
            let query = format!("SELECT ({summary})::text FROM {}.{}", quoted(&schema), quoted(&table));
            let rows = client
                .query_typed(&query, &[])
                .await
                .map_err(|error| format!("`{name}` cannot be read: {}", explain(error)))?;
            state.insert(name, rows.first().and_then(|row| serde_json::from_str(row.get(0)).ok()).unwrap_or_default());
        }
        unused.first().map_or(Ok(Json::Object(state)), |table| {
            Err(format!("a rule names the table `{table}`, and there is none"))
        })
    }
}
