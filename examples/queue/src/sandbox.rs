//! A database of its own for each scenario: a folder for SQLite, a schema for PostgreSQL.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Connection, query_scalar, raw_sql};

/// Starts the name of every sandbox. The job's index follows.
const PREFIX: &str = "retrial_example_queue_";

/// No scenario leaves its folder untouched for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Where one job's scenarios keep their rows.
pub enum Sandbox {
    Sqlite { folder: PathBuf },
    Postgres { url: String, schema: String },
}

impl Sandbox {
    /// The sandbox that belongs to a job. Scenarios that run at the same time are in different jobs.
    pub fn for_job(index: usize) -> Result<Self> {
        let name = format!("{PREFIX}{index}");
        Ok(match postgres_url()? {
            Some(url) => Self::Postgres { url, schema: name },
            None => Self::Sqlite { folder: env::temp_dir().join(name) },
        })
    }

    /// The name of the database product.
    pub fn engine(&self) -> &'static str {
        match self {
            Self::Sqlite { .. } => "SQLite",
            Self::Postgres { .. } => "PostgreSQL",
        }
    }

    /// A new pool whose connections see only this sandbox.
    pub fn pool(&self) -> Result<AnyPool> {
        sqlx::any::install_default_drivers();
        let (url, settings) = match self {
            Self::Sqlite { folder } => {
                let url = format!("sqlite://{}?mode=rwc", folder.join("books.db").display());
                (url, "PRAGMA synchronous = OFF".to_owned())
            }
            Self::Postgres { url, schema } => {
                (url.clone(), format!("SET application_name = {schema}; SET search_path = {schema}"))
            }
        };
        let options = AnyPoolOptions::new().max_connections(1).after_connect(move |connection, _| {
            let settings = AssertSqlSafe(settings.clone());
            Box::pin(async move { raw_sql(settings).execute(connection).await.map(drop) })
        });
        Ok(options.connect_lazy(&url)?)
    }

    /// Makes the sandbox, empty even if the job's last scenario was killed before its teardown.
    pub async fn create(&self, pool: &AnyPool) -> Result<()> {
        match self {
            Self::Sqlite { folder } => remove_folder(folder).and_then(|()| fs::create_dir(folder))?,
            Self::Postgres { schema, .. } => {
                raw_sql(AssertSqlSafe(format!("{}; CREATE SCHEMA {schema}", drop_schema(schema))))
                    .execute(pool)
                    .await?;
            }
        }
        Ok(())
    }

    /// Removes the sandbox and closes `pool`.
    pub async fn remove(&self, pool: &AnyPool) -> Result<()> {
        if let Self::Postgres { schema, .. } = self {
            raw_sql(AssertSqlSafe(drop_schema(schema))).execute(pool).await?;
        }
        pool.close().await;
        if let Self::Sqlite { folder } = self {
            remove_folder(folder)?;
        }
        Ok(())
    }
}

/// Removes the sandboxes that an interrupted run left, and spares those that another run is using.
pub async fn sweep() -> Result<()> {
    match postgres_url()? {
        Some(url) => sweep_schemas(&url).await,
        None => Ok(sweep_folders()?),
    }
}

async fn sweep_schemas(url: &str) -> Result<()> {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await.context("cannot connect to DATABASE_URL")?;
    let unused = "SELECT nspname::text FROM pg_namespace WHERE nspname ~ $1
                  AND nspname NOT IN (SELECT application_name FROM pg_stat_activity WHERE application_name ~ $1)";
    let schemas: Vec<String> =
        query_scalar(unused).bind(format!("^{PREFIX}[0-9]+$")).fetch_all(&mut connection).await?;
    for schema in schemas {
        raw_sql(AssertSqlSafe(drop_schema(&schema))).execute(&mut connection).await?;
    }
    Ok(connection.close().await?)
}

fn sweep_folders() -> io::Result<()> {
    for entry in fs::read_dir(env::temp_dir())? {
        let entry = entry?;
        let is_sandbox = entry.file_name().to_string_lossy().starts_with(PREFIX);
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if is_sandbox && age().is_some_and(|age| age > ABANDONED_AFTER) {
            remove_folder(&entry.path())?;
        }
    }
    Ok(())
}

fn postgres_url() -> Result<Option<String>> {
    match env::var("DATABASE_URL") {
        Err(env::VarError::NotPresent) => Ok(None),
        Ok(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => Ok(Some(url)),
        _ => bail!("DATABASE_URL must start with postgres://. Unset it to use SQLite"),
    }
}

fn drop_schema(schema: &str) -> String {
    format!("DROP SCHEMA IF EXISTS {schema} CASCADE")
}

fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
