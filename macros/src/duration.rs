//! Durations such as `"24h"` and `"1m 30s"`, read here so that a production build needs no crate for it.

use std::time::Duration;

use proc_macro2::TokenStream;
use syn::{Error, LitStr, Result};

const UNITS: &[(&[&str], Duration)] = &[
    (&["ns"], Duration::from_nanos(1)),
    (&["us", "µs"], Duration::from_micros(1)),
    (&["ms"], Duration::from_millis(1)),
    (&["s", "sec", "secs", "second", "seconds"], Duration::from_secs(1)),
    (&["m", "min", "mins", "minute", "minutes"], Duration::from_secs(60)),
    (&["h", "hr", "hrs", "hour", "hours"], Duration::from_secs(3600)),
    (&["d", "day", "days"], Duration::from_secs(86_400)),
    (&["w", "week", "weeks"], Duration::from_secs(7 * 86_400)),
];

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
    let mut rest = text.trim();
    let mut total = None::<Duration>;
    while !rest.is_empty() {
        let number: f64 = take(&mut rest, |c| c.is_ascii_digit() || c == '.').parse().ok()?;
        let name = take(&mut rest, char::is_alphabetic);
        let (_, unit) = UNITS.iter().find(|(names, _)| names.contains(&name))?;
        let part = Duration::try_from_secs_f64(unit.as_secs_f64() * number).unwrap_or(Duration::MAX);
        total = Some(total.unwrap_or_default().saturating_add(part));
    }
    total
}

fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = left.trim_start();
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_durations_are_refused() {
        for text in ["", " ", "24", "h", "-1s", "1.2.3s", "1 fortnight", "1h30", "1M", "1s,", "١s"] {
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
    fn huge_durations_do_not_wrap() {
        assert!(read("99999999999999999999999w 1s").unwrap() > LONGEST);
    }
}
