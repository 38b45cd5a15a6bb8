//! What to send for a schema's statement, so that one which was written for a server of its own works in a borrowed one.
//!
//! What is not recognised here goes on as it is, and is then held by the transaction and the check after it.

use super::shared::outside;
use crate::sql::{Words, split, tokens};
use crate::wire::protocols::postgres::literal;

const NOTHING: &str = "DO 'BEGIN END'";
/// These act at once, so a transaction does not hold them.
const IMMEDIATE: [&str; 11] = [
    "dblink",
    "dblink_exec",
    "dblink_send_query",
    "lo_export",
    "pg_cancel_backend",
    "pg_create_logical_replication_slot",
    "pg_create_physical_replication_slot",
    "pg_drop_replication_slot",
    "pg_promote",
    "pg_stat_reset_shared",
    "pg_terminate_backend",
];

/// How a statement is run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// It begins or ends a transaction.
    Control,
    /// It cannot run in a transaction, and does not reach beyond the database.
    Alone,
    /// It writes nothing, and a check after it would come too early for a `SET TRANSACTION`.
    Setting,
    #[default]
    Checked,
}

pub fn kind(words: &Words) -> Kind {
    match (words.at(0), words.at(1)) {
        ("commit" | "rollback", "prepared") => Kind::Checked,
        ("rollback", _) if words.has(&["to"]) => Kind::Setting,
        ("begin" | "start" | "commit" | "end" | "rollback" | "abort", _) => Kind::Control,
        ("vacuum" | "reindex" | "cluster" | "discard", _) => Kind::Alone,
        ("create" | "drop", "index" | "unique") | ("alter", "table") if words.has(&["concurrently"]) => Kind::Alone,
        ("set" | "reset" | "show" | "savepoint" | "release" | "lock", _) => Kind::Setting,
        _ => Kind::Checked,
    }
}

/// Whether all of `sql` can run in one transaction. A new value of an enum cannot be used before its commit.
pub fn fits_a_transaction(sql: &str) -> bool {
    split(sql).all(|words| {
        matches!(kind(&words), Kind::Setting | Kind::Checked)
            && !(words.at(1) == "type" && words.has(&["add", "value"]))
    })
}

/// The text to send for the statement of `sql` that has these `words`.
pub fn rewrite(sql: &str, words: &Words, database: &str, sees_passwords: bool) -> String {
    if let Some(what) = beyond_transactions(sql, words, sees_passwords) {
        return raise(&outside(&what));
    }
    let text = in_own_database(sql, words, database);
    let is_about_role = ["role", "user", "group"].contains(&words.at(1)) && words.at(2) != "mapping";
    match (words.at(0), words.at(1)) {
        // Every connection leads to the schema's database, whatever it is called, and its roles go with it.
        ("create" | "drop", "database") => NOTHING.to_owned(),
        ("drop", _) if is_about_role => NOTHING.to_owned(),
        ("create", _) if is_about_role => block(&format!(
            "BEGIN IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = {}) THEN EXECUTE {}; END IF; END",
            literal(words.at(2).trim_start_matches('"')),
            literal(&text)
        )),
        // A user who may not give things away keeps them, as with `pg_restore --no-owner`.
        ("alter", _) if words.has(&["owner", "to"]) && !words.has(&["rename"]) => {
            block(&format!("BEGIN {}; EXCEPTION WHEN insufficient_privilege THEN NULL; END", with_its_roles(&text)))
        }
        ("grant" | "revoke", _) | ("create", "policy") | ("alter", "default") => block(&with_its_roles(&text)),
        ("do", _) => without_commits(text),
        _ => text,
    }
}

/// A `DO` block that stays in its transaction. One commits to spare a busy database, and this one has no other user.
fn without_commits(mut block: String) -> String {
    let Some((_, body)) = tokens(&block).find(|(_, place)| block[place.clone()].starts_with('$')) else { return block };
    let start = body.start + block[body.start + 1..].find('$').map_or(0, |at| at + 2);
    let inner: Vec<_> = tokens(&block[start..body.end]).collect();
    for window in inner.windows(3) {
        if let (";" | "begin" | "loop" | "then" | "else", "commit", ";") = (&*window[0].0, &*window[1].0, &*window[2].0)
        {
            block.replace_range(start + window[1].1.start..start + window[1].1.end, "NULL  ");
        }
    }
    block
}

/// A statement that fails with `message`.
pub fn raise(message: &str) -> String {
    block(&format!("BEGIN RAISE insufficient_privilege USING MESSAGE = {}; END", literal(message)))
}

fn block(body: &str) -> String {
    format!("DO {}", literal(body))
}

/// A block that runs `statement`, and makes the roles that it misses. A dump names roles, and does not make them.
fn with_its_roles(statement: &str) -> String {
    format!(
        "DECLARE missing text; BEGIN LOOP BEGIN EXECUTE {}; EXIT; EXCEPTION WHEN undefined_object THEN \
         missing := substring(SQLERRM FROM '^role \"(.*)\" does not exist$'); IF missing IS NULL THEN RAISE; END IF; \
         EXECUTE format('CREATE ROLE %I', missing); END; END LOOP; END",
        literal(statement)
    )
}

/// The statement with `database` in place of the one that it names, and with a role's setting confined to that.
fn in_own_database(sql: &str, words: &Words, database: &str) -> String {
    let on_database = || (0..words.tokens.len()).find(|at| words.at(*at) == "on" && words.at(at + 1) == "database");
    let name = match (words.at(0), words.at(1), words.at(3)) {
        ("alter", "database", _) => Some(2),
        ("alter", "role" | "user", "in") => Some(5),
        ("alter", "role" | "user", "set" | "reset") => {
            let (whole, at) = (words.place(), words.places[3].start);
            return format!("{} IN DATABASE {database} {}", &sql[whole.start..at], &sql[at..whole.end]);
        }
        ("grant" | "revoke" | "comment", ..) => on_database().map(|at| at + 2),
        _ => None,
    };
    // A table may be called `database`.
    match name.filter(|at| !["", "to", "from", ".", ","].contains(&words.at(*at))) {
        Some(at) => {
            let (whole, name) = (words.place(), &words.places[at]);
            format!("{} {database} {}", &sql[whole.start..name.start], &sql[name.end..whole.end])
        }
        None => sql[words.place()].to_owned(),
    }
}

/// What the statement does that a transaction cannot take back, or that the check cannot see.
fn beyond_transactions(sql: &str, words: &Words, sees_passwords: bool) -> Option<String> {
    let all = match (words.at(0), words.at(1)) {
        // The server would refuse these too, but blame a transaction that the schema has not begun.
        ("alter", "system") => return Some("changes the server's settings".to_owned()),
        ("create" | "drop", noun @ ("tablespace" | "subscription")) => return Some(format!("changes a {noun}")),
        ("prepare", "transaction") => return Some("leaves a transaction on the server".to_owned()),
        ("do", _) => &with_strings(&sql[words.place()], 3),
        ("select" | "with" | "call" | "insert" | "update" | "delete" | "copy" | "alter", _) => &words.tokens,
        _ => return None,
    };
    all.split(|token| token == ";").find_map(|tokens| {
        let has = |phrase: &[&str]| tokens.windows(phrase.len()).any(|window| window == phrase);
        let call = IMMEDIATE.iter().find(|name| has(&[name, "("]) && !has(&["function"]));
        if has(&["copy"]) && (has(&["to", "'"]) || has(&["program", "'"])) {
            Some("writes a file or runs a program on the server".to_owned())
        } else if !sees_passwords && has(&["password"]) && (has(&["alter", "role"]) || has(&["alter", "user"])) {
            Some("changes a role's password".to_owned())
        } else {
            call.map(|name| format!("calls `{name}`"))
        }
    })
}

/// The tokens of `sql`, with those of each string after it, down to `depth` strings within each other.
fn with_strings(sql: &str, depth: usize) -> Vec<String> {
    let mut all = Vec::new();
    for (token, place) in tokens(sql) {
        let (text, is_string) = (&sql[place], token == "'");
        all.push(token);
        if is_string && depth > 0 {
            let inner = match text.strip_prefix('$') {
                Some(rest) => rest.split_once('$').map_or("", |(_, inner)| inner).to_owned(),
                None => text.split_once('\'').map_or("", |(_, inner)| inner).replace("''", "'"),
            };
            all.extend(with_strings(&inner, depth - 1));
        }
    }
    all
}
