//! Where output meets the secrets that the wires have seen. Without wires there are none.

#[cfg(all(feature = "wire", unix))]
pub(crate) use crate::wire::secrets::{for_output, renew, shell_words};

#[cfg(not(all(feature = "wire", unix)))]
pub(crate) fn for_output(text: &str) -> std::borrow::Cow<'_, str> {
    text.into()
}

#[cfg(not(all(feature = "wire", unix)))]
pub(crate) fn renew(_: &mut crate::model::Recording, _: &crate::model::Recording) -> usize {
    0
}

#[cfg(not(all(feature = "wire", unix)))]
pub(crate) fn shell_words(words: &[String]) -> String {
    words.iter().map(|word| format!(" {}", crate::launch::quoted(word))).collect()
}
