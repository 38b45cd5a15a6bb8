//! Cuts SQL into statements and words, by the rules of PostgreSQL.
#![cfg_attr(not(all(feature = "wire", unix)), allow(dead_code))]

use std::ops::Range;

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
