//! The assumption that no new day begins between two attempts, in whichever time zone the program uses.
//!
//! First the wall clock leaps over the New Year of every zone at once. If that does harm, the leap is halved until only
//! the passing of one instant is left. Harm that comes of the leap's length, as when a record expires, ends on the way.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use super::{End, Test};
use crate::model::{Code, Variant, WallClock};
use crate::search::{Shown, Trial};

/// Every zone's offset is a multiple of this.
const QUARTER: Duration = Duration::from_secs(15 * 60);
/// The starts of 2024 and of 2035, which also begin a month and a week, in quarters of an hour of Unix time. A program
/// that does not work in the past may well work in the future.
const NEW_YEARS: [u32; 2] = [1_704_067_200 / 900, 2_051_222_400 / 900];

pub(super) fn has_read_date(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    trial.outcome.reliance.on_date.filter(|_| test.request.is_thorough).map(|_| Variant::default())
}

/// Looks for the harm that comes about if a day ends between the attempts.
pub(super) fn cross(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let leap_at = trial.outcome.reliance.on_date.unwrap_or_default();
    let mut latest = None;
    for new_year in NEW_YEARS {
        let harm = |start, leap: Duration| {
            let leap_at = if leap.is_zero() { leap } else { leap_at };
            let variant = Variant { wall_clock: WallClock::Set { start, leap_at, leap }, ..Variant::default() };
            let run = test.run(variant.clone());
            let is_harm = |Shown { finding, .. }: &&Shown| {
                let is_about_effects =
                    matches!(finding.code, Code::DuplicateWrite | Code::ExtraWrite | Code::LostWrite);
                is_about_effects && !trial.shows(&finding.key()) && !test.is_allowed(finding)
            };
            let (harm, has_ended) = (run.findings.iter().find(is_harm).cloned(), run.outcome.has_ended());
            latest = Some((run, variant));
            if harm.is_some() || has_ended { Ok(harm) } else { Err(WrongDate) }
        };
        match find_midnight(new_year, leap_at, harm) {
            Ok(Some((midnight, found))) => {
                let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + midnight);
                let finding = found.finding.note(format!("a new hour or day began between the attempts, at {time}"));
                return End::Broken(vec![Shown { finding, ..found }]);
            }
            Ok(None) => return End::Held,
            Err(WrongDate) => {}
        }
    }
    latest.map_or(End::Held, |(run, variant)| End::untested(test, &run, &variant))
}

/// The program does not work on that date, whatever the time of day.
#[derive(Debug, PartialEq)]
struct WrongDate;

/// The Unix time near `new_year` whose passing at `leap_at` does harm, and that harm. `harm` is given a clock's start
/// and its leap.
fn find_midnight<T>(
    new_year: u32,
    leap_at: Duration,
    mut harm: impl FnMut(Duration, Duration) -> Result<Option<T>, WrongDate>,
) -> Result<Option<(Duration, T)>, WrongDate> {
    let over =
        |span: &Range<u32>| ((QUARTER * span.start).saturating_sub(leap_at), QUARTER * (span.end - span.start - 1));
    // That moment in the zones from UTC+14 to UTC-12.
    let mut span = new_year - 14 * 4..new_year + 12 * 4 + 1;
    let (start, leap) = over(&span);
    let Some(mut found) = harm(start, leap)? else { return Ok(None) };
    // Files and other processes keep the real date, which may be what does the harm.
    if harm(QUARTER * span.end, Duration::ZERO)?.is_some() {
        return Err(WrongDate);
    }
    'halving: while span.len() > 1 {
        let middle = span.start.midpoint(span.end);
        for half in [span.start..middle, middle..span.end] {
            let (start, leap) = over(&half);
            if let Some(again) = harm(start, leap)? {
                (span, found) = (half, again);
                continue 'halving;
            }
        }
        return Ok(None);
    }
    Ok(Some((QUARTER * span.start, found)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Searches a program that reads the clock at its start and two seconds later.
    fn search(is_harmed: impl Fn(u64, u64) -> bool) -> Result<Option<u64>, WrongDate> {
        let harm = |start: Duration, leap: Duration| {
            Ok(is_harmed(start.as_secs(), (start + leap + 2 * SECOND).as_secs()).then_some(()))
        };
        find_midnight(NEW_YEARS[0], SECOND, harm).map(|found| found.map(|(midnight, ())| midnight.as_secs()))
    }

    #[test]
    fn the_new_year_of_every_zone_is_found() {
        for offset in (-12 * 4..=14 * 4).map(|quarters: i64| quarters * 900) {
            let new_year = (1_704_067_200 - offset) as u64;
            assert_eq!(search(|first, second| (first < new_year) != (second < new_year)), Ok(Some(new_year)));
        }
    }

    #[test]
    fn what_only_expires_is_not_blamed_on_midnight() {
        for lifetime in [60, 3_600, 86_400, 7 * 86_400] {
            assert_eq!(search(|first, second| second - first > lifetime), Ok(None), "{lifetime}");
        }
    }

    #[test]
    fn harm_that_comes_of_the_date_itself_is_not_blamed_on_midnight() {
        assert_eq!(search(|_, _| true), Err(WrongDate));
    }
}
