//! The values that are known to be secret, so that they are hidden wherever they show up again.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

use super::names::{Place, Secrecy, secrecy};
use super::{is_command, marks, text};

/// A shorter value turns up everywhere by chance, and hiding it there would tell what it is.
const SHORTEST: usize = 4;
const LONGEST: usize = 16 << 10;
/// A value of this length is taken to be no word and no short id.
pub const LONG: usize = 12;
/// So much of a secret's start is hidden where a report has cut it short.
const SHORTEST_START: usize = 6;
/// Test servers have these for passwords. They are hidden under their names, and are mere words elsewhere.
const PLACEHOLDERS: &str = "postgres postgresql password secret test testing admin root guest user dummy fake example \
    changeme default local localhost token bearer true false null none";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const ESCAPED_IN_PATHS: &AsciiSet = &ESCAPED.remove(b'/');

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known { values: BTreeMap::new(), starts: vec![false; 1 << 16] };
    for (name, value) in std::env::vars_os().collect::<BTreeMap<_, _>>() {
        known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    RwLock::new(known)
});

pub struct Known {
    values: BTreeMap<Vec<u8>, Secret>,
    /// Whether any value starts with these two bytes.
    starts: Vec<bool>,
}

pub struct Secret {
    /// How many values were known before it.
    pub position: usize,
    /// Whether it cannot be a word, a number or a name by chance. If not, it is hidden only as a whole word.
    pub is_distinctive: bool,
    /// The environment variable that it came from.
    pub variable: Option<String>,
}

pub fn read() -> RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Adds to what is known. A harness runs its scenarios in many processes, and they must all hide the same.
pub fn learn(add: impl FnOnce(&mut Known)) {
    if is_command() {
        add(&mut KNOWN.write().unwrap_or_else(PoisonError::into_inner));
    }
}

/// Learns the secrets that `text` gives away.
pub fn learn_text(text: &str) {
    learn(|known| known.add_text(text));
}

/// Learns the secrets in a command's words and in the variables that are set for it.
pub fn learn_command(command: &Command) {
    let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    learn(|known| {
        for (name, value) in command.get_envs() {
            known.add_variable(&name.to_string_lossy(), &value.unwrap_or_default().to_string_lossy());
        }
        for (flag, word) in [&"".into()].into_iter().chain(&words).zip(&words) {
            known.add_text(word);
            text::of_flag(flag, word).into_iter().for_each(|(span, secrecy)| known.add(&word[span], secrecy, None));
        }
    });
}

/// Learns the secrets in an upstream's address.
pub fn learn_upstream(address: &str) {
    learn(|known| known.add_address(address));
}

/// Keeps a name that a rerun or a replay needs from being taken out of reports, if it has a known value in it by chance.
pub fn spare(name: &str) {
    learn(|known| {
        for span in known.spans(name, |_| true) {
            known.values.entry(name[span].into()).and_modify(|secret| secret.is_distinctive = false);
        }
    });
}

/// Learns the credentials in a header of a request or a reply.
pub fn learn_header(name: &str, value: &str) {
    learn(|known| match secrecy(name, Place::Head) {
        Some(_) if name.ends_with("cookie") => {
            let cookies = value.split(';').take(if name == "cookie" { usize::MAX } else { 1 });
            let values = cookies.filter_map(|cookie| Some(cookie.split_once('=')?.1.trim_matches([' ', '"'])));
            values.filter(|value| is_distinctive(value)).for_each(|value| known.add(value, Secrecy::Sure, None));
        }
        Some(secrecy) => known.add_credentials(value, secrecy, None),
        None => known.add_text(value),
    });
}

impl Known {
    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn get(&self, value: &str) -> Option<&Secret> {
        self.values.get(value.as_bytes())
    }

    pub fn add_text(&mut self, text: &str) {
        text::find(text).into_iter().for_each(|(span, secrecy)| self.add(&text[span], secrecy, None));
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        let upper = name.to_ascii_uppercase();
        match secrecy(name, Place::Environment) {
            // It says where a credential is, as `GOOGLE_APPLICATION_CREDENTIALS` does.
            Some(_) if value.starts_with('/') && Path::new(value).exists() => {}
            Some(secrecy) => self.add_credentials(value, secrecy, Some(name)),
            None if value.contains("://") && upper.contains("HOOK") => self.add_address(value),
            None => self.add_text(value),
        }
    }

    /// Adds a value that may begin with its scheme, as that of `Authorization` does.
    pub fn add_credentials(&mut self, value: &str, secrecy: Secrecy, variable: Option<&str>) {
        let is_scheme = |word: &str| super::text::SCHEMES.iter().any(|scheme| scheme.trim_end() == word);
        let parts = value.split_once(' ').map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest));
        let (scheme, value) = parts.filter(|(scheme, _)| is_scheme(scheme)).unwrap_or((String::new(), value));
        self.add(value, secrecy, variable);
        self.add_text(value);
        let login = (scheme == "basic").then(|| STANDARD_NO_PAD.decode(value.trim().trim_end_matches('=')).ok());
        let login = login.flatten().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        match login.split_once(':') {
            // Some services take a key as the user, and then any password.
            Some((user, password)) if password.len() < SHORTEST => self.add(user, Secrecy::Sure, None),
            Some((_, password)) => self.add(password, Secrecy::Sure, None),
            None => {}
        }
    }

    /// The path and the query of an HTTP address may be its credential, as those of a chat's webhook are.
    fn add_address(&mut self, address: &str) {
        self.add_text(address);
        let Some((_, rest)) = address.trim().split_once("://").filter(|(scheme, _)| scheme.starts_with("http")) else {
            return;
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = place.split_once('/').unwrap_or_default().1.trim_end_matches('/');
        let values = query.split('&').map(|field| field.split_once('=').map_or(field, |(_, value)| value));
        for part in path.split('/').chain(values).filter(|part| !is_plain(part) && is_distinctive(part)) {
            self.add(part, Secrecy::Sure, None);
        }
        if !path.split('/').all(is_plain) {
            self.add(path, Secrecy::Sure, None);
        }
    }

    /// Adds `value` in the spellings that addresses, JSON, markup and base64 give it.
    pub fn add(&mut self, value: &str, secrecy: Secrecy, variable: Option<&str>) {
        let value = value.trim();
        let is_id = value.len() < LONG || is_uuid(value);
        if secrecy == Secrecy::Likely && is_id || !is_worth_knowing(value) || self.get(value).is_some() {
            return;
        }
        let escape = |text: &str| {
            let quoted = Json::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let markup = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")];
        let decoded = [
            percent_decode_str(value).decode_utf8_lossy().into_owned(),
            serde_json::from_str(&format!("\"{value}\"")).unwrap_or_default(),
            markup.iter().rev().fold(value.to_owned(), |text, (plain, entity)| text.replace(entity, plain)),
        ];
        let mut plain = vec![value.to_owned()];
        plain.extend(decoded.into_iter().filter(|decoded| decoded != value));
        // A key in PEM may be printed line by line.
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= 2 * LONG && !line.starts_with("-----"));
        let mut spellings: Vec<String> = lines.map(str::to_owned).collect();
        for text in plain {
            spellings.extend((0..3).map(|offset| within_base64(&text, offset)).filter(|it| it.len() >= SHORTEST_START));
            let encoded = utf8_percent_encode(&text, ESCAPED).to_string();
            spellings.extend([
                encoded.replace("%20", "+"),
                encoded,
                utf8_percent_encode(&text, ESCAPED_IN_PATHS).to_string(),
                escape(&escape(&text)),
                escape(&text),
                markup.iter().fold(text.clone(), |text, (plain, entity)| text.replace(plain, entity)),
                STANDARD_NO_PAD.encode(&text),
                text,
            ]);
        }
        for text in spellings.into_iter().filter(|text| is_worth_knowing(text)) {
            self.starts[start_of(text.as_bytes())] = true;
            let (position, variable) = (self.count(), variable.map(str::to_owned));
            let secret = Secret { position, is_distinctive: is_distinctive(&text), variable };
            self.values.entry(text.into_bytes()).or_insert(secret);
        }
    }

    /// Where `text` has a value that `counts`, or the start of one before an ellipsis.
    pub fn spans(&self, text: &str, counts: impl Fn(&Secret) -> bool) -> Vec<Range<usize>> {
        let (bytes, mut spans) = (text.as_bytes(), Vec::<Range<usize>>::new());
        let is_in_word = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        for start in (0..bytes.len().saturating_sub(SHORTEST - 1)).filter(|at| self.starts[start_of(&bytes[*at..])]) {
            // A value that `rest` begins with sorts before it, and so does all between them.
            let mut rest = &bytes[start..];
            while rest.len() >= SHORTEST
                && let Some((value, secret)) =
                    self.values.range::<[u8], _>((Bound::Unbounded, Bound::Included(rest))).next_back()
            {
                let shared = value.iter().zip(rest).take_while(|(a, b)| a == b).count();
                let end = start + shared;
                let is_cut = shared >= SHORTEST_START && bytes[end..].starts_with("…".as_bytes());
                let is_word = !is_in_word(start.checked_sub(1)) && !is_in_word(Some(end));
                if (shared == value.len() || is_cut) && (secret.is_distinctive || is_word) && counts(secret) {
                    spans.push(start..end);
                    break;
                }
                rest = &rest[..shared.min(value.len() - 1)];
            }
        }
        spans
    }
}

/// The characters of base64 that only `text` decides, if `offset` bytes of its first group come before it.
fn within_base64(text: &str, offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode(" ".repeat(offset) + text);
    encoded.get((offset * 4).div_ceil(3)..(offset + text.len()) * 4 / 3).unwrap_or_default().to_owned()
}

fn start_of(bytes: &[u8]) -> usize {
    usize::from(u16::from_be_bytes([bytes[0], bytes[1]]))
}

fn is_worth_knowing(value: &str) -> bool {
    (SHORTEST..=LONGEST).contains(&value.len())
        && !PLACEHOLDERS.split(' ').any(|word| value.eq_ignore_ascii_case(word))
        && !value.contains(marks::STARS)
}

fn is_distinctive(value: &str) -> bool {
    let is_odd = |byte: u8| !byte.is_ascii_alphabetic() && !b"_-./ ".contains(&byte);
    let has_both_cases = value.contains(char::is_lowercase) && value.chars().skip(1).any(char::is_uppercase);
    let is_no_word = value.len() >= 6 && (has_both_cases || value.bytes().any(is_odd));
    value.contains(char::is_alphabetic) && (value.len() >= LONG || is_no_word)
}

fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

/// Whether a part of an address is a short word, a version or a date.
fn is_plain(part: &str) -> bool {
    let is_number = |text: &str| text.len() <= 10 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
    let version = part.strip_prefix('v').unwrap_or(part).replace("beta", "").replace("alpha", "");
    is_number(&version) || part.len() <= 10 && part.bytes().all(|byte| byte.is_ascii_lowercase())
}
