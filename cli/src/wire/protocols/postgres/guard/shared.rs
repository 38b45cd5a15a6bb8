//! What all the databases of a server share, and which of it an open transaction has changed.

use std::collections::BTreeSet;

use crate::wire::protocols::postgres::Rows;
use crate::wire::protocols::postgres::roles::MARK;

/// `pg_shdepend` only records who owns what, so making any table writes to it.
pub const CATALOGS: &str = "SELECT oid FROM pg_class WHERE relisshared AND relkind = 'r' AND relname <> 'pg_shdepend'";
pub const SEES_PASSWORDS: &str = "SELECT has_table_privilege(session_user, 'pg_authid', 'SELECT')";
/// The catalogs in which some rows are a schema's own. [`facts`] covers these.
const DIVIDED: [&str; 5] = ["pg_authid", "pg_auth_members", "pg_database", "pg_db_role_setting", "pg_shdescription"];
const UNCOUNTED: &str = "track_counts";

/// The query for those of `catalogs` to which this session has lately written, each with a number of rows.
pub fn writes(catalogs: &[String]) -> String {
    format!(
        "SELECT id::regclass::text, n FROM unnest('{{{}}}'::oid[]) id, LATERAL (SELECT \
         pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_tuples_updated(id) + \
         pg_stat_get_xact_tuples_deleted(id) AS n) counted WHERE n > 0 \
         UNION ALL SELECT '{UNCOUNTED}', 0 WHERE NOT current_setting('{UNCOUNTED}')::bool",
        catalogs.join(",")
    )
}

/// Why these `writes` are refused whatever their rows are, if they are.
pub fn refusal(writes: &Rows) -> Option<String> {
    let catalog = writes.iter().map(|row| &*row[0]).find(|catalog| !DIVIDED.contains(catalog))?;
    Some(match catalog {
        UNCOUNTED => format!("retrial cannot tell what a schema changes while `{UNCOUNTED}` is off. Turn it on"),
        _ => outside(&format!("changes `{catalog}`")),
    })
}

/// The error for a statement that does `what`.
pub fn outside(what: &str) -> String {
    format!("this {what}, and a schema must stay inside its own database. Take it out, or do it on the server yourself")
}

/// The query for each shared row: a digest, what it is about, up to two roles that it belongs to, and for a role
/// itself whether it is marked. Rows about retrial's own databases are left out.
pub fn facts(sees_passwords: bool) -> String {
    let roles = if sees_passwords { "pg_authid" } else { "pg_roles" };
    format!(
        "WITH own AS (
            SELECT oid FROM pg_database WHERE datname ~ '^retrial_(held_)?[0-9a-f]{{16}}$' AND NOT datistemplate)
        SELECT md5(fact), about, one, other, is_marked FROM (
            SELECT (oid, rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolreplication,
                    rolbypassrls, rolconnlimit, rolpassword, extract(epoch FROM rolvaliduntil))::text,
                format('the role `%s`', rolname), oid, 0::oid,
                shobj_description(oid, 'pg_authid') IS NOT DISTINCT FROM '{MARK}'
            FROM {roles}
            UNION ALL SELECT m::text, format('the members of `%s`', roleid::regrole), roleid, member, NULL
            FROM pg_auth_members m
            UNION ALL SELECT (oid, datname, datdba, datistemplate, datallowconn, datconnlimit, datacl)::text,
                format('the database `%s`', datname), 0, 0, NULL
            FROM pg_database WHERE oid NOT IN (TABLE own)
            UNION ALL SELECT s::text, 'the settings of a role or another database', setrole, 0, NULL
            FROM pg_db_role_setting s WHERE setdatabase NOT IN (TABLE own)
            UNION ALL SELECT d::text, 'the comment on a role or another database',
                CASE classoid WHEN 'pg_authid'::regclass THEN objoid ELSE 0 END, 0, NULL
            FROM pg_shdescription d WHERE objoid NOT IN (TABLE own)
        ) facts (fact, about, one, other, is_marked)"
    )
}

/// Judges the [`facts`] as a transaction sees them, by those that another session saw `before` and `after` it looked.
/// What differs between those two is somebody else's doing.
///
/// Gives the ids of the schema's roles that have yet to be marked, or else why the transaction is refused.
pub fn judge(before: &Rows, inside: &Rows, after: &Rows) -> Result<Vec<String>, String> {
    let unmarked = |rows: &Rows| rows.iter().filter(|row| row[4] == "f").map(|row| row[2].clone()).collect::<Vec<_>>();
    let foreign = BTreeSet::from_iter([unmarked(before), unmarked(after), vec!["0".to_owned()]].concat());
    let [in_before, in_inside, in_after] =
        [before, inside, after].map(|rows| rows.iter().map(|row| &row[0]).collect::<BTreeSet<_>>());
    let added = inside.iter().filter(|row| !in_before.contains(&row[0]) && !in_after.contains(&row[0]));
    let removed = before.iter().filter(|row| in_after.contains(&row[0]) && !in_inside.contains(&row[0]));
    match removed.chain(added).find(|row| foreign.contains(&row[2]) && foreign.contains(&row[3])) {
        Some(row) => Err(outside(&format!("changes {}", row[1]))),
        None => Ok(unmarked(inside).into_iter().filter(|id| !foreign.contains(id)).collect()),
    }
}
