//! A database's rows, as the end state of a scenario.

use serde_json::{Map, Value as Json};
use tokio_postgres::Client;

use super::{Database, IS_USERS, explain, log_in, quoted};
use crate::wire::protocols::rule::Rule;

/// Sets aside what the database sets for its sessions. With `row_security` off, a policy that would hide rows is an
/// error.
const SEE_ALL: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET ROLE NONE; SET row_security = off; \
    SET statement_timeout = 0; SET lock_timeout = '10s'";

impl Database {
    /// Each table's number of rows, or the columns of them that a rule names.
    pub async fn state(&self, rules: &[&Rule]) -> Result<Json, String> {
        let client = log_in(&self.address).await?;
        client.batch_execute(SEE_ALL).await.map_err(explain)?;
        let tables = format!(
            "SELECT nspname::text, relname::text, row_security_active(c.oid) \
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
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
            let table = format!("{}.{}", quoted(&schema), quoted(&table));
            if row.get(2) {
                lift_policies(&client, &table).await.map_err(|cause| {
                    format!(
                        "row-level security hides rows of `{name}`, and cannot be lifted: {cause}. Log in as its owner \
                         or with BYPASSRLS, or give the target a `state`"
                    )
                })?;
            }
            let rows = client
                .query_typed(&format!("SELECT ({summary})::text FROM {table}"), &[])
                .await
                .map_err(|error| format!("`{name}` cannot be read: {}", explain(error)))?;
            state.insert(name, rows.first().and_then(|row| serde_json::from_str(row.get(0)).ok()).unwrap_or_default());
        }
        client.batch_execute("ROLLBACK").await.map_err(explain)?;
        unused.first().map_or(Ok(Json::Object(state)), |table| {
            Err(format!("a rule names the table `{table}`, and there is none"))
        })
    }
}

/// Exempts the owner of `table` from its policies, until the transaction is rolled back.
async fn lift_policies(client: &Client, table: &str) -> Result<(), String> {
    client.batch_execute(&format!("ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY")).await.map_err(explain)
}
