//! A PostgreSQL schema of its own for each job's scenarios.

use anyhow::Result;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, PgPool, raw_sql};

use crate::orders::SCHEMA;

fn name() -> String {
    format!("retrial_example_webhook_{}", retrial::job_index())
}

/// Makes the tables, empty even if the job's last scenario was killed, and gives a pool that sees only them.
pub async fn create(url: &str) -> Result<PgPool> {
    let name = name();
    let options = url.parse::<PgConnectOptions>()?.options([("search_path", &name)]);
    let pool = PgPoolOptions::new().connect_with(options).await?;
    let create = format!("DROP SCHEMA IF EXISTS {name} CASCADE; CREATE SCHEMA {name}; {SCHEMA}");
    raw_sql(AssertSqlSafe(create)).execute(&pool).await?;
    Ok(pool)
}

/// Removes the tables and closes `pool`.
pub async fn remove(pool: &PgPool) -> Result<()> {
    raw_sql(AssertSqlSafe(format!("DROP SCHEMA {} CASCADE", name()))).execute(pool).await?;
    pool.close().await;
    Ok(())
}
