//! What a statement does, as far as its words say. The server's own answer then says whether rows changed.

use crate::sql::split;

/// The tables in which tools note their migrations.
const MIGRATION_TABLES: [&str; 12] = [
    "schema_migrations",
    "schema_version",
    "alembic_version",
    "django_migrations",
    "dbos_migrations",
    "knex_migrations",
    "flyway_schema_history",
    "goose_db_version",
    "databasechangelog",
    "_prisma_migrations",
    "_sqlx_migrations",
    "__diesel_schema_migrations",
];

/// What a statement is to a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    Begin,
    Commit,
    Rollback,
    /// It reads one of the user's tables.
    Read,
    /// It may change rows.
    Write,
    /// It sets something up, or only asks the server about itself.
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement {
    pub role: Role,
    /// Its first word, in capitals.
    pub verb: String,
    /// The tables that it changes or the functions that may do so, or else the first table that it reads.
    pub subjects: Vec<String>,
    /// Whether it is about nothing but a table of migrations.
    pub is_of_migrations: bool,
}

impl Statement {
    /// Whether it has changed something, given the tag of its `CommandComplete`.
    pub fn has_changed(&self, tag: &str) -> bool {
        // Any other statement's count is of the rows that it returns, or of its outermost part.
        let is_counted = ["INSERT", "UPDATE", "DELETE", "MERGE", "COPY"].contains(&&*self.verb);
        self.role == Role::Write && !(is_counted && tag.ends_with(" 0"))
    }
}

/// The statements of `sql`. A call of one of the volatile `functions` is taken for a write.
pub fn statements(sql: &str, functions: &[String]) -> Vec<Statement> {
    split(sql).map(|words| classify(&words.tokens, functions)).collect()
}

/// A character for each byte, so that SQL in any encoding can be read, and comes back from [`to_bytes`] unchanged.
pub fn from_bytes(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub fn to_bytes(text: &str) -> impl Iterator<Item = u8> {
    text.chars().map(|character| u8::try_from(character).unwrap_or(b'?'))
}

fn classify(tokens: &[String], functions: &[String]) -> Statement {
    let word = |position: usize| tokens.get(position).map_or("", String::as_str);
    let verb = tokens.iter().find(|token| *token != "(").map_or("", String::as_str);
    let table = |position: usize| {
        let position = position + usize::from(["only", "table"].contains(&word(position)));
        let name = |position| word(position).trim_start_matches('"');
        match (name(position), word(position + 1)) {
            ("public", ".") => name(position + 2).to_owned(),
            (schema, ".") => format!("{schema}.{}", name(position + 2)),
            (name, _) => name.to_owned(),
        }
    };
    let mut subjects = Vec::new();
    for position in 0..tokens.len() {
        let before = position.checked_sub(1).map_or("", word);
        match (before, word(position), word(position + 1)) {
            (_, "insert" | "merge", "into") | (_, "delete", "from") => subjects.push(table(position + 2)),
            ("" | "(" | ")", "update", _) | ("", "truncate", _) => subjects.push(table(position + 1)),
            ("", "copy", next) if next != "(" && tokens.iter().any(|it| it == "from") => {
                subjects.push(table(position + 1))
            }
            (_, name, "(") => subjects.extend(functions.iter().find(|it| *it == name.trim_start_matches('"')).cloned()),
            _ => {}
        }
    }
    let is_own = |table: &String| table != "(" && !table.starts_with("pg_") && !table.starts_with("information_schema");
    let read = (0..tokens.len())
        .filter(|position| ["from", "copy"].contains(&word(*position)))
        .map(|position| table(position + 1))
        .find(is_own);
    let role = match (verb, word(1)) {
        ("commit" | "rollback", "prepared") | ("call" | "do" | "execute", _) => Role::Write,
        ("begin" | "start", _) => Role::Begin,
        ("commit" | "end", _) => Role::Commit,
        ("rollback" | "abort", _) if !tokens.iter().any(|token| token == "to") => Role::Rollback,
        ("select" | "with" | "values" | "insert" | "update" | "delete" | "merge" | "truncate" | "copy", _) => {
            match read {
                _ if !subjects.is_empty() => Role::Write,
                Some(table) => {
                    subjects.push(table);
                    Role::Read
                }
                None => Role::Other,
            }
        }
        _ => Role::Other,
    };
    let is_migrations = |table: &String| MIGRATION_TABLES.contains(&table.rsplit('.').next().unwrap_or_default());
    let is_of_migrations = !subjects.is_empty() && subjects.iter().all(is_migrations);
    Statement { role, verb: verb.to_uppercase(), subjects, is_of_migrations }
}
