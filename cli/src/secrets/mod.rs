//! Keeps secrets out of what is recorded and printed.
//!
//! A secret is found by its [name](names), by its [shape](shapes), or by being a value that is [known] to be one. It is
//! replaced by a [mark](marks) as it enters a recording, before anything can shorten it. What turns out to be secret
//! only afterwards is taken out by [`for_output`], as a report leaves the process.

mod known;
mod marks;
mod names;
mod replay;
mod shapes;
mod shell;
mod store;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::known::{learn_command, learn_header, learn_text, learn_upstream, spare};
pub(crate) use self::marks::mark;
pub(crate) use self::names::{Place, declare_key, is_secret_field};
pub(crate) use self::replay::renew;
pub(crate) use self::shell::shell_words;
pub(crate) use self::values::{identity, learn, payload, recorded, recorded_text, site_name};
use crate::text::clipped;

/// How much of a text is looked at for an excerpt, so that a secret which begins in that is seen whole.
const EXCERPT_BYTES: usize = 16 << 10;

static IS_COMMAND: AtomicBool = AtomicBool::new(false);

/// Says that this process plays every scenario itself, and so may hide in one what it has learned in another.
pub(crate) fn learn_from_now_on() {
    IS_COMMAND.store(true, Ordering::Relaxed);
}

fn is_command() -> bool {
    IS_COMMAND.load(Ordering::Relaxed)
}

/// Where the secrets in `text` are, going by the values that were known when there were `count` of them.
fn spans(text: &str, count: usize) -> Vec<Range<usize>> {
    let mut spans = known::read().spans(text, |known| known.position < count);
    spans.extend(text::find(text).into_iter().map(|(span, _)| span));
    merged(text, spans)
}

/// `spans` in order, with those that overlap joined, and without those that lie in a mark.
fn merged(text: &str, mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    if !spans.is_empty() {
        let marks: Vec<_> = marks::find(text).collect();
        let is_marked = |span: &Range<usize>| {
            marks.get(marks.partition_point(|mark| mark.end < span.end)).is_some_and(|mark| mark.start <= span.start)
        };
        spans.retain(|span| !is_marked(span));
    }
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    spans
}

/// `text` from `start` on, with what `stand_in` gives for each of the `spans`.
fn replaced(text: &str, mut start: usize, spans: &[Range<usize>], stand_in: impl Fn(&str) -> String) -> String {
    let mut result = String::new();
    for span in spans {
        if span.end > start {
            result += text.get(start..span.start).unwrap_or_default();
            result += &stand_in(&text[span.clone()]);
            start = span.end;
        }
    }
    result + &text[start..]
}

/// The last `length` bytes of `text`, less its secrets. The rest of it shows those that begin earlier.
pub(crate) fn tail(text: &str, length: usize) -> String {
    learn_text(text);
    let start = (text.len().saturating_sub(length)..).find(|at| text.is_char_boundary(*at)).unwrap_or_default();
    replaced(text, start, &spans(text, usize::MAX), mark)
}

/// The start of `text`, less its secrets, in at most `limit` characters.
pub(crate) fn excerpt(text: &[u8], limit: usize) -> String {
    let start = String::from_utf8_lossy(&text[..text.len().min(EXCERPT_BYTES)]);
    clipped(&recorded_text(start.trim()), limit)
}

/// A report, a trace or an error, less the known secrets that cannot be taken for a part of its own form.
pub(crate) fn for_output(text: &str) -> Cow<'_, str> {
    if !is_command() {
        return text.into();
    }
    let spans = merged(text, known::read().spans(text, |known| known.is_distinctive));
    if spans.is_empty() { text.into() } else { replaced(text, 0, &spans, mark).into() }
}
