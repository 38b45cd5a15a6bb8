//! The names of HTTP requests.

/// A segment of this many letters and no separator is no word, but an id or a token.
const LONGEST_WORD: usize = 23;

/// `path` with `{id}` for each segment that is an id or a secret, so that a new id is no new name.
pub fn route_of(path: &str) -> String {
    let is_version = |segment: &str| {
        let rest = segment.strip_prefix('v').filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        rest.is_some_and(|rest| rest.len() <= 8)
    };
    let is_id = |segment: &str| {
        let has_digit = segment.contains(|it: char| it.is_ascii_digit());
        (has_digit && !is_version(segment)) || segment.split(['_', '-', '.', ':']).any(|it| it.len() > LONGEST_WORD)
    };
    path.split('/').map(|segment| if is_id(segment) { "{id}" } else { segment }).collect::<Vec<_>>().join("/")
}
