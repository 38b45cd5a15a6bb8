//! Runs a scenario again with a new day beginning between its attempts, in whichever time zone the program uses.
//!
//! First the wall clock leaps over the New Year of every zone at once. If that does harm, the leap is halved until only
//! the passing of one instant is left. Harm that comes of the leap's length, as when a record expires, ends on the way.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use super::allow::is_allowed;
use super::{Experiment, Outcome, Request};
use crate::model::{Caveat, Code, Finding, TargetOptions, Variant, WallClock};

/// Every zone's offset is a multiple of this.
const QUARTER: Duration = Duration::from_secs(15 * 60);
/// The start of 2024, which also began a month and a week, in quarters of an hour of Unix time.
const NEW_YEAR: u32 = 1_704_067_200 / QUARTER.as_secs() as u32;
/// That moment in the zones from UTC+14 to UTC-12.
const MIDNIGHTS: Range<u32> = NEW_YEAR - 14 * 4..NEW_YEAR + 12 * 4 + 1;

/// Adds to `outcome` the second effect that comes about if a day ends between the attempts.
pub(super) fn cross(
    options: &TargetOptions,
    request: &Request,
    outcome: &mut Outcome,
    mut run: impl FnMut(&Request) -> Outcome,
) {
    let Some(leap_at) = outcome.reliance.on_date else { return };
    let repeated = outcome.repeated.iter().filter_map(|position| request.known.as_ref()?.get(*position).cloned());
    let usual: Vec<_> = outcome.findings.iter().map(Finding::key).chain(repeated).collect();
    let is_new_harm = |finding: &Finding| {
        let is_usual = usual.contains(&finding.key());
        matches!(finding.code, Code::DuplicateWrite | Code::ExtraWrite) && !is_usual && !is_allowed(options, finding)
    };
    let harm = |start: Duration, leap: Duration| {
        let wall_clock = WallClock::Set { start, leap_at, leap };
        let other = run(&request.in_variant(Variant { wall_clock, ..Variant::default() }));
        let has_ended = other.has_ended();
        match (other.findings.into_iter().find(is_new_harm), other.recording) {
            (Some(finding), Some(recording)) => Ok(Some(Experiment { finding, recording, output: other.output })),
            _ if has_ended => Ok(None),
            _ => Err(Caveat::NoOtherDate),
        }
    };
    match find_midnight(leap_at, harm) {
        Ok(Some((midnight, found))) => {
            let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + midnight);
            let finding = found.finding.note(format!("a new hour or day began between the attempts, at {time}"));
            outcome.experiments.push(Experiment { finding, ..found });
        }
        Ok(None) => {}
        Err(caveat) => outcome.caveats.push(caveat),
    }
}

/// The Unix time whose passing at `leap_at` does harm, and that harm. `harm` is given a clock's start and its leap.
fn find_midnight<T>(
    leap_at: Duration,
    mut harm: impl FnMut(Duration, Duration) -> Result<Option<T>, Caveat>,
) -> Result<Option<(Duration, T)>, Caveat> {
    let over =
        |span: &Range<u32>| ((QUARTER * span.start).saturating_sub(leap_at), QUARTER * (span.end - span.start - 1));
    let (mut span, (start, leap)) = (MIDNIGHTS, over(&MIDNIGHTS));
    let Some(mut found) = harm(start, leap)? else { return Ok(None) };
    // Files and other processes keep the real date, which may be what does the harm.
    if harm(QUARTER * MIDNIGHTS.end, Duration::ZERO)?.is_some() {
        return Err(Caveat::NoOtherDate);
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
    fn search(is_harmed: impl Fn(u64, u64) -> bool) -> Result<Option<u64>, Caveat> {
        let harm =
            |start: Duration, leap| Ok(is_harmed(start.as_secs(), (start + leap + 2 * SECOND).as_secs()).then_some(()));
        find_midnight(SECOND, harm).map(|found| found.map(|(midnight, ())| midnight.as_secs()))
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
    fn harm_that_comes_of_the_date_itself_is_only_noted() {
        assert_eq!(search(|_, _| true), Err(Caveat::NoOtherDate));
    }
}
