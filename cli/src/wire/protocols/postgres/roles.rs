//! The roles that schemas make. A role belongs to the whole server, so all runs there share it.
//!
//! Such a role bears a comment that says so. Each database that uses it grants it something, and the server refuses to
//! drop a role that has a grant. So it lasts as long as the last of them, even if a run is killed.

use super::{Rows, Server, quoted};

pub const MARK: &str = "Made by a schema under retrial, which drops it with the last database that uses it";
/// The key of an advisory lock: "retrial" in ASCII.
const TURN: i64 = 0x0072_6574_7269_616c;

/// The id and the name of each such role, the newest first.
pub async fn marked(server: &Server) -> Result<Rows, String> {
    let is_marked = format!("shobj_description(oid, 'pg_authid') = '{MARK}'");
    server.rows(&format!("SELECT oid, rolname FROM pg_roles WHERE {is_marked} ORDER BY oid DESC")).await
}

/// SQL that marks the roles with these ids.
pub fn mark(ids: &[String]) -> String {
    for_each(ids, &format!("COMMENT ON ROLE %I IS ''{MARK}''"))
}

/// Keeps the roles with these ids for as long as `database` is there.
pub async fn hold(server: &Server, ids: &[String], database: &str) -> Result<(), String> {
    server.rows(&for_each(ids, &format!("GRANT CONNECT ON DATABASE {database} TO %I"))).await.map(drop)
}

fn for_each(ids: &[String], statement: &str) -> String {
    format!(
        "DO $$ DECLARE it name; BEGIN FOR it IN SELECT rolname FROM pg_roles WHERE oid = ANY ('{{{}}}') LOOP \
         EXECUTE format('{statement}', it); END LOOP; END $$",
        ids.join(",")
    )
}

/// Does `work` while no other run makes or drops roles, after dropping those that are no longer used.
pub async fn in_turn(server: &Server, work: impl Future<Output = Result<(), String>>) -> Result<(), String> {
    server.rows(&format!("SELECT pg_advisory_lock({TURN})")).await?;
    for role in marked(server).await.unwrap_or_default() {
        let _ = server.rows(&format!("DROP ROLE {}", quoted(&role[1]))).await;
    }
    let done = work.await;
    done.and(server.rows(&format!("SELECT pg_advisory_unlock({TURN})")).await.map(drop))
}

/// Drops those that are no longer used.
pub async fn sweep(server: &Server) -> Result<(), String> {
    if marked(server).await?.is_empty() { Ok(()) } else { in_turn(server, async { Ok(()) }).await }
}
