//! What a statement does, as far as its words say. The server's own answer then says whether rows changed.

use std::ops::Range;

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

/// The [`tokens`] of one statement, of which there is at least one, and where each is in the text.
#[derive(Default)]
pub struct Words {
    pub tokens: Vec<String>,
    pub places: Vec<Range<usize>>,
}

impl Words {
    /// The token at `position`, or else nothing.
    pub fn at(&self, position: usize) -> &str {
        self.tokens.get(position).map_or("", String::as_str)
    }

    /// Whether these tokens follow each other somewhere.
    pub fn has(&self, phrase: &[&str]) -> bool {
        self.tokens.windows(phrase.len()).any(|window| window == phrase)
    }

    pub fn place(&self) -> Range<usize> {
        self.places[0].start..self.places[self.places.len() - 1].end
    }
}

/// Cuts `sql` at the semicolons that end statements: not those in a rule's brackets or in a `BEGIN ATOMIC` body.
pub fn split(sql: &str) -> impl Iterator<Item = Words> {
    let mut tokens = tokens(sql);
    std::iter::from_fn(move || {
        let (mut words, mut brackets, mut blocks) = (Words::default(), 0_usize, 0_usize);
        for (token, place) in tokens.by_ref() {
            match &*token {
                ";" if words.tokens.is_empty() => continue,
                ";" if brackets + blocks == 0 => break,
                "(" => brackets += 1,
                ")" => brackets = brackets.saturating_sub(1),
                _ if brackets > 0 => {}
                "atomic" if words.at(0) == "create" && words.at(words.tokens.len() - 1) == "begin" => blocks += 1,
                "case" if blocks > 0 => blocks += 1,
                "end" => blocks = blocks.saturating_sub(1),
                _ => {}
            }
            words.tokens.push(token);
            words.places.push(place);
        }
        Some(words).filter(|words| !words.tokens.is_empty())
    })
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

/// Words in lower case, quoted names behind a `"`, `'` for each string, and single marks. Comments are left out.
pub fn tokens(sql: &str) -> impl Iterator<Item = (String, Range<usize>)> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_' || !character.is_ascii();
    let mut at = 0;
    let next = move || {
        let rest = &sql[at..];
        let first = rest.chars().next()?;
        let dollar_tag = rest.strip_prefix('$').and_then(|after| {
            let end = after.find(|it| !is_word(it))?;
            (after[end..].starts_with('$') && !after.starts_with(|it: char| it.is_ascii_digit()))
                .then(|| &rest[..end + 2])
        });
        let (length, token) = match (first, dollar_tag) {
            _ if first.is_ascii_whitespace() => (1, None),
            _ if rest.starts_with("--") => (rest.find(['\n', '\r']).unwrap_or(rest.len()), None),
            _ if rest.starts_with("/*") => match comment_length(rest.as_bytes()) {
                Some(length) => (length, None),
                // It is left for the server to refuse.
                None => (rest.len(), Some("/*".into())),
            },
            (_, Some(tag)) => {
                (rest[tag.len()..].find(tag).map_or(rest.len(), |at| at + 2 * tag.len()), Some("'".into()))
            }
            ('e' | 'E', _) if rest[1..].starts_with('\'') => (1 + quoted_length(&rest[1..], true), Some("'".into())),
            ('\'', _) => (quoted_length(rest, false), Some("'".into())),
            ('"', _) => {
                let length = quoted_length(rest, false);
                (length, Some(format!("\"{}", rest[..length].trim_matches('"').replace("\"\"", "\""))))
            }
            _ if is_word(first) => {
                let length = rest.find(|it| !is_word(it) && it != '$').unwrap_or(rest.len());
                (length, Some(rest[..length].to_ascii_lowercase()))
            }
            _ => (1, Some(first.to_string())),
        };
        at += length;
        Some(token.map(|token| (token, at - length..at)))
    };
    std::iter::from_fn(next).flatten()
}

/// The length of the quoted text at the start of `text`, in which a doubled quote stands for one.
fn quoted_length(text: &str, has_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() {
        match bytes[at] {
            b'\\' if has_escapes => at += 2,
            byte if byte != bytes[0] => at += 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => at += 2,
            _ => return at + 1,
        }
    }
    bytes.len()
}

/// The length of the comment at the start of `bytes`, if it ends. Comments nest.
fn comment_length(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < bytes.len() {
        (depth, at) = match &bytes[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    (depth == 0).then_some(at)
}
