//! Brings a file as somebody saved it into the plain form that the parser reads right, line for line.
//!
//! Doc strings and tags are taken out here: the parser keeps neither the indentation of the one nor the lines of
//! the other.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use crate::behave::mistake;
use crate::behave::tags::Tag;
use crate::error::{Error, Result};
use crate::model::Location;

const FENCES: [&str; 2] = ["\"\"\"", "```"];

#[derive(Default)]
pub(super) struct Lines {
    pub file: String,
    pub language: Option<String>,
    /// Each line without its indentation. Comments and doc strings are empty.
    pub text: Vec<String>,
    /// The doc strings, by the line that they stand under. A table may come in between.
    pub doc_strings: BTreeMap<u32, String>,
    /// The line on which a doc string starts, by the row of a table that it follows.
    after_rows: BTreeMap<u32, u32>,
    /// The tags, which stand in the text as their position here.
    pub tags: Vec<Tag>,
}

impl Lines {
    pub fn read(file: &str, text: &str) -> Result<Self> {
        let text: String = text.replace("\r\n", "\n").replace('\r', "\n").nfc().collect();
        let mut lines = Self { file: file.to_owned(), ..Self::default() };
        let mut rest = text.lines();
        while let Some(written) = rest.next() {
            let (line, location) = (written.trim(), lines.at(lines.text.len() as u32 + 1));
            let plain = match line.chars().next() {
                Some('#') => lines.comment(&line[1..], &location).map(|()| String::new())?,
                Some('@') => lines.tag_line(line, &location)?,
                Some('|') => lines.row(line, &location)?,
                _ if FENCES.iter().any(|fence| line.starts_with(fence)) => {
                    lines.doc_string(written, &mut rest, &location)?;
                    continue;
                }
                _ => single_spaced(line),
            };
            lines.text.push(plain);
        }
        Ok(lines)
    }

    pub fn at(&self, line: u32) -> Location {
        Location { file: self.file.clone(), line }
    }

    /// The lines from `first` on that are not empty, with their numbers.
    pub fn from(&self, first: u32) -> impl Iterator<Item = (u32, &str)> {
        let numbered = (1..).zip(self.text.iter().map(String::as_str));
        numbered.skip(first.saturating_sub(1) as usize).filter(|(_, line)| !line.is_empty())
    }

    fn previous(&self) -> Option<(u32, &str)> {
        self.text.iter().rposition(|line| !line.is_empty()).map(|index| (index as u32 + 1, self.text[index].as_str()))
    }

    /// Fails if a doc string follows the row on this line. Only the last row of a step's table may have one.
    pub fn refuse_doc_string_after(&self, row: u32) -> Result<()> {
        self.after_rows.get(&row).map_or(Ok(()), |line| Err(stray_doc_string(&self.at(*line))))
    }

    fn comment(&mut self, comment: &str, location: &Location) -> Result<()> {
        let header = comment.split_once(':').filter(|(word, _)| word.trim().eq_ignore_ascii_case("language"));
        let Some((_, language)) = header.filter(|_| self.previous().is_none() && self.language.is_none()) else {
            return Ok(());
        };
        let language = language.trim();
        if !gherkin::is_language_supported(language) {
            let cause = format!("`{language}` is no language that Gherkin knows");
            return Err(mistake(location, cause, "give a code such as `en`, `de`, `fr` or `zh-CN`"));
        }
        self.language = Some(language.to_owned());
        Ok(())
    }

    fn tag_line(&mut self, line: &str, location: &Location) -> Result<String> {
        let (mut rest, mut numbered) = (line, Vec::new());
        while !rest.is_empty() && !rest.starts_with('#') {
            // Spaces may stand in parentheses, so that `@xfail` can give its reason in words.
            let mut depth = 0;
            let is_end = |character: char| {
                depth += i32::from(character == '(') - i32::from(character == ')');
                depth <= 0 && (character.is_whitespace() || character == '@')
            };
            let tag = rest.strip_prefix('@').map(|tag| tag.split_at(tag.find(is_end).unwrap_or(tag.len())));
            let Some((text, after)) = tag.filter(|(text, _)| !text.is_empty() && depth <= 0) else {
                let remedy = "start each tag with `@`, and put words in parentheses: `@xfail(why it fails)`";
                return Err(mistake(location, format!("syntax error: `{rest}` is no tag"), remedy));
            };
            numbered.push(format!("@{}", self.tags.len()));
            self.tags.push(Tag { text: text.to_owned(), location: location.clone() });
            rest = after.trim_start();
        }
        Ok(numbered.join(" "))
    }

    /// The parser would drop a row's excess cells, and refuse a backslash that escapes nothing.
    /// It would also refuse text after the last `|`, which Gherkin ignores.
    fn row(&self, line: &str, location: &Location) -> Result<String> {
        let row = cells(line);
        let above = self.previous().filter(|(_, above)| above.starts_with('|'));
        above.map_or(Ok(()), |(number, _)| self.refuse_doc_string_after(number))?;
        let width = above.map(|(_, above)| cells(above).len());
        let lacks_a_cell = row.len() < width.unwrap_or(2);
        if lacks_a_cell && row.last().is_some_and(|rest| !rest.is_empty() && !rest.starts_with('#')) {
            return Err(mistake(location, "syntax error: this row does not end with `|`", "close its last cell"));
        }
        if let Some(width) = width.filter(|width| *width != row.len()) {
            let cause =
                format!("syntax error: this row has {} cell(s), and the one above has {}", row.len() - 1, width - 1);
            return Err(mistake(location, cause, "give every row as many, and write a `|` inside a cell as `\\|`"));
        }
        Ok(format!("| {} |", row[..row.len() - 1].join(" | ")))
    }

    fn doc_string(&mut self, opener: &str, rest: &mut std::str::Lines<'_>, location: &Location) -> Result<()> {
        let fence = &opener.trim_start()[..3];
        let indentation = opener.chars().take_while(|character| character.is_whitespace()).count();
        let escaped: String = fence.chars().flat_map(|character| ['\\', character]).collect();
        let mut content = Vec::new();
        loop {
            let unclosed =
                || mistake(location, "syntax error: this doc string never ends", format!("close it with {fence}"));
            let line = rest.next().ok_or_else(unclosed)?.trim_end();
            if line.trim_start() == fence {
                break;
            }
            // It would be the start of the next one, and the steps in between would be taken for text.
            if line.trim_start().starts_with(fence) {
                let remedy = format!("close it with {fence} alone on a line, or write {escaped} for that text");
                return Err(mistake(location, "syntax error: this doc string runs into another", remedy));
            }
            let margin = line.chars().take(indentation).take_while(|character| character.is_whitespace());
            content.push(line[margin.map(char::len_utf8).sum()..].replace(&escaped, fence));
        }
        if let Some((row, _)) = self.previous().filter(|(_, above)| above.starts_with('|')) {
            self.after_rows.insert(row, location.line);
        }
        let owner = self.text.iter().rposition(|line| !line.is_empty() && !line.starts_with('|'));
        let owner = owner.filter(|index| !self.text[*index].starts_with('@')).map(|index| index as u32 + 1);
        if owner.is_none_or(|line| self.doc_strings.insert(line, content.join("\n")).is_some()) {
            return Err(stray_doc_string(location));
        }
        self.text.resize(self.text.len() + content.len() + 2, String::new());
        Ok(())
    }
}

fn stray_doc_string(location: &Location) -> Error {
    let remedy = "a step takes one doc string, straight under it or under its table";
    mistake(location, "syntax error: this doc string belongs to no step", remedy)
}

/// A row's cells, still escaped, and last whatever follows its final `|`.
fn cells(row: &str) -> Vec<String> {
    let (mut cells, mut cell, mut characters) = (Vec::new(), String::new(), row[1..].chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '|' => cells.push(std::mem::take(&mut cell)),
            '\\' => cell.extend(['\\', characters.next_if(|next| "n|\\".contains(*next)).unwrap_or('\\')]),
            _ => cell.push(character),
        }
    }
    cells.into_iter().chain([cell]).map(|cell| cell.trim().to_owned()).collect()
}

/// One plain space for each run of white space, up to the first quote, so that keywords are recognised.
fn single_spaced(line: &str) -> String {
    let (start, quoted) = line.split_at(line.find(['"', '\'', '“', '„']).unwrap_or(line.len()));
    let gap = if start.ends_with(char::is_whitespace) { " " } else { "" };
    format!("{}{gap}{quoted}", start.split_whitespace().collect::<Vec<_>>().join(" "))
}
