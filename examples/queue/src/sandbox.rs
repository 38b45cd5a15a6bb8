//! A database of its own for each scenario, on SQLite or PostgreSQL.

use std::env;

use anyhow::{Result, bail};
use retrial_cli::wire::Database;
use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;
use tempfile::TempDir;

/// Where one scenario keeps its rows. Dropping it removes them.
pub enum Sandbox {
    Sqlite(TempDir),
    Postgres(Box<Database>),
}

impl Sandbox {
    /// An empty one, on the server at `DATABASE_URL` if that is set.
    pub fn create() -> Result<Self> {
        Ok(match env::var("DATABASE_URL") {
            Err(env::VarError::NotPresent) => Self::Sqlite(TempDir::new()?),
            Ok(url) if url.starts_with("postgres") => Self::Postgres(Box::new(Database::create(&url, "")?)),
            _ => bail!("DATABASE_URL must start with postgres://. Unset it to use SQLite"),
        })
    }

    /// The name of the database product.
    pub fn engine(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "SQLite",
            Self::Postgres(_) => "PostgreSQL",
        }
    }

    /// A new pool of one connection.
    pub fn pool(&self) -> Result<AnyPool> {
        sqlx::any::install_default_drivers();
        let options = AnyPoolOptions::new().max_connections(1);
        Ok(match self {
            Self::Postgres(database) => options.connect_lazy(&database.url())?,
            Self::Sqlite(folder) => options
                .after_connect(|connection, _| {
                    Box::pin(
                        async move { sqlx::raw_sql("PRAGMA synchronous = OFF").execute(connection).await.map(drop) },
                    )
                })
                .connect_lazy(&format!("sqlite://{}?mode=rwc", folder.path().join("books.db").display()))?,
        })
    }
}
