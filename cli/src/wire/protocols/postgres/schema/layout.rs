//! Which files of a folder are migrations, and their order.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A word in the path of a migration that undoes another, and that which the other has in its place.
const OPPOSITES: [(&str, &str); 6] = [
    ("down", "up"),
    ("downgrade", "upgrade"),
    ("undo", "do"),
    ("rollback", "up"),
    ("rollback", "apply"),
    ("revert", "deploy"),
];
const USE_THE_TOOL: &str = "For another tool's migrations write its command, as in `schema = { run = \"..\" }`";

/// A name in pieces, so that numbers are compared by their value: each is the length and the digits of a number, and
/// the text after it.
type Natural = Vec<(usize, String, String)>;

/// When a file runs, in Flyway's terms.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    BeforeMigrate,
    /// Any file of another tool.
    ByName,
    Versioned(Natural),
    Repeatable(String),
    AfterMigrate,
    /// A file beside Flyway's whose name comes after theirs, such as `seed.sql`.
    Last,
}

/// The file at `path`, or the migrations in the folder there.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if path.join("sqitch.plan").exists() {
        return Err(format!("only Sqitch knows the order of `{}`. {USE_THE_TOOL}", path.display()));
    }
    let is_shown = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(path).min_depth(1).follow_links(true).into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_sql(entry.path()) => {
                found.extend(entry.path().strip_prefix(path).map(Path::to_owned));
            }
            // A link that leads nowhere matters only if it stands for a migration.
            Err(error) if error.path().is_none_or(|it| is_sql(it) || it.is_dir()) => {
                return Err(format!("the schema cannot be read: {error}"));
            }
            _ => {}
        }
    }
    let files = arrange(found);
    if files.is_empty() {
        return Err(format!("`{}` has no `.sql` file to run. {USE_THE_TOOL}", path.display()));
    }
    Ok(files.into_iter().map(|file| path.join(file)).collect())
}

fn is_sql(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// Those of `files` that are to run, in order.
pub(super) fn arrange(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    let all: BTreeSet<Vec<String>> = files.iter().map(|file| words(file)).collect();
    files.retain(|file| !undoes(file, &all));
    let versions = |prefix| files.iter().filter_map(move |file| version(&stem(file), prefix));
    let (baseline, is_flyway) = (versions('B').max(), files.iter().any(|file| stem(file).contains("__")));
    let is_flyway = is_flyway && versions('V').chain(versions('B')).next().is_some();
    let placed = files.into_iter().filter_map(|file| {
        let place = if is_flyway { place(&stem(&file), baseline.as_ref())? } else { Place::ByName };
        Some((place, key(&file), file))
    });
    BTreeSet::from_iter(placed).into_iter().map(|(.., file)| file).collect()
}

fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn words(file: &Path) -> Vec<String> {
    let path = file.with_extension("").to_string_lossy().to_lowercase();
    path.split(|it: char| !it.is_alphanumeric()).map(str::to_owned).collect()
}

/// Whether `file` undoes a migration. A name such as `scale_down.sql` does so only if its opposite is among `all`.
fn undoes(file: &Path, all: &BTreeSet<Vec<String>>) -> bool {
    let (words, path) = (words(file), file.to_string_lossy().to_lowercase());
    let has_opposite = |at: usize, opposite: &str| {
        let has = |middle: &[String]| all.contains(&[&words[..at], middle, &words[at + 1..]].concat());
        // What comes between the number and the last word may differ, as `create` and `drop` do.
        let number = words.iter().position(|word| word.starts_with(|it: char| it.is_ascii_digit()));
        let has_same_number = |other: &Vec<String>| number.is_some_and(|number| other.starts_with(&words[..=number]));
        let mut ending_so = all.iter().filter(|other| other.last().is_some_and(|last| last == opposite));
        has(&[opposite.to_owned()]) || has(&[]) || at + 1 == words.len() && ending_so.any(has_same_number)
    };
    OPPOSITES.iter().any(|(word, opposite)| {
        path.split(['/', '.']).any(|part| part == *word)
            || (0..words.len()).any(|at| words[at] == *word && has_opposite(at, opposite))
    })
}

/// None for a file that Flyway does not run on an empty database. Its newest `baseline` stands for those before it.
fn place(stem: &str, baseline: Option<&Natural>) -> Option<Place> {
    let event = stem.split("__").next().unwrap_or_default();
    let is_callback = |start: &&str| event.strip_prefix(start).is_some_and(|it| it.starts_with(char::is_uppercase));
    match (version(stem, 'V'), version(stem, 'B'), event) {
        (Some(version), ..) => (Some(&version) > baseline).then_some(Place::Versioned(version)),
        (_, Some(version), _) => (Some(&version) == baseline).then_some(Place::Versioned(version)),
        (.., "R") => Some(Place::Repeatable(stem.replace('_', " "))),
        (.., "beforeMigrate" | "beforeEachMigrate") => Some(Place::BeforeMigrate),
        (.., "afterMigrate" | "afterEachMigrate" | "afterMigrateApplied") => Some(Place::AfterMigrate),
        _ if version(stem, 'U').is_some() || ["before", "after"].iter().any(is_callback) => None,
        _ => Some(if stem < "V" { Place::ByName } else { Place::Last }),
    }
}

/// The version in a name such as `V1_2__orders`, if it starts with `prefix`.
fn version(stem: &str, prefix: char) -> Option<Natural> {
    let parts = stem.strip_prefix(prefix)?.split("__").next()?.split(['.', '_']);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    parts.clone().all(is_number).then(|| parts.flat_map(natural).collect())
}

fn key(file: &Path) -> Vec<Natural> {
    let is_diesels = file.ends_with("up.sql");
    let of_name = |name: &std::ffi::OsStr| {
        let name = name.to_string_lossy();
        // Diesel has written its dates both with and without dashes.
        let has_date = is_diesels && name.match_indices('-').map(|(at, _)| at).take(2).eq([4, 7]);
        natural(&if has_date { name.replace('-', "") } else { name.into_owned() })
    };
    file.iter().map(of_name).collect()
}

fn natural(mut name: &str) -> Natural {
    let mut pieces = Vec::new();
    while !name.is_empty() {
        let (digits, rest) = name.split_at(name.find(|it: char| !it.is_ascii_digit()).unwrap_or(name.len()));
        let text;
        (text, name) = rest.split_at(rest.find(|it: char| it.is_ascii_digit()).unwrap_or(rest.len()));
        // A name that starts with a letter comes after all those that start with a number.
        let number = digits.trim_start_matches('0');
        pieces.push((if digits.is_empty() { usize::MAX } else { number.len() }, number.to_owned(), text.to_owned()));
    }
    pieces
}
