//! Keeps the simulation's own shortcuts from raising an alarm.
//!
//! One process cannot be true to life in every respect at once. So a finding that a shortcut may have caused stands only
//! if it also comes without that shortcut.

use super::{Outcome, Request};
use crate::model::{Caveat, Code, Finding, Variant, WallClock};

/// Whether a shortcut could have caused it. What is seen on a socket is there in any case.
fn is_doubtful(finding: &Finding) -> bool {
    !matches!(finding.code, Code::UnseenWrite | Code::HandlerInWorld)
}

/// Has `run` carry out `request`, and again in another variant if it may have gone wrong by a shortcut.
pub(super) fn run_and_recheck(request: &Request, mut run: impl FnMut(&Request) -> Outcome) -> Outcome {
    let mut run = |variant| run(&Request { variant, ..request.clone() });
    let mut first = run(request.variant.clone());

    // A crash unwinds a thread that is not panicking, so it poisons no lock. But then it also runs guards that are for
    // success, and skips a fake's rollback that is for a panic.
    if first.reliance.on_unwinding && first.findings.iter().any(is_doubtful) {
        let as_panic = run(Variant { crash_is_panic: true, ..request.variant.clone() });
        if as_panic.has_ended() && !as_panic.findings.iter().any(is_doubtful) && as_panic.repeated == first.repeated {
            return as_panic;
        }
    }

    // A database does not skip ahead with the scenario. A bug that needs time to pass comes back when the wall clock
    // starts early and ends on time, but one that comes of comparing the two clocks does not.
    let is_suspect = first.findings.iter().any(is_doubtful) || !first.unfired.is_empty();
    let Some(lead) = first.reliance.on_wall_clock.filter(|_| is_suspect) else { return first };
    let mut real = run(Variant { wall_clock: WallClock::Real, ..request.variant.clone() });
    let shows = |outcome: &Outcome, finding: &Finding| outcome.findings.iter().any(|it| it.key() == finding.key());
    if !real.has_run() || (first.findings.iter().all(|it| shows(&real, it)) && first.unfired == real.unfired) {
        return first;
    }
    let behind = run(Variant { wall_clock: WallClock::Behind(lead), ..request.variant.clone() });
    let (had_errors, count) = (first.findings.iter().any(Finding::is_error), first.findings.len());
    first.findings.retain(|finding| shows(&real, finding) || shows(&behind, finding));
    if first.findings.len() < count {
        first.caveats.push(Caveat::ClocksParted);
        real.caveats.push(Caveat::ClocksParted);
    }
    if first.findings.iter().any(|finding| finding.is_error() || !had_errors) { first } else { real }
}
