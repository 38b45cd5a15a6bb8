//! What a statement does, as far as its words say. The server's own answer then says whether rows changed.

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
    /// The tables whose rows it may change in place.
    pub updated: Vec<String>,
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
    let tokens = tokens(sql);
    tokens.split(|token| token == ";").filter(|it| !it.is_empty()).map(|tokens| classify(tokens, functions)).collect()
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
    let (mut subjects, mut updated) = (Vec::new(), Vec::new());
    for position in 0..tokens.len() {
        let before = position.checked_sub(1).map_or("", word);
        match (before, word(position), word(position + 1)) {
            (_, "insert" | "merge", "into") | (_, "delete", "from") => subjects.push(table(position + 2)),
            ("do" | "then", "update", _) => updated.extend(subjects.last().cloned()),
            ("" | "(" | ")", "update", _) => {
                subjects.push(table(position + 1));
                updated.push(table(position + 1));
            }
            ("", "truncate", _) => subjects.push(table(position + 1)),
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
    Statement { role, verb: verb.to_uppercase(), subjects, updated }
}

/// Words in lower case, quoted names behind a `"`, `'` for each string, and single marks. Comments are left out.
fn tokens(sql: &str) -> Vec<String> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_' || !character.is_ascii();
    let (mut tokens, mut rest) = (Vec::<String>::new(), sql);
    while let Some(first) = rest.chars().next() {
        let dollar_tag = rest.strip_prefix('$').and_then(|after| {
            let end = after.find(|it| !is_word(it))?;
            (after[end..].starts_with('$') && !after.starts_with(|it: char| it.is_ascii_digit()))
                .then(|| &rest[..end + 2])
        });
        let (length, token) = match (first, dollar_tag) {
            _ if first.is_ascii_whitespace() => (1, None),
            _ if rest.starts_with("--") => (rest.find('\n').unwrap_or(rest.len()), None),
            _ if rest.starts_with("/*") => (comment_length(rest.as_bytes()), None),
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
        tokens.extend(token);
        rest = &rest[length..];
    }
    tokens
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

/// The length of the comment at the start of `bytes`. Comments nest.
fn comment_length(bytes: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < bytes.len() {
        (depth, at) = match &bytes[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}
