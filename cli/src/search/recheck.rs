//! Keeps the simulation's own shortcuts from raising an alarm.
//!
//! One process cannot be true to life in every respect at once. So a finding that a shortcut may have caused stands only
//! if it also comes without that shortcut.

use super::{Outcome, Request};
use crate::model::{Caveat, Code, Ending, FaultKind, Finding, OwnStatics, Variant, WallClock, Work};

/// Whether a shortcut could have caused it. What is seen on a socket is there in any case.
fn is_doubtful(finding: &Finding) -> bool {
    !matches!(finding.code, Code::UnseenWrite | Code::HandlerInWorld)
}

/// Has `run` carry out `request`, and again in another variant if it may have gone wrong by a shortcut.
///
/// `is_memory` says whether the static at a position would be lost in a restart.
pub(super) fn run_and_recheck(
    request: &Request,
    is_memory: impl Fn(usize) -> bool,
    mut run: impl FnMut(&Request) -> Outcome,
) -> Outcome {
    let mut run = |variant| run(&Request { variant, ..request.clone() });
    let mut first = run(request.variant.clone());

    // rayon, for one, aborts when a job unwinds.
    let has_crash =
        matches!(&request.work, Work::Play(it) if it.steps.iter().any(|step| step.kind == FaultKind::Crash));
    if first.has_died && has_crash {
        let spared = run(Variant { spares_helpers: true, ..request.variant.clone() });
        return if spared.has_died { first } else { spared };
    }

    let variants = if first.findings.iter().any(is_doubtful) || !first.unfired.is_empty() {
        gentler_crashes(&first, request, is_memory)
    } else {
        Vec::new()
    };
    for variant in variants {
        let (is_experiment, other) = (variant.own_statics.is_some(), run(variant));
        // The scenario that this one adds to was judged in that variant, and its last step comes only there.
        if other.has_ended() && other.unfired.len() < first.unfired.len() {
            if !is_experiment {
                return other;
            }
            first.unfired.clone_from(&other.unfired);
        }
        let is_no_worse = other.repeated == first.repeated || other.repeated.is_empty();
        if other.has_ended() && !other.findings.iter().any(is_doubtful) && is_no_worse {
            return other;
        }
        if other.has_ended() && !has_panicked(&other) && has_panicked(&first) {
            first.findings.retain(|finding| !matches!(finding.code, Code::Panic | Code::NeverAcknowledged));
        }
    }

    // A database does not skip ahead with the scenario. A bug that needs time to pass comes back when the wall clock
    // starts early and ends on time, but one that comes of comparing the two clocks does not.
    let is_suspect = first.findings.iter().any(is_doubtful) || !first.unfired.is_empty();
    // A run on another date has a control of its own.
    let is_today = !matches!(request.variant.wall_clock, WallClock::Set { .. });
    let Some(lead) = first.reliance.on_wall_clock.filter(|_| is_suspect && is_today) else { return first };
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

fn has_panicked(outcome: &Outcome) -> bool {
    let mut deliveries = outcome.recording.iter().flat_map(|recording| &recording.deliveries);
    deliveries.any(|delivery| matches!(delivery.ending(), Some(Ending::Panicked(_))))
}

/// The variants in which a crash does not do what may have brought about `outcome`.
fn gentler_crashes(outcome: &Outcome, request: &Request, is_memory: impl Fn(usize) -> bool) -> Vec<Variant> {
    let (reliance, usual) = (&outcome.reliance, || request.variant.clone());
    let mut variants = Vec::new();
    // A crash unwinds a thread that is not panicking, so it poisons no lock. But then it also runs guards that are for
    // success, and skips a fake's rollback that is for a panic.
    if reliance.on_unwinding {
        variants.push(Variant { crash_is_panic: true, ..usual() });
    }
    // Any unwind poisons a `LazyLock` that was being filled, which a new process would fill anew.
    let positions: Vec<usize> = reliance.on_statics.iter().copied().filter(|it| is_memory(*it)).collect();
    // A request to stop is often a flag in a static, which the next process would find clear.
    let has_stopped = outcome.recording.iter().flat_map(|it| &it.operations).any(|it| it.suffered(FaultKind::Shutdown));
    if ((reliance.on_unwinding && (has_panicked(outcome) || !outcome.unfired.is_empty())) || has_stopped)
        && !positions.is_empty()
    {
        variants.push(Variant { own_statics: Some(OwnStatics { positions, keeps_setup: true }), ..usual() });
    }
    let is_blocked = outcome.recording.as_ref().is_some_and(|it| it.unacknowledged().next().is_some());
    // A thread behind a static stays dead, and a connection closed, where a new process would have its own.
    if reliance.on_unwinding && is_blocked && !reliance.on_statics.is_empty() {
        variants.push(Variant { spares_helpers: true, ..usual() });
    }
    if reliance.on_severed && is_blocked {
        variants.push(Variant { spares_connections: true, ..usual() });
    }
    variants
}
