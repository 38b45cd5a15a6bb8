//! Spells a command for a shell so that it works when pasted, and holds no secret.

use std::ops::Range;

use super::{is_command, known, mark, marks, merged, spans, store, text};
use crate::text::quoted;

/// Each of `words` after a space. A secret is read from the variable that has it, or else from a file that is made.
pub fn shell_words(words: &[String]) -> String {
    let mut line = String::new();
    for (flag, word) in [&String::new()].into_iter().chain(words).zip(words) {
        line.push(' ');
        let mut found = if is_command() { spans(word, usize::MAX) } else { Vec::new() };
        found.extend(text::of_flag(flag, word).filter(|_| is_command()).map(|(span, _)| span));
        let mut done = 0;
        for span in merged(word, found) {
            // A shell drops the last line breaks of what a command prints.
            let start = span.start.max(done).min(span.end);
            let span = start..start + word[start..span.end].trim_end_matches('\n').len();
            if span.is_empty() {
                continue;
            }
            let (span, source) = variable(word, done, &span).unwrap_or_else(|| (span.clone(), file(&word[span])));
            line.extend((done < span.start).then(|| quoted(&word[done..span.start])));
            line += &format!("\"{source}\"");
            done = span.end;
        }
        line.extend((done < word.len() || word.is_empty()).then(|| quoted(&word[done..])));
    }
    line
}

/// The variable with the shortest value that `word` has around `span` and after `from`, and where that is.
fn variable(word: &str, from: usize, span: &Range<usize>) -> Option<(Range<usize>, String)> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let is_name = |name: &str| {
        name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
    };
    let candidates = variables.filter(|(name, _)| is_name(name)).filter_map(|(name, value)| {
        let mut places = word.match_indices(&value).map(|(start, _)| start..start + value.len());
        let place = places.find(|place| (from..=span.start).contains(&place.start) && span.end <= place.end)?;
        // A short secret may equal any variable by chance, whose name would then give it away.
        let is_telling =
            value.len() >= 8 || known::read().get(&value).is_some_and(|it| it.variable.as_ref() == Some(&name));
        is_telling.then_some((place, name))
    });
    let (place, name) = candidates.min_by_key(|(place, name)| (place.len(), name.clone()))?;
    Some((place, format!("${name}")))
}

fn file(secret: &str) -> String {
    let mark = mark(secret);
    let name = mark.trim_start_matches(marks::STARS);
    match store::keep(&format!("arguments/{name}"), secret.as_bytes()) {
        Ok((path, _)) => format!("$(cat {})", quoted(&path.to_string_lossy())),
        // The shell then stops, and says what it needs.
        Err(_) => format!("${{SECRET_{name}:?set this to the secret that was given here}}"),
    }
}
