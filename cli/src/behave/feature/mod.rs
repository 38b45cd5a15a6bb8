//! Feature files: finding them, and reading their scenarios.

mod lines;
mod parse;

use std::fs;
use std::path::{Path, PathBuf};

use super::tags::Tag;
use super::{Written, mistake};
use crate::error::{Error, Result};
use crate::files::decode_text;
use crate::model::Location;

const MAX_BYTES: u64 = 1 << 20;
const GIVE_A_PATH: &str = "give a `.feature` file, or a folder that holds some";

/// A feature file to run.
pub(crate) struct Source {
    path: PathBuf,
    /// The lines that pick its scenarios. None for all of them.
    lines: Option<Vec<u32>>,
}

/// One scenario, or one row of an outline, with everything that it inherits.
pub(super) struct Example {
    pub name: String,
    /// The name of the rule that it stands under. Empty if there is none.
    rule: String,
    pub location: Location,
    /// The lines that pick it: its own, its steps', and those of the headings above it.
    lines: Vec<u32>,
    pub tags: Vec<Tag>,
    pub steps: Vec<Written>,
    /// How many of the first steps come from backgrounds.
    pub inherited: usize,
}

impl Source {
    /// The files that these `FILE`, `FILE:LINE` and `FOLDER` arguments name, each once.
    pub fn find(arguments: &[PathBuf]) -> Result<Vec<Self>> {
        let mut sources: Vec<(PathBuf, Self)> = Vec::new();
        for argument in arguments {
            let numbered = argument.to_str().filter(|_| !argument.exists()).and_then(|text| text.rsplit_once(':'));
            let numbered = numbered.and_then(|(path, line)| Some((Path::new(path), Some(line.parse().ok()?))));
            let (path, line) = numbered.filter(|(path, _)| path.is_file()).unwrap_or((argument, None));
            let mut files = Vec::new();
            collect(path, &mut Vec::new(), &mut files)?;
            if files.is_empty() {
                return Err(Error::new(format!("`{}` holds no feature file", path.display()), GIVE_A_PATH));
            }
            for path in files {
                let real = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
                match sources.iter_mut().find(|(known, _)| *known == real) {
                    Some((_, known)) => {
                        known.lines = known.lines.take().zip(line).map(|(lines, line)| [lines, vec![line]].concat());
                    }
                    None => sources.push((real, Self { path, lines: line.map(|line| vec![line]) })),
                }
            }
        }
        Ok(sources.into_iter().map(|(_, source)| source).collect())
    }

    pub(super) fn examples(&self) -> Result<Vec<Example>> {
        let file = self.path.display().to_string();
        let mut examples = parse::examples(&file, &self.text(&file)?)?;
        let Some(lines) = &self.lines else { return Ok(examples) };
        if let Some(line) = lines.iter().find(|line| examples.iter().all(|example| !example.lines.contains(line))) {
            let remedy = "give the line of a scenario, of one of its steps, or of a row of its examples";
            return Err(mistake(&Location { file, line: *line }, "there is no scenario on this line", remedy));
        }
        examples.retain(|example| lines.iter().any(|line| example.lines.contains(line)));
        Ok(examples)
    }

    fn text(&self, file: &str) -> Result<String> {
        let mut bytes = Vec::new();
        fs::File::open(&self.path)
            .and_then(|opened| std::io::Read::read_to_end(&mut std::io::Read::take(opened, MAX_BYTES + 1), &mut bytes))
            .map_err(|error| unreadable(&self.path, &error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::new(format!("`{file}` is larger than 1 MiB"), "split it into several features"));
        }
        decode_text(&bytes).filter(|text| !text.contains('\0')).ok_or_else(|| {
            let is_text = |line: &&[u8]| str::from_utf8(line).is_ok_and(|line| !line.contains('\0'));
            let line = bytes.split(|byte| *byte == b'\n').take_while(is_text).count() as u32 + 1;
            mistake(&Location { file: file.to_owned(), line }, "this is not text in UTF-8", "save the file as UTF-8")
        })
    }
}

/// `above` holds the folders that are being walked, so that a link back to one of them ends the walk.
fn collect(path: &Path, above: &mut Vec<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    if !fs::metadata(path).map_err(|error| unreadable(path, &error))?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let real = fs::canonicalize(path).map_err(|error| unreadable(path, &error))?;
    if above.contains(&real) {
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| unreadable(path, &error))?;
    entries.sort();
    above.push(real);
    for entry in entries {
        // Editors and macOS leave hidden files that end in `.feature` too.
        let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !is_hidden && (entry.is_dir() || entry.extension().is_some_and(|end| end.eq_ignore_ascii_case("feature"))) {
            collect(&entry, above, files)?;
        }
    }
    above.pop();
    Ok(())
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::new(format!("`{}` cannot be read: {error}", path.display()), GIVE_A_PATH)
}
