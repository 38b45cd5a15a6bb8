//! Finds the secrets that a text gives away itself: in addresses, after a name, in XML, or by their shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::known::LONG;
use super::names::{Place, Secrecy, secrecy};
use super::shapes;

pub type Found = (Range<usize>, Secrecy);

/// A name that is itself a value, as in `<field name="password">`, up to where the value that it is about begins.
const LABELS: &str = r#"(?i)
    (?:name|key) \\?["']? \s*[:=]\s* \\?["'] ([\w.\[\]-]+) \\?["']
    (?: \s*> | [,\s]+ (?:\\?["'])? value (?:\\?["'])? \s*[:=]\s* | (?:\r?\n){2} )
  | <(?:name|key)> ([\w.-]+) </\w+> \s* (?:<(?:value|string)>)+"#;
/// What comes before the credentials in a header such as `Authorization`.
pub(super) const SCHEMES: [&str; 6] = ["bearer ", "basic ", "token ", "bot ", "apikey ", "key "];
const MAX_NAME_BYTES: usize = 80;
/// A value with no end in sight is looked at this far, so that a text of many such takes no quadratic time.
const MAX_VALUE_BYTES: usize = 16 << 10;

pub fn find(text: &str) -> Vec<Found> {
    let mut found: Vec<Found> = shapes::find(text).into_iter().map(|span| (span, Secrecy::Sure)).collect();
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate() {
        let next = match byte {
            _ if at < done => None,
            b':' if text[at..].starts_with("://") => login(text, at),
            b':' | b'=' => pair(text, at),
            b'>' => element(text, at),
            b' ' => after_flag(text, at).or_else(|| after_word(text, at)),
            b'/' => after_word(text, at),
            _ => None,
        };
        if let Some(next) = next {
            done = next.0.end;
            found.push(next);
        }
    }
    found.extend(labelled(text));
    found.retain(|(span, _)| !is_stand_in(&text[span.clone()]));
    found
}

/// Whether it says that there is no value, or where to get one.
fn is_stand_in(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with('{') || name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'_' | b'0'..=b'9'))
    });
    is_variable
        || value.bytes().all(|byte| byte == b'*' || byte.is_ascii_whitespace())
        || ["true", "false", "null", "none", "nil", "undefined"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Where the value that begins at `start` ends: at the first byte that `ends` it.
fn until(text: &str, start: usize, ends: impl Fn(u8) -> bool) -> usize {
    let is_end = |(length, byte): &(usize, u8)| ends(*byte) || *length >= MAX_VALUE_BYTES && byte & 0xc0 != 0x80;
    text.bytes().skip(start).enumerate().find(is_end).map_or(text.len(), |(length, _)| start + length)
}

/// The password of the address whose `://` is at `at`. With none, an HTTP address has its credential as the user.
fn login(text: &str, at: usize) -> Option<Found> {
    let start = at + "://".len();
    let end = until(text, start, |byte| byte.is_ascii_whitespace() || b"/\"".contains(&byte));
    let login = text[start..end].rsplit_once('@')?.0;
    match login.split_once(':').unwrap_or((login, "")) {
        (user, "") if text[..at].trim_end_matches('s').ends_with("http") => {
            Some((start..start + user.len(), Secrecy::Likely))
        }
        (_, password) => Some((start + login.len() - password.len()..start + login.len(), Secrecy::Sure)),
    }
}

/// The name that ends `text`, and what stands before it.
fn name_before(text: &str) -> (&str, &str) {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.[]%".contains(byte);
    let (before, name) =
        text.split_at(text.len() - text.bytes().rev().take(MAX_NAME_BYTES).take_while(is_part).count());
    // The letter of an escaped line break is no part of it.
    (before, name.strip_prefix(['n', 'r', 't']).filter(|_| before.ends_with('\\')).unwrap_or(name))
}

/// The value after the `:` or `=` at `at`, as in a query, a header, JSON, a log's line or a dump of variables.
fn pair(text: &str, at: usize) -> Option<Found> {
    let left = text[..at].trim_end_matches(' ');
    let (before, name) = name_before(left.trim_end_matches(['"', '\'', '\\']));
    let (is_colon, after) = (text[at..].starts_with(':'), &text[at + 1..]);
    // A path, a comparison and a module's name give no value.
    if before.ends_with('/') || after.starts_with(if is_colon { ':' } else { '=' }) {
        return None;
    }
    let place = match name {
        _ if before.ends_with(['?', '&']) || name.contains('-') => Place::Head,
        _ if !name.contains(|it: char| it.is_ascii_lowercase()) => Place::Environment,
        _ => Place::Body,
    };
    let secrecy = secrecy(&percent_encoding::percent_decode_str(name).decode_utf8_lossy(), place)?;
    let rest = after.strip_prefix('>').unwrap_or(after);
    // In `TOKEN= cmd` the value is empty.
    let rest = if is_colon || left.len() < at { rest.trim_start_matches(' ') } else { rest };
    let start = text.len() - rest.len();
    if let Some(span) = quoted(text, start) {
        return Some((span, secrecy));
    }
    let is_to_line_end = name.to_ascii_lowercase().ends_with("cookie")
        || place == Place::Environment && !is_colon && (before.is_empty() || before.ends_with('\n'));
    let span = if is_to_line_end { line(text, start) } else { bare(text, start) };
    let (value, is_tight) = (&text[span.clone()], !is_colon && start == at + 1);
    // A traceback shows source code, and after a colon a sentence may go on.
    let is_code = !is_tight && value.contains(['(', '[', '{']);
    (!is_code).then_some((span, if is_tight { secrecy } else { Secrecy::Likely }))
}

/// What is between the quotes that open at `start`, which may be escaped. Python may put a `[` or a `b` first.
fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    let rest = rest.strip_prefix(['[', 'b']).unwrap_or(rest);
    let escapes = rest.bytes().take_while(|byte| *byte == b'\\').count();
    let quote = *rest.as_bytes().get(escapes).filter(|byte| b"\"'".contains(byte))?;
    let start = text.len() - rest.len() + escapes + 1;
    let mut end = until(text, start, |byte| byte == quote || byte == b'\n');
    let escapes_before = |end: usize| text[start..end].bytes().rev().take_while(|byte| *byte == b'\\').count();
    while text.as_bytes().get(end) == Some(&quote) && escapes_before(end) % (2 * escapes + 2) > escapes {
        end = until(text, end + 1, |byte| byte == quote || byte == b'\n');
    }
    Some(start..end - escapes.min(escapes_before(end)))
}

fn line(text: &str, start: usize) -> Range<usize> {
    start..until(text, start, |byte| b"\r\n".contains(&byte))
}

/// A value with no quotes, after the name of its scheme if it has one.
fn bare(text: &str, start: usize) -> Range<usize> {
    let has = |scheme: &&str| text.get(start..start + scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
    let start = start + SCHEMES.into_iter().find(has).map_or(0, str::len);
    let end = until(text, start, |byte| byte.is_ascii_whitespace() || b"&;\"'<\\".contains(&byte));
    start..start + text[start..end].trim_end_matches([',', '.', ')', '}', ']']).len()
}

/// The content of the XML element whose opening tag ends at `at`.
fn element(text: &str, at: usize) -> Option<Found> {
    let length = text[..at].bytes().rev().take(512).take_while(|byte| *byte != b'>').position(|byte| byte == b'<')?;
    let tag = Some(&text[at - length..at]).filter(|tag| !tag.starts_with('/') && !tag.ends_with('/'))?;
    let name = tag.split_ascii_whitespace().next()?;
    let (secrecy, span) = (secrecy(name.rsplit(':').next()?, Place::Body)?, content(text, at + 1));
    // A usage line has `<password>` too.
    let is_closed = text[span.end..].trim_start_matches("]]>").trim_start().starts_with("</");
    is_closed.then_some((span, secrecy))
}

fn content(text: &str, start: usize) -> Range<usize> {
    let rest = text[start..].trim_start();
    let data = rest.strip_prefix("<![CDATA[");
    let start = text.len() - data.unwrap_or(rest).len();
    let length = match data {
        Some(data) => data.find("]]>").unwrap_or(data.len()),
        None => text[start..until(text, start, |byte| byte == b'<')].trim_end().len(),
    };
    start..start + length
}

/// The value after the space at `at`, in a command such as `login --password hunter2`.
fn after_flag(text: &str, at: usize) -> Option<Found> {
    let (_, flag) = Some(name_before(&text[..at])).filter(|(_, name)| name.starts_with('-'))?;
    let span = quoted(text, at + 1).unwrap_or_else(|| bare(text, at + 1));
    let (own, secrecy) = of_flag(flag, &text[span.clone()])?;
    Some((span.start + own.start..span.end, secrecy))
}

/// What looks like a token after the space or slash at `at`, as in `using token ..` or `/reset-password/..`.
fn after_word(text: &str, at: usize) -> Option<Found> {
    let span = at + 1..until(text, at + 1, |byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(&byte));
    let value = &text[span.clone()];
    let is_token = value.len() >= LONG && value.contains(char::is_numeric) && value.contains(char::is_alphabetic);
    // `token expires_in_3600=..` goes on with another name.
    let is_name = text[span.end..].starts_with(['=', ':']);
    (is_token && !is_name && secrecy(name_before(&text[..at]).1, Place::Body).is_some())
        .then_some((span, Secrecy::Likely))
}

/// The secret in `value`, which follows `flag` in a command.
pub fn of_flag(flag: &str, value: &str) -> Option<Found> {
    if value.starts_with('-') || is_stand_in(value) {
        return None;
    } else if ["-u", "--user"].contains(&flag) && (value.contains('@') || !value.contains("://")) {
        return match value.split_once(':')? {
            (user, "") => Some((0..user.len(), Secrecy::Sure)),
            (user, password) => (!is_stand_in(password)).then_some((user.len() + 1..value.len(), Secrecy::Sure)),
        };
    }
    Some((0..value.len(), secrecy(flag.strip_prefix("--")?, Place::Body)?))
}

fn labelled(text: &str) -> Vec<Found> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| shapes::compile(LABELS));
    let value = |groups: regex::bytes::Captures<'_>| {
        let (start, name) = (groups.get(0)?.end(), groups.iter().flatten().last()?.range());
        let secrecy = secrecy(&text[name], Place::Body)?;
        let span = match text.as_bytes()[start - 1] {
            b'>' => content(text, start),
            b'\n' => line(text, start),
            _ => quoted(text, start).unwrap_or_else(|| bare(text, start)),
        };
        Some((span, secrecy))
    };
    if text.contains(['>', '"', '\'']) {
        LABEL.captures_iter(text.as_bytes()).filter_map(value).collect()
    } else {
        vec![]
    }
}
