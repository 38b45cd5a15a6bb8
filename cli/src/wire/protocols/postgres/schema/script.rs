//! The part of one file that is to run. Lines that are left out stay as blank ones, so errors name the right line.

use std::path::Path;

use crate::files::decode_text;
use crate::sql::tokens;
use crate::wire::protocols::postgres::guard::fits_a_transaction;
use crate::wire::protocols::postgres::sql::{from_bytes, to_bytes};

/// How the comments begin that start a migration's halves: those of goose, sql-migrate, dbmate, Play, MyBatis and tern.
const UP: [&str; 4] = ["+goose up", "+migrate up", "migrate:up", "!ups"];
const DOWN: [&str; 6] =
    ["+goose down", "+migrate down", "migrate:down", "!downs", "//@undo", "create above / drop below"];
/// pg_dump writes these, and an older psql or server than it refuses them.
const NEWER: [&str; 3] = ["\\restrict ", "\\unrestrict ", "SET transaction_timeout = 0;"];

pub struct Script {
    /// What an error calls it.
    pub name: String,
    pub text: String,
    /// Whether `text` has a character for each byte, as the file is not Unicode. A dump then names its encoding itself.
    pub is_raw: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Half {
    Up,
    Down,
}

impl Script {
    pub fn of_text(text: &str) -> Self {
        let text = upward(text.trim_start_matches('\u{feff}')).join("\n");
        Self { name: "the schema".to_owned(), text, is_raw: false }
    }

    /// Reads the file at `path`, which is named from `folder`.
    pub fn read(path: &Path, folder: &Path) -> Result<Self, String> {
        let name = path.strip_prefix(folder).unwrap_or(path).display().to_string();
        let bytes = std::fs::read(path).map_err(|error| format!("`{name}` cannot be read: {error}"))?;
        let (is_raw, text) = decode_text(&bytes).map_or_else(|| (true, from_bytes(&bytes)), |text| (false, text));
        if text.contains('\0') {
            return Err(format!(
                "`{name}` is not text. Load an archive with a command, as in \
                 `schema = {{ run = \"pg_restore -d $PGDATABASE {name}\" }}`"
            ));
        }
        let text = text.replace("\r\n", "\n");
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
        let line = |(index, line): (usize, &str)| {
            for_psql(line, path.parent().unwrap_or(folder)).map_err(|cause| format!("{name}:{}: {cause}", index + 1))
        };
        let lines = upward(&text).into_iter().enumerate().map(line).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { text: lines.join("\n"), name, is_raw })
    }

    pub fn bytes(&self) -> Vec<u8> {
        if self.is_raw { to_bytes(&self.text).collect() } else { self.text.clone().into_bytes() }
    }

    /// The number of the first line that only psql can read: a command, the end of a dump's data, or one in another
    /// encoding.
    pub fn first_psql_line(&self) -> Option<usize> {
        let command = tokens(&self.text).find(|(token, _)| token == "\\").map(|(_, place)| place.start);
        let at = command.or_else(|| self.text.find(|it: char| self.is_raw && !it.is_ascii()))?;
        Some(self.text[..at].matches('\n').count() + 1)
    }

    /// What goes before and after it. Migration tools run a file in one transaction if they can, and psql does not.
    pub fn transaction(&self) -> [&'static str; 2] {
        // A quote in a dump's data may hide its end from the search for psql's commands.
        let is_for_psql = self.text.contains("\n\\.\n") || self.first_psql_line().is_some();
        if !is_for_psql && fits_a_transaction(&self.text) { ["BEGIN;", "COMMIT;"] } else { ["", ""] }
    }
}

/// The lines of `text`, with blank ones for the half that undoes it.
fn upward(text: &str) -> Vec<&str> {
    let (mut half, mut has_begun) = (Half::Up, false);
    let keep = |line: &str| {
        let mark = mark(line, has_begun);
        (half, has_begun) = (mark.unwrap_or(half), has_begun || mark.is_some());
        half == Half::Up && mark.is_none() && !NEWER.iter().any(|start| line.starts_with(start))
    };
    let kept: Vec<bool> = text.split('\n').map(keep).collect();
    text.split('\n').zip(kept).map(|(line, is_kept)| if is_kept { line } else { "" }).collect()
}

/// The half that `line` starts. A plain `-- Down` may be any comment, so it counts only after an `-- Up`.
fn mark(line: &str, has_begun: bool) -> Option<Half> {
    let comment = line.trim_start().trim_start_matches("# ").strip_prefix("--")?.trim_start_matches('-');
    let comment = comment.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    match comment.trim_matches([' ', '-', '=']).trim_end_matches(" migration") {
        "up" => Some(Half::Up),
        "down" if has_begun => Some(Half::Down),
        _ if UP.iter().any(|start| comment.starts_with(start)) => Some(Half::Up),
        _ => DOWN.iter().any(|start| comment.starts_with(start)).then_some(Half::Down),
    }
}

/// `line` as psql is to read it from a copy of the file, whose original is in `folder`.
fn for_psql(line: &str, folder: &Path) -> Result<String, &'static str> {
    let Some((command, rest)) = line.trim_start().split_once([' ', '\t']) else { return Ok(line.to_owned()) };
    let rest = rest.trim();
    match command {
        "\\ir" | "\\include_relative" if !rest.trim_start_matches('\'').starts_with('/') => {
            let folder = std::path::absolute(folder).unwrap_or_default().display().to_string();
            let folder = folder.replace('\\', r"\\").replace('\'', r"\'");
            // psql joins a quoted text to what follows it.
            Ok(match rest.strip_prefix('\'') {
                Some(rest) => format!("\\ir '{folder}/{rest}"),
                None => format!("\\ir '{folder}/'{rest}"),
            })
        }
        "\\c" | "\\connect" => {
            let arguments = rest.split_whitespace().filter(|word| !word.starts_with("-reuse-previous=on")).count();
            let has_server = ["://", "host=", "hostaddr=", "port=", "service="].iter().any(|sign| rest.contains(sign));
            if has_server || arguments > 2 {
                return Err("this connects to a server by its address, which leads out of the schema's own database. \
                            Name only a database, or take it out");
            }
            Ok(line.to_owned())
        }
        _ => Ok(line.to_owned()),
    }
}
