//! Durations such as `"24h"` and `"1m 30s"`, in the grammar that the flags and scenario text have too.

use std::time::Duration;

use proc_macro2::TokenStream;
use syn::{Error, LitStr, Result};

/// A scenario adds several of these to its clock, which must not overflow.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

pub fn parse(text: &LitStr) -> Result<Duration> {
    match read(&text.value()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(Error::new(text.span(), "a duration can be at most \"3650d\"")),
        None => Err(Error::new(text.span(), "expected a duration, such as \"500ms\", \"1m 30s\", \"24h\" or \"7d\"")),
    }
}

pub fn expand(duration: Duration, private: &TokenStream) -> TokenStream {
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    emit!(#private::Duration::new(#seconds, #nanos))
}

fn read(text: &str) -> Option<Duration> {
    match humantime::parse_duration(text) {
        Err(_) if text.contains('.') => read_loose_fractions(text),
        Err(humantime::DurationError::NumberOverflow) => Some(Duration::MAX),
        duration => duration.ok(),
    }
}

/// Programs for the first release may say `".5s"` or `"0.001h"`, which humantime refuses, and must keep compiling.
fn read_loose_fractions(text: &str) -> Option<Duration> {
    let characters: Vec<char> = text.trim().chars().collect();
    let mut parts = characters.chunk_by(|a, b| !a.is_alphabetic() || b.is_alphabetic()).map(String::from_iter);
    parts.try_fold(Duration::ZERO, |total, part| {
        let (number, unit) = part.split_at(part.find(char::is_alphabetic)?);
        let unit = humantime::parse_duration(&format!("1{unit}")).ok()?;
        total.checked_add(Duration::try_from_secs_f64(unit.as_secs_f64() * number.trim().parse::<f64>().ok()?).ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_durations_are_refused() {
        for text in ["", " ", "24", "h", "-1s", "1.2.3s", "1 fortnight", "1h30", "-1.5s", "1s,", "١s"] {
            assert_eq!(read(text), None, "{text:?}");
        }
    }

    #[test]
    fn parts_add_up() {
        for (text, millis) in [("0s", 0), ("250ms", 250), ("1m 30s", 90_000), ("1h30m", 5_400_000), ("1.5 secs", 1500)]
        {
            assert_eq!(read(text), Some(Duration::from_millis(millis)), "{text:?}");
        }
    }

    #[test]
    fn what_the_first_release_read_keeps_its_length() {
        for (text, millis) in
            [(".5s", 500), ("1.m", 60_000), ("1m 0.001h", 63_600), ("2000µs", 2), (" 1 hrs ", 3_600_000)]
        {
            assert_eq!(read(text), Some(Duration::from_millis(millis)), "{text:?}");
        }
    }

    #[test]
    fn huge_durations_do_not_wrap() {
        assert!(read("99999999999999999999999w 1s").unwrap() > LONGEST);
    }
}
