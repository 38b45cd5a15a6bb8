//! Points at the part in which two values differ.

use std::borrow::Cow;

use super::brief;
use crate::model::{FaultKind, Recording, Value, wording};

/// Of a text, this much is shown on either side of the part that differs.
const CONTEXT_CHARS: usize = 24;

/// A `value` of `recording` in the words that its model first used, as other words are no change.
pub(super) fn as_first_worded<'a>(recording: &Recording, value: &'a Value) -> Cow<'a, Value> {
    match recording.operations.iter().any(|call| call.suffered(FaultKind::Reworded)) {
        true => Cow::Owned(wording::unworded_value(value)),
        false => Cow::Borrowed(value),
    }
}

/// The path to the first part of the value `name` that differs, and that part of each. None if they are equal.
pub(super) fn contrast(name: &str, before: &Value, now: &Value) -> Option<(String, String)> {
    if before == now {
        return None;
    }
    let has_fields = before.fields().next().is_some() && now.fields().next().is_some();
    let mut fields = before.fields().chain(now.fields()).map(|(field, _)| field).filter(|_| has_fields);
    let in_field = fields.find_map(|field| contrast(&format!("{name}.{field}"), &before[field], &now[field]));
    let in_item = || {
        let (before, now) = before.as_list().zip(now.as_list()).filter(|(before, now)| before.len() == now.len())?;
        (0..now.len()).find_map(|position| contrast(&format!("{name}[{position}]"), &before[position], &now[position]))
    };
    in_field.or_else(in_item).or_else(|| {
        let [before, now] = match before.as_str().zip(now.as_str()) {
            Some((before, now)) => mark(before, now),
            None => [brief(before), brief(now)],
        };
        Some((name.to_owned(), format!("{before}, then {now}")))
    })
}

/// Each text in quotes, with brackets around the words that differ if they have others in common.
fn mark(before: &str, now: &str) -> [String; 2] {
    let words = |text: &str| -> Vec<String> {
        let characters: Vec<char> = text.chars().collect();
        characters.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric()).map(String::from_iter).collect()
    };
    let (before, now) = (words(before), words(now));
    let head = before.iter().zip(&now).take_while(|(a, b)| a == b).count();
    let tail = before[head..].iter().rev().zip(now[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    [before, now].map(|words| {
        let [start, middle, end] =
            [0..head, head..words.len() - tail, words.len() - tail..words.len()].map(|it| words[it].concat());
        if head + tail == 0 {
            return brief(&format!("{middle:?}"));
        }
        let skipped = start.chars().count().saturating_sub(CONTEXT_CHARS);
        let start: String = (skipped > 0).then_some('…').into_iter().chain(start.chars().skip(skipped)).collect();
        let end: String = end.chars().take(CONTEXT_CHARS).chain(end.chars().nth(CONTEXT_CHARS).map(|_| '…')).collect();
        format!("{:?}", format!("{start}[{}]{end}", brief(&middle)))
    })
}
