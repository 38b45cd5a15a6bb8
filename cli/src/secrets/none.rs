//! What stands in for this module in a build without wires, which sees no secrets.

use std::borrow::Cow;

use crate::model::Recording;
use crate::text::quoted;

pub(crate) fn for_output(text: &str) -> Cow<'_, str> {
    text.into()
}

pub(crate) fn renew(_: &mut Recording, _: &Recording) -> usize {
    0
}

pub(crate) fn shell_words(words: &[String]) -> String {
    words.iter().map(|word| format!(" {}", quoted(word))).collect()
}
