//! A database's rows, as the end state of a scenario.

use serde_json::Value as Json;
use tokio_postgres::Client;

use super::{Database, IS_USERS, explain, log_in, quoted};
use crate::model::ROWS;
use crate::wire::protocols::rule::Rule;
use crate::wire::protocols::tables::{LONGEST_VALUE, MOST_ROWS, Tables};

/// Sets aside what the database sets for its sessions. With `row_security` off, a policy that would hide rows is an
/// error.
const SEE_ALL: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET ROLE NONE; SET row_security = off; \
    SET statement_timeout = 0; SET lock_timeout = '10s'";

impl Database {
    /// Each table's number of rows and, under `TABLE.*`, those rows. Or else the columns of them that a rule names.
    pub async fn state(&self, rules: &[&Rule]) -> Result<Tables, String> {
        let client = log_in(&self.address).await?;
        client.batch_execute(SEE_ALL).await.map_err(explain)?;
        let tables = format!(
            "SELECT nspname::text, relname::text, row_security_active(c.oid) \
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE relkind IN ('r', 'p') AND NOT relispartition AND {IS_USERS}"
        );
        let mut state = Tables::new();
        let mut unused: Vec<&String> = rules.iter().filter_map(|rule| rule.table.as_ref()).collect();
        for row in client.query_typed(&tables, &[]).await.map_err(explain)? {
            let (schema, table): (String, String) = (row.get(0), row.get(1));
            let name = if schema == "public" { table.clone() } else { format!("{schema}.{table}") };
            let is_named = |named: &String| *named == name || *named == table;
            unused.retain(|named| !is_named(named));
            let rule = rules.iter().find(|rule| rule.table.as_ref().is_some_and(is_named));
            let is_excused = rule.is_some_and(|rule| rule.may_repeat == Some(true) || rule.may_skip == Some(true));
            let columns = rule.and_then(|rule| rule.columns.as_deref());
            let summary = match columns {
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
            let read = async |query: String| {
                let rows = client.query_typed(&query, &[]).await;
                let rows = rows.map_err(|error| format!("`{name}` cannot be read: {}", explain(error)))?;
                Ok::<Json, String>(
                    rows.first().and_then(|row| serde_json::from_str(row.get(0)).ok()).unwrap_or_default(),
                )
            };
            let summary = read(format!("SELECT ({summary})::text FROM {table}")).await?;
            if let Some(count) = summary.as_u64().filter(|_| columns.is_none()) {
                state.insert(format!("{name}{ROWS}"), read(rows_of(&table, count)).await?);
            }
            state.insert(name.clone(), summary);
        }
        client.batch_execute("ROLLBACK").await.map_err(explain)?;
        unused.first().map_or(Ok(state), |table| Err(format!("a rule names the table `{table}`, and there is none")))
    }
}

/// The query for the rows of a `table` that has this many. A large one gives one row, with a digest of each column.
fn rows_of(table: &str, count: u64) -> String {
    let cells = "jsonb_each(to_jsonb(t.*))";
    if count > MOST_ROWS as u64 {
        let digests = format!(
            "SELECT key, md5(string_agg(md5(value::text), '' ORDER BY value::text)) AS digest FROM {table} t, {cells} GROUP BY key"
        );
        return format!("SELECT jsonb_build_array(jsonb_object_agg(key, digest))::text FROM ({digests}) digests");
    }
    // A number stays text if JSON's readers would round it.
    let cell = format!(
        "CASE WHEN length(value::text) > {LONGEST_VALUE} THEN to_jsonb(md5(value::text)) \
         WHEN jsonb_typeof(value) = 'number' AND length(value::text) > 15 THEN to_jsonb(value::text) ELSE value END"
    );
    let rows = format!("SELECT (SELECT jsonb_object_agg(key, {cell}) FROM {cells}) AS cells FROM {table} t");
    format!("SELECT coalesce(jsonb_agg(cells ORDER BY cells), '[]')::text FROM ({rows}) rows")
}

/// Exempts the owner of `table` from its policies, until the transaction is rolled back.
async fn lift_policies(client: &Client, table: &str) -> Result<(), String> {
    client.batch_execute(&format!("ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY")).await.map_err(explain)
}
