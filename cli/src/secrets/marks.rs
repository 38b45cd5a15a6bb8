//! What stands in a secret's place: `***`, four digits that name a key, and twelve of the secret's hash under that key.
//!
//! The key is the user's own and is in no report, so nobody who has a report can try guesses against a mark.

use std::ops::Range;
use std::sync::LazyLock;

use siphasher::sip::SipHasher24;

use super::{is_command, store};

pub const STARS: &str = "***";
const KEY_DIGITS: usize = 4;
const DIGITS: usize = 16;

static HASHER: LazyLock<SipHasher24> = LazyLock::new(|| {
    let fresh = store::random();
    let stored = fresh.and_then(|fresh| store::keep("key", &fresh).ok()).and_then(|(_, key)| key.try_into().ok());
    // With nowhere to keep a key, a harness's processes could not agree on a random one.
    SipHasher24::new_with_key(&stored.or(fresh.filter(|_| is_command())).unwrap_or_default())
});

pub fn mark(secret: &str) -> String {
    // No text has this byte.
    format!("{STARS}{:04x}{:012x}", HASHER.hash(&[0xff]) >> 48, HASHER.hash(secret.as_bytes()) >> 16)
}

/// Where the marks in `text` are. The first release wrote the stars alone.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_hash = |digits: &str| digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.match_indices(STARS).map(move |(start, _)| {
        let end = start + STARS.len();
        start..if text.get(end..end + DIGITS).is_some_and(is_hash) { end + DIGITS } else { end }
    })
}

/// What names the key of a mark, if it has one.
pub fn key_of(mark: &str) -> Option<&str> {
    mark.get(STARS.len()..STARS.len() + KEY_DIGITS)
}
