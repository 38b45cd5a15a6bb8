//! What a command does, as the server's own table says, and which site it is a call of.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::resp::{Frame, items, text};
use crate::wire::protocols::tables::{cell, family};

/// Redis says which commands block only from version 7 on.
const BLOCKING: [&str; 8] = ["BLPOP", "BRPOP", "BLMOVE", "BLMPOP", "BRPOPLPUSH", "BZPOPMIN", "BZPOPMAX", "BZMPOP"];
/// These have no flag that says so, as what a script does depends on the script, and a message is kept nowhere.
const SCRIPTS: [&str; 3] = ["EVAL", "EVALSHA", "FCALL"];
const MESSAGES: [&str; 2] = ["PUBLISH", "SPUBLISH"];
/// What a client may have to send before it is allowed to ask for the table.
pub const LOGINS: [&str; 2] = ["AUTH", "HELLO"];
/// The commands that are no site even where the server keeps its table to itself.
const HOUSEKEEPING: [&str; 10] =
    ["AUTH", "HELLO", "PING", "CLIENT", "SELECT", "INFO", "MULTI", "WATCH", "UNWATCH", "QUIT"];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Role {
    Other,
    Read,
    Write,
}

/// By its name in capitals, or `NAME|SUBCOMMAND`: each command's role, and the position of its first key.
#[derive(Default)]
pub struct Table(HashMap<String, (Role, usize)>);

impl Table {
    /// Reads the reply to `COMMAND`.
    pub fn of(reply: &Frame) -> Self {
        let subcommands = items(reply).iter().flat_map(|command| items(command).get(9).map(items).unwrap_or_default());
        let entry = |command: &Frame| {
            let [name, _, flags, Frame::Integer(first_key), ..] = items(command) else { return None };
            let has = |flag: &str| items(flags).iter().any(|own| text(own) == flag.as_bytes());
            let role = [("write", Role::Write), ("readonly", Role::Read)].into_iter().find(|(flag, _)| has(flag));
            Some((capitals(text(name)), (role.map_or(Role::Other, |it| it.1), *first_key as usize)))
        };
        Self(items(reply).iter().chain(subcommands).filter_map(entry).collect())
    }
}

fn capitals(word: &[u8]) -> String {
    String::from_utf8_lossy(word).to_ascii_uppercase()
}

pub struct Command {
    /// In capitals.
    pub name: String,
    pub words: Vec<Vec<u8>>,
    pub role: Role,
    key: Option<usize>,
}

impl Command {
    pub fn of(words: Vec<Vec<u8>>, table: &Table) -> Self {
        let word = |position: usize| capitals(words.get(position).map_or(&[], |word| &word[..word.len().min(32)]));
        let name = word(0);
        let listed = table.0.get(&format!("{name}|{}", word(1))).or(table.0.get(&name)).copied();
        let script_key = if word(2) == "0" { 0 } else { 3 };
        let (role, key) = match (&*name, listed) {
            (name, _) if SCRIPTS.contains(&name) => (Role::Write, script_key),
            (name, _) if name.strip_suffix("_RO").is_some_and(|it| SCRIPTS.contains(&it)) => (Role::Read, script_key),
            (name, _) if MESSAGES.contains(&name) => (Role::Write, 1),
            ("XREAD" | "XREADGROUP", Some((role, _))) => {
                (role, (0..words.len()).find(|position| word(*position) == "STREAMS").map_or(0, |it| it + 1))
            }
            (_, Some(listed)) => listed,
            (name, None) if table.0.is_empty() && !HOUSEKEEPING.contains(&name) => (Role::Write, 1),
            _ => (Role::Other, 0),
        };
        Self { name, key: Some(key).filter(|key| (1..words.len()).contains(key)), words, role }
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.iter().skip(1).any(|own| own.eq_ignore_ascii_case(word.as_bytes()))
    }

    pub fn may_block(&self) -> bool {
        BLOCKING.contains(&&*self.name) || (self.name.starts_with("XREAD") && self.has("BLOCK"))
    }

    pub fn is_message(&self) -> bool {
        MESSAGES.contains(&&*self.name)
    }

    /// Such as `SET lock:{id}`. A script has one name, whether it is sent whole or by its digest.
    pub fn site(&self) -> String {
        let verb = self.name.replace("EVALSHA", "EVAL");
        let Some(key) = self.key.map(|position| family(&String::from_utf8_lossy(&self.words[position]))) else {
            return verb;
        };
        let characters: Vec<char> = key.chars().filter(|it| !it.is_control()).take(80).collect();
        let words = characters.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric());
        let steady =
            |word: &[char]| if word.iter().any(char::is_ascii_digit) { "{id}".into() } else { String::from_iter(word) };
        format!("{verb} {}", words.map(steady).collect::<String>())
    }

    /// All its words but the first, and but a script's text.
    pub fn arguments(&self) -> Json {
        let skipped = if self.name.starts_with("EVAL") { 2 } else { 1 };
        self.words
            .iter()
            .skip(skipped)
            .map(|word| serde_json::from_slice(word).ok().filter(Json::is_object).unwrap_or_else(|| cell(word)))
            .collect()
    }
}
