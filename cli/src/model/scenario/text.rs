//! The text of a scenario: `fault@place#occurrence[:modifier][=value]`, joined by commas. The words of its variant follow.
//!
//! Saved texts must open in every later release, so this grammar may only grow.

use std::fmt::{self, Write as _};
use std::str::FromStr;
use std::time::Duration;

use super::{BAD_STATUSES, Detail, ON_SOCKETS, Scenario, Side, Step, message_place};
use crate::model::{ErrorClass, FaultKind};

const BASELINE: &str = "baseline";

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.steps.first() {
            Some(first) => write!(f, "{first}")?,
            None => f.write_str(BASELINE)?,
        }
        self.steps.iter().skip(1).try_for_each(|step| write!(f, ",{step}"))?;
        if self.variant.is_usual() { Ok(()) } else { self.variant.fmt(f) }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}#", self.kind, Escaped(&self.place))?;
        match (self.first, self.last) {
            (1, Self::ALWAYS) => f.write_char('*')?,
            (first, Self::ALWAYS) => write!(f, "{first}..")?,
            (first, last) if first == last => write!(f, "{first}")?,
            (first, last) => write!(f, "{first}..{last}")?,
        }
        match self.side {
            Side::Before if !self.kind.has_sides() => {}
            Side::Before => f.write_str(":before")?,
            Side::During(1) => f.write_str(":during")?,
            Side::During(operations) => write!(f, ":during:{operations}")?,
            Side::After => f.write_str(":after")?,
        }
        match &self.detail {
            Detail::None => Ok(()),
            Detail::Class(class) => write!(f, ":{class}"),
            Detail::Position(position) => write!(f, ":{position}"),
            Detail::Delay(delay) => write!(f, "={}", Length(*delay)),
            Detail::Status(status) => write!(f, "={status}"),
            Detail::Label(label) => write!(f, "={}", Escaped(label)),
        }
    }
}

impl From<Scenario> for String {
    fn from(scenario: Scenario) -> Self {
        scenario.to_string()
    }
}

impl TryFrom<String> for Scenario {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Scenario {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut scenario = Self::default();
        let mut words = text.split(',').map(str::trim).peekable();
        words.next_if(|first| *first == BASELINE || text.is_empty());
        for word in words {
            let misread = |cause| format!("in `{word}`: {cause}");
            if !scenario.variant.read(word).map_err(misread)? {
                scenario.steps.push(parse_step(word).map_err(misread)?);
            }
        }
        Ok(scenario)
    }
}

fn parse_step(text: &str) -> Result<Step, String> {
    let (text, value) = split_off(text, '=');
    let (text, position) = split_off(text, '#');
    let (kind, place) = split_off(text, '@');
    let kind = FaultKind::from_name(kind).ok_or_else(|| {
        let names: Vec<_> = FaultKind::ALL.iter().map(|kind| kind.name()).collect();
        format!("`{kind}` is no fault; write FAULT@SITE#N, where FAULT is one of {}", names.join(", "))
    })?;
    let place = match place {
        Some(place) if kind.is_about_message() => match place.trim_start_matches("message").parse() {
            Ok(message @ 1..) => message_place(message),
            _ => return Err(format!("`{kind}` happens to a message; write `{kind}@message1`")),
        },
        None if kind.is_about_message() => message_place(1),
        Some(place) if !place.is_empty() => unescape(place)?,
        _ => return Err(format!("the site is missing; write `{kind}@SITE#1`")),
    };
    let mut step = Step::new(kind, place, 1);

    let mut modifiers = position.into_iter().flat_map(|position| position.split(':'));
    if let Some(occurrences) = modifiers.next() {
        (step.first, step.last) = parse_occurrences(occurrences).ok_or_else(|| {
            format!("`#{occurrences}` names no call; write `#2` for the second, `#1..3` for the first three, or `#*`")
        })?;
    }
    if kind == FaultKind::DuplicateDelivery && step.last == Step::ALWAYS {
        return Err("the duplicates would never end; give their number, as in `#1..3`".to_owned());
    }
    if kind == FaultKind::Reorder && step.last == Step::ALWAYS {
        return Err("the messages might never come; give a number, as in `#1`".to_owned());
    }
    for modifier in modifiers {
        match (modifier, ErrorClass::from_name(modifier), modifier.parse()) {
            ("before", ..) if kind.has_sides() => step.side = Side::Before,
            ("after", ..) if kind.has_sides() => step.side = Side::After,
            ("during", ..) if kind == FaultKind::Crash || ON_SOCKETS.contains(kind) => step.side = Side::During(1),
            (.., Ok(operations @ 1..)) if kind == FaultKind::Crash && step.side == Side::During(1) => {
                step.side = Side::During(operations);
            }
            (_, Some(class), _) if kind.is_error() => step.detail = Detail::Class(class),
            (.., Ok(position @ 1..)) if matches!(kind, FaultKind::Choose | FaultKind::StaleRead) => {
                step.detail = Detail::Position(position);
            }
            _ if kind == FaultKind::Crash => {
                return Err(format!("`crash` takes `:before`, `:during` or `:after`, not `:{modifier}`"));
            }
            _ if kind.has_sides() => return Err(format!("`{kind}` takes `:before` or `:after`, not `:{modifier}`")),
            _ if kind.is_error() => {
                return Err(format!("`{kind}` takes `:retryable`, `:terminal` or `:degraded`, not `:{modifier}`"));
            }
            _ => return Err(format!("`{kind}` does not take `:{modifier}`")),
        }
    }
    match (kind, value) {
        (FaultKind::Choose, Some(label)) => step.detail = Detail::Label(unescape(label)?),
        (FaultKind::Choose, None) if step.detail == Detail::None => {
            return Err("the answer is missing; add `=ANSWER`, or `:2` for the second one".to_owned());
        }
        (FaultKind::Latency, Some(delay)) => {
            let delay = parse_length(delay);
            step.detail = Detail::Delay(delay.ok_or("the length of the stall is no duration; write it like `=30s`")?);
        }
        (FaultKind::BadStatus, Some(status)) => {
            let status = status.parse().ok().filter(|status| BAD_STATUSES.contains(status));
            step.detail =
                Detail::Status(status.ok_or("the status is 429 or 503 with no effect, or 502 or 504 after it")?);
        }
        (_, Some(_)) => return Err(format!("`{kind}` takes no value; only `latency`, `choose` and `bad_status` do")),
        (_, None) => {}
    }
    Ok(step)
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

fn parse_occurrences(text: &str) -> Option<(u32, u32)> {
    let (first, last) = match text.split_once("..") {
        _ if text == "*" => (1, Step::ALWAYS),
        Some((first, "")) => (first.parse().ok()?, Step::ALWAYS),
        Some((first, last)) => (first.parse().ok()?, last.parse().ok()?),
        None => text.parse().ok().map(|only| (only, only))?,
    };
    (1 <= first && first <= last).then_some((first, last))
}

/// A length of time that no sum of waits can overflow with.
pub fn parse_length(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|length| length.as_secs() <= u32::MAX.into())
}

/// A length of time as one word.
pub struct Length(pub Duration);

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

/// Percent-encodes what the grammar uses, and whatever a terminal or a shell could mangle.
pub(super) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if character.is_alphanumeric() || "_-.:/+".contains(character) {
                return f.write_char(character);
            }
            character.encode_utf8(&mut [0; 4]).bytes().try_for_each(|byte| write!(f, "%{byte:02X}"))
        })
    }
}

pub(super) fn unescape(text: &str) -> Result<String, String> {
    let invalid = || format!("`{text}` has a broken escape; write a percent sign as `%25`");
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2).ok_or_else(invalid)?;
        bytes.push(u8::from_str_radix(digits, 16).map_err(|_| invalid())?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).map_err(|_| invalid())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::model::{OwnStatics, Variant, WallClock};

    fn steps() -> impl Strategy<Value = Step> {
        let last = prop_oneof![Just(0), 1..5u32, Just(Step::ALWAYS)];
        let details = (select(ErrorClass::ALL), 0..u64::from(u32::MAX), 1..9usize, "(?s).{0,6}");
        (select(FaultKind::ALL), "(?s).{1,8}", 1..50u32, last, any::<[bool; 2]>(), details).prop_map(
            |(kind, place, first, more, [after, plain], (class, micros, position, label))| Step {
                kind,
                place: if kind.is_about_message() { message_place(first) } else { place },
                first,
                last: if matches!(kind, FaultKind::DuplicateDelivery | FaultKind::Reorder) {
                    first
                } else {
                    first.saturating_add(more)
                },
                side: match kind {
                    FaultKind::Crash if plain => Side::During(position),
                    _ if after && ON_SOCKETS.contains(kind) => Side::During(1),
                    _ if after && kind.has_sides() => Side::After,
                    _ => Side::Before,
                },
                detail: match kind {
                    FaultKind::Choose if plain => Detail::Label(label),
                    _ if plain => Detail::None,
                    FaultKind::Choose | FaultKind::StaleRead => Detail::Position(position),
                    FaultKind::BadStatus => Detail::Status(BAD_STATUSES[position % 4]),
                    FaultKind::Latency => Detail::Delay(Duration::from_micros(micros)),
                    _ if kind.is_error() => Detail::Class(class),
                    _ => Detail::None,
                },
            },
        )
    }

    fn variants() -> impl Strategy<Value = Variant> {
        let length = || (1..4_000_000_000_000_000_000u64).prop_map(Duration::from_nanos);
        let wall_clock = prop_oneof![
            Just(WallClock::Ahead),
            length().prop_map(WallClock::Later),
            length().prop_map(WallClock::Behind),
            length().prop_map(|start| WallClock::Set { start, leap_at: Duration::ZERO, leap: Duration::ZERO }),
            (length(), length(), length()).prop_map(|(start, leap_at, leap)| WallClock::Set { start, leap_at, leap }),
        ];
        let own = (prop::collection::vec("(?s).{1,8}", 1..3), any::<bool>());
        let own = prop::option::of(own.prop_map(|(names, keeps_setup)| OwnStatics { names, keeps_setup }));
        (wall_clock, own, any::<[bool; 6]>()).prop_map(|(wall_clock, own_statics, switches)| {
            let [crash_is_panic, drops_nothing, spares_threads, spares_connections, is_one_process, is_early] =
                switches;
            Variant {
                wall_clock,
                crash_is_panic,
                drops_nothing,
                spares_threads,
                spares_connections,
                is_one_process,
                own_statics,
                first_redelivery: is_early.then_some(Duration::from_secs(1)),
            }
        })
    }

    proptest! {
        #[test]
        fn every_scenario_survives_its_text(steps in prop::collection::vec(steps(), 0..4), variant in variants()) {
            let scenario = Scenario { steps, variant };
            let text = scenario.to_string();
            prop_assert!(!text.contains(|c: char| c.is_control() || c.is_whitespace() || c == '\''));
            prop_assert_eq!(text.parse(), Ok(scenario));
        }

        #[test]
        fn any_text_is_refused_or_has_a_stable_reading(text in "(crash|latency|choose|timeout|duplicate_delivery|[@#:=,.*%é0-9 ]|after|during|a|9s){0,9}") {
            if let Ok(scenario) = text.parse::<Scenario>() {
                prop_assert_eq!(scenario.to_string().parse(), Ok(scenario));
            }
        }
    }

    #[test]
    fn short_forms_mean_the_first_call_and_the_first_message() {
        let scenario: Scenario = " crash@Mailer::send , duplicate_delivery\r\n".parse().unwrap();
        assert_eq!(scenario.to_string(), "crash@Mailer::send#1:before,duplicate_delivery@message1#1");
    }

    #[test]
    fn released_texts_keep_their_meaning() {
        let cases = include_str!("../../../../tests/cli/fixtures/scenarios-1.txt").lines();
        for (written, in_full) in cases.map(|line| line.split_once(" => ").unwrap_or((line, line))) {
            assert_eq!(written.parse::<Scenario>().map(|scenario| scenario.to_string()).as_deref(), Ok(in_full));
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("timeuot@a#1", "`timeuot` is no fault"),
            ("timeout", "the site is missing"),
            ("timeout@a#0", "names no call"),
            ("timeout@a#3..2", "names no call"),
            ("timeout@a#1:after", "takes `:retryable`"),
            ("latency@a#1:during", "takes `:before` or `:after`"),
            ("crash@a#1:during:0", "takes `:before`, `:during`"),
            ("bad_status@a#1=404", "429 or 503"),
            ("reorder#*", "never come"),
            ("latency@a#1=soon", "no duration"),
            ("choose@a#1", "the answer is missing"),
            ("duplicate_delivery@refund", "happens to a message"),
            ("duplicate_delivery#*", "never end"),
            ("timeout@100%", "broken escape"),
            ("baseline,wall_clock=noon", "or set as in"),
            ("own_static=A,blank_static=B", "not both"),
        ] {
            let error = text.parse::<Scenario>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
