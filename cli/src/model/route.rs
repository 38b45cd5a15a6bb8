//! The names of HTTP requests.

/// More letters than this, with no separator, may be a token.
const LONGEST_WORD: usize = 23;

/// `path` with `{id}` for each segment that has a digit and is no version, so that a new id is no new name.
pub fn route_of(path: &str) -> String {
    let is_version = |segment: &str| {
        let rest = segment.strip_prefix('v').filter(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        rest.is_some_and(|rest| rest.len() <= 8)
    };
    with_ids(path, |segment| segment.contains(|it: char| it.is_ascii_digit()) && !is_version(segment))
}

/// The same for a request that no proxy has seen, so that nothing else keeps a token in its path out of a report.
pub fn unseen_route_of(path: &str) -> String {
    with_ids(&route_of(path), |segment| segment.split(['_', '-', '.', ':']).any(|word| word.len() > LONGEST_WORD))
}

fn with_ids(path: &str, is_id: impl Fn(&str) -> bool) -> String {
    path.split('/').map(|segment| if is_id(segment) { "{id}" } else { segment }).collect::<Vec<_>>().join("/")
}
