//! The assumptions about a simulated crash, which unwinds the worker's threads where a real kill just stops them.

use std::time::Duration;

use super::corrections::{fires_more, withdraw};
use super::{End, Test, statics};
use crate::model::{
    Actor, Code, Delivery, Ending, FaultKind, Finding, HangCause, Obstacle, Premise, Recording, Stop, Subject, Variant,
};
use crate::search::{Shown, Trial};

/// A delivery that fails after waiting this long has waited for a lock.
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// What SQLite says if it is not told to wait.
const SQLITE_BUSY: &str = "database is locked";

/// rayon, for one, aborts when a job unwinds.
pub(super) fn has_died_of_crash(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let applies =
        trial.outcome.has_died && test.scenario.has(FaultKind::Crash) && !test.scenario.variant.spares_threads;
    applies.then(|| Variant { spares_threads: true, ..test.variant() })
}

/// A thread behind a static stays dead, where a new process would start its own.
pub(super) fn may_need_dead_thread(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let reliance = &trial.outcome.reliance;
    let applies = reliance.on_unwinding && !reliance.on_statics.is_empty() && is_blocked(test, trial);
    applies.then(|| Variant { spares_threads: true, ..test.variant() })
}

/// Likewise, a connection stays closed.
pub(super) fn may_need_closed_connection(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let applies = trial.outcome.reliance.on_severed && is_blocked(test, trial);
    applies.then(|| Variant { spares_connections: true, ..test.variant() })
}

fn is_blocked(test: &Test<'_, '_>, trial: &Trial) -> bool {
    test.is_suspect(trial) && trial.outcome.recording.as_ref().is_some_and(|it| it.unacknowledged().next().is_some())
}

/// A crash unwinds a thread that is not panicking, so it poisons no lock. But then it also runs the guards that are for
/// success, and skips those that are for a panic.
pub(super) fn has_run_guards(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let variant = test.variant();
    let applies = trial.outcome.reliance.on_unwinding && !variant.crash_is_panic && !variant.drops_nothing;
    (applies && test.is_suspect(trial)).then_some(Variant { crash_is_panic: true, ..variant })
}

/// A panic is no closer to a kill, so it only tells which findings depend on guards. A run with no `Drop` decides those.
pub(super) fn skip_guards(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let (panicked, mut guarded) = (test.run(variant), test.suspects(trial));
    guarded.retain(|it| !panicked.shows(&it.finding.key()));
    let is_worse = test.errors(&panicked).iter().any(|it| !trial.shows(&it.finding.key()));
    if !panicked.outcome.has_ended() || ((is_worse || guarded.is_empty()) && !fires_more(&panicked, trial)) {
        return End::Held;
    }
    let errors: Vec<&Shown> = guarded.iter().copied().filter(|it| it.finding.is_error()).collect();
    let killed = (!errors.is_empty()).then(|| test.run(Variant { drops_nothing: true, ..test.variant() }));
    let (mut conditions, mut standing) = (Vec::new(), Vec::new());
    for (error, killed) in errors.into_iter().zip(killed.iter().cycle()) {
        let (condition, is_decided) = (condition(error), killed.outcome.has_ended() && !is_left_waiting(killed));
        if is_decided && !killed.shows(&error.finding.key()) {
            continue;
        } else if !is_decided || test.is_allowed(&condition.finding) {
            conditions.push(condition);
        } else {
            let note = "this does not come if the crash counts as a panic. If a guard that runs only then stands for a \
                        database's rollback, `allow` the condition `cleanup_on_crash`";
            standing.push(Shown { finding: error.finding.clone().note(note), ..error.clone() });
        }
    }
    if !standing.is_empty() {
        return End::Broken([standing, conditions].concat());
    }
    match withdraw(test, trial, panicked, |_| true) {
        End::Withdrawn { keys, instead, closer } => {
            End::Withdrawn { keys, instead: [instead, conditions].concat(), closer }
        }
        end => end,
    }
}

/// What a guard cleans up shows with the first crash that falls under it, so later ones are spared the second run.
pub(super) fn has_dropped(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let is_new = test.request.is_thorough || trial.outcome.outlook.has_crashed_off_course;
    let applies = trial.outcome.reliance.on_drop && is_new && test.errors(trial).is_empty();
    // A real kill takes the statics too, so a guard that only tidies one of those does no harm by not running.
    let own_statics = statics::harmless_to_lose(test, trial).filter(|_| applies)?;
    Some(Variant { drops_nothing: true, own_statics, ..Variant::default() })
}

pub(super) fn drop_nothing(test: &mut Test<'_, '_>, _: &Trial, variant: Variant) -> End {
    let killed = test.run(variant.clone());
    match conditions(test, &killed) {
        found if !found.is_empty() => End::Broken(found),
        _ if is_left_waiting(&killed) => End::Untested(Premise::FreedLock.of("")),
        _ if !killed.outcome.has_run() || killed.outcome.has_died => End::untested(test, &killed, &variant),
        _ => End::Held,
    }
}

/// The conditions that a run with no `Drop` shows.
pub(super) fn conditions(test: &Test<'_, '_>, killed: &Trial) -> Vec<Shown> {
    let is_doubtful = is_left_waiting(killed) || killed.outcome.has_died;
    let errors = test.errors(killed).into_iter().filter(|it| !is_doubtful || it.finding.code == Code::DuplicateWrite);
    let of_corrections = killed.findings.iter().filter(|it| it.finding.code == Code::RealClock).cloned();
    errors.map(condition).chain(of_corrections).collect()
}

/// The condition for one harm. It is named after that, so that accepting it accepts no other.
fn condition(harm: &Shown) -> Shown {
    let message = "safe only if what a `Drop` does after a crash also happens after `kill -9`";
    let condition = Finding::condition(Code::CleanupOnCrash, message)
        .help("a killed process runs no `Drop`: let locks and claims expire")
        .accept_if("If the guard stands for a rollback that a database would do");
    let subject = match &harm.finding.subject {
        site @ Subject::Site(_) => site.clone(),
        _ => Subject::Names(vec![harm.finding.invariant().unwrap_or(harm.finding.code.name()).to_owned()]),
    };
    harm.explain(Finding { subject, ..condition }, [])
}

/// Whether a run with no `Drop` got stuck on what the dead worker holds in this process. A `Mutex` that stays locked
/// stands for a lock that its server frees, and a real kill ends a transaction too.
fn is_left_waiting(killed: &Trial) -> bool {
    let outcome = &killed.outcome;
    let Some(recording) = outcome.recording.as_deref().filter(|it| !it.deliveries.is_empty()) else { return false };
    // After the deliveries, only the functions that look at the world can fail, and the same goes for those.
    let has_hook_failed = outcome.coverage.obstacles.iter().any(|it| matches!(it, Obstacle::HookFailed(_)));
    let is_stuck = match &outcome.stop {
        Some(Stop::Hang(hang)) => hang.cause == HangCause::Deadlock,
        Some(Stop::Failed(_)) => true,
        _ => has_hook_failed && killed.findings.iter().all(|it| !it.finding.is_error()),
    };
    let is_busy = |shown: &Shown| shown.finding.message.contains(SQLITE_BUSY);
    is_stuck
        || has_settle_waited_in_vain(recording)
        || (outcome.reliance.on_open_transaction
            && (has_waited_in_vain(recording) || killed.findings.iter().any(is_busy)))
}

fn has_waited_in_vain(recording: &Recording) -> bool {
    let has_timed_out = |delivery: &Delivery| match &delivery.ended {
        Some((end, Ending::Failed(error) | Ending::Panicked(error))) => {
            end.elapsed - delivery.began.elapsed >= LOCK_WAIT || error.contains(SQLITE_BUSY)
        }
        ended => ended.is_none(),
    };
    let mut errors = recording.operations.iter().filter_map(|call| call.error.as_ref());
    recording.deliveries.iter().any(has_timed_out) || errors.any(|error| error.contains(SQLITE_BUSY))
}

/// `settle` uses the world's pools, from which a real kill of it takes no connection for good.
fn has_settle_waited_in_vain(recording: &Recording) -> bool {
    let calls = recording.operations.iter().filter(|call| call.actor == Actor::Settle);
    let after_its_crash = calls.skip_while(|call| !call.suffered(FaultKind::Crash));
    let failed = after_its_crash.filter(|call| call.error.is_some() && call.faults.is_empty());
    failed.filter_map(|call| Some(call.answered?.elapsed - call.began.elapsed)).any(|wait| wait >= LOCK_WAIT)
}
