//! A folder's files, as tables. Each family of names is one, and an SQLite file is a group of its own.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::Value as Json;

use crate::text::fits;
use crate::wire::protocols::content::MAX_BODY_BYTES;
use crate::wire::protocols::tables::{self, Row, Tables, cell, columns, family};

const SQLITE: &[u8] = b"SQLite format 3\0";
/// The files beside a database that are a part of it.
const JOURNALS: [&str; 3] = ["-wal", "-journal", "-shm"];

/// The rows of each table.
type Rows = BTreeMap<String, Vec<Row>>;

pub(super) fn read(folder: &Path, ignored: &[&str]) -> Result<Tables, Box<dyn Error>> {
    let (mut plain, mut databases) = (Rows::new(), BTreeMap::<String, Rows>::new());
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let path = entry.path().to_string_lossy();
        let name = family(&entry.path().strip_prefix(folder)?.to_string_lossy());
        let Some(file) = File::open(entry.path()).ok().filter(|_| !ignored.iter().any(|it| fits(it, &name))) else {
            continue;
        };
        let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
        file.take(MAX_BODY_BYTES as u64).read_to_end(&mut bytes)?;
        // A journal is not text, or is empty.
        let may_be_journal = bytes.is_empty() || bytes.contains(&0);
        if may_be_journal && JOURNALS.iter().any(|end| path.strip_suffix(end).is_some_and(may_be_database)) {
            continue;
        } else if bytes.starts_with(SQLITE) {
            let tables = databases.entry(name).or_default();
            for (table, rows) in read_database(&path, folder).map_err(|cause| format!("{path}: {cause}"))? {
                tables.entry(table).or_default().extend(rows);
            }
            continue;
        }
        // A log whose lines have the time differs in every run, but not in their number.
        let mut row = columns("content", &bytes);
        row.extend(str::from_utf8(&bytes).ok().map(|text| ("lines".to_owned(), text.lines().count().into())));
        row.extend((size > bytes.len() as u64).then(|| ("bytes".to_owned(), size.into())));
        plain.entry(name).or_default().push(row);
    }
    Ok(databases.into_iter().map(|(name, it)| (name, tables::of(it).into())).chain(tables::of(plain)).collect())
}

/// A database is empty until its first commit.
fn may_be_database(path: &str) -> bool {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(SQLITE.len() as u64).read_to_end(&mut start)).is_ok()
        && SQLITE.starts_with(&start)
}

/// Reads a copy, as a process may still hold a lock, or may have left a journal to roll back.
fn read_database(path: &str, beside: &Path) -> Result<Rows, Box<dyn Error>> {
    let folder = tempfile::tempdir_in(beside.parent().unwrap_or(beside))?;
    fs::copy(path, folder.path().join("copy"))?;
    JOURNALS[..2]
        .iter()
        .for_each(|end| drop(fs::copy(format!("{path}{end}"), folder.path().join(format!("copy{end}")))));
    let database = Connection::open(folder.path().join("copy"))?;
    // A virtual table has no page of its own, and keeps its rows in others.
    let mut names = database.prepare(r"SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'")?;
    let mut all = BTreeMap::new();
    for name in names.query_map([], |row| row.get::<_, String>(0))?.collect::<Result<Vec<_>, _>>()? {
        let mut query = database.prepare(&format!("SELECT * FROM \"{}\"", name.replace('"', "\"\"")))?;
        let fields: Vec<String> = query.column_names().into_iter().map(str::to_owned).collect();
        let read_row = |row: &rusqlite::Row<'_>| {
            let cells = fields.iter().enumerate().map(|(position, field)| match row.get_ref_unwrap(position) {
                ValueRef::Text(text) => columns(field, text),
                ValueRef::Blob(bytes) => Row::from([(field.clone(), cell(bytes))]),
                ValueRef::Integer(number) => Row::from([(field.clone(), number.into())]),
                ValueRef::Real(number) => Row::from([(field.clone(), number.into())]),
                ValueRef::Null => Row::from([(field.clone(), Json::Null)]),
            });
            Ok(cells.flatten().collect::<Row>())
        };
        all.insert(name, query.query_map([], read_row)?.collect::<Result<_, _>>()?);
    }
    Ok(all)
}
