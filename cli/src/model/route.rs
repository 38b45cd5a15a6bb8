//! The names of HTTP requests, and what their statuses mean.

/// More letters than this, with no separator, may be a token.
const LONGEST_WORD: usize = 23;

/// Whether a reply with this status says that its request took effect. A form's handler ends with 302 or 303.
pub fn is_applied_status(status: u16) -> bool {
    matches!(status, 200..300 | 302 | 303)
}

/// `path` with `{id}` for each segment that looks made up at random or by a counter, so that a new id is no new name.
pub fn route_of(path: &str) -> String {
    let is_version = |segment: &str| {
        let rest = segment.strip_prefix('v').filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        rest.is_some_and(|rest| rest.len() <= 8)
    };
    let has_digit = |segment: &str| segment.contains(|it: char| it.is_ascii_digit());
    with_ids(path, |segment| if has_digit(segment) { !is_version(segment) } else { is_random_letters(segment) })
}

/// Whether it has capitals after a prefix, as `cus_NffrFeUfNV` does, or too many of them for words in camel case.
pub fn is_random_letters(segment: &str) -> bool {
    let capitals = |text: &str| text.bytes().filter(u8::is_ascii_uppercase).count();
    let is_prefixed = |(prefix, rest): (&str, &str)| capitals(prefix) == 0 && rest.len() >= 8 && capitals(rest) > 0;
    segment.rsplit_once('_').is_some_and(is_prefixed)
        || (segment.len() >= 14 && 10 * capitals(segment) >= 3 * segment.len())
}

/// The same for a request that no proxy has seen, so that nothing else keeps a token in its path out of a report.
pub fn unseen_route_of(path: &str) -> String {
    with_ids(&route_of(path), |segment| segment.split(['_', '-', '.', ':']).any(|word| word.len() > LONGEST_WORD))
}

fn with_ids(path: &str, is_id: impl Fn(&str) -> bool) -> String {
    path.split('/').map(|segment| if is_id(segment) { "{id}" } else { segment }).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_id_needs_no_digit() {
        for id in ["cus_NffrFeUfNVxHib", "cus_abcdefghijklmN", "cs_test_aBcDeFgH", "kQzXwBnMcVpLrTsYdGhJ", "17"] {
            assert_eq!(super::route_of(&format!("/v1/{id}/pay")), "/v1/{id}/pay");
        }
        for word in ["payment_intents", "chat.postMessage", "getUploadURLExternal", "Messages.json", "batchWriteItems"]
        {
            assert_eq!(super::route_of(word), word);
        }
    }
}
