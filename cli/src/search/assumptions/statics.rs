//! The assumptions about statics, which all workers share here, and which each process has for itself in production.
//!
//! Whether that matters depends on a fact that only the user knows, as a static may stand for a database. So what goes
//! wrong with a copy for each worker is a condition.

use super::corrections::{is_shortfall, withdraw};
use super::{End, Test};
use crate::check::{Aspect, differences};
use crate::model::{Code, Ending, FaultKind, Finding, OwnStatics, Subject, Variant};
use crate::search::{Shown, Trial};

/// Any unwind poisons a `LazyLock` that was being filled, and a request to stop is often a flag in a static.
pub(super) fn may_be_spoilt(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let outcome = &trial.outcome;
    let is_poisoned = outcome.reliance.on_unwinding && (has_panicked(trial) || !outcome.unfired.is_empty());
    let applies = (is_poisoned || test.scenario.has(FaultKind::Shutdown)) && test.is_suspect(trial);
    let own_statics = Some(own(unaccepted(test, &outcome.reliance.on_statics), true).filter(|_| applies)?);
    Some(Variant { own_statics, ..test.variant() })
}

/// What goes wrong only with new statics is no reason to keep what went wrong only with the old ones.
pub(super) fn renew(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let mut closer = test.run(variant.clone());
    let is_new = |it: &mut Shown| it.finding.is_error() && !trial.shows(&it.finding.key());
    let harms: Vec<Shown> = closer.findings.extract_if(.., is_new).collect();
    if let Some((harm, own)) = harms.first().zip(variant.own_statics) {
        closer.findings.push(harm.explain(process_memory(&own.names), &harms));
    }
    withdraw(test, trial, closer, is_shortfall)
}

pub(super) fn shares_memory(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    open_variant(test, trial, &trial.outcome.reliance.on_statics, true)
}

/// A further worker gets these as they were before `setup`.
pub(super) fn shares_doubtful_statics(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let applies = test.request.is_thorough && !has_condition(trial);
    applies.then(|| open_variant(test, trial, &trial.outcome.reliance.on_doubtful_statics, false))?
}

/// The variant in which each worker has those of the `changed` statics for itself that are still in question.
fn open_variant(test: &Test<'_, '_>, trial: &Trial, changed: &[String], keeps_setup: bool) -> Option<Variant> {
    let mut names = unaccepted(test, changed);
    if !test.errors(trial).is_empty() || (names.len() > 1 && is_established(test, &names)) {
        return None;
    }
    names.retain(|name| !is_established(test, std::slice::from_ref(name)));
    Some(Variant { own_statics: Some(own(names, keeps_setup)?), ..Variant::default() })
}

/// The statics that a run has changed, if losing them all is known to do no harm in its scenario.
pub(super) fn harmless_to_lose(test: &Test<'_, '_>, trial: &Trial) -> Option<Option<OwnStatics>> {
    let names = unaccepted(test, &trial.outcome.reliance.on_statics);
    let is_known = names.chunks(1).chain([&names[..]]).any(|names| is_established(test, names));
    (!has_condition(trial) && !is_known).then(|| own(names, true))
}

/// Gives each worker the statics of `variant` for itself. If that does harm, it finds those that do so alone.
pub(super) fn lose(test: &mut Test<'_, '_>, trial: &Trial, variant: Variant) -> End {
    let Some(all) = variant.own_statics.clone() else { return End::Held };
    let run = test.run(variant.clone());
    let Some(together) = harm(test, trial, &run, &all) else {
        // A static that may hold settings is expected to be missed.
        let has_gone_wrong = !run.outcome.has_ended() || !test.errors(&run).is_empty();
        return if has_gone_wrong && all.keeps_setup { End::untested(test, &run, &variant) } else { End::Held };
    };
    let mut found = Vec::new();
    for name in all.names.iter().filter(|_| all.names.len() > 1) {
        let own = OwnStatics { names: vec![name.clone()], ..all };
        let run = test.run(Variant { own_statics: Some(own.clone()), ..Variant::default() });
        found.extend(harm(test, trial, &run, &own));
    }
    End::Broken(if found.is_empty() { vec![together] } else { found })
}

/// The condition that a `run` with these statics of its own shows, beside the `usual` one.
fn harm(test: &mut Test<'_, '_>, usual: &Trial, run: &Trial, own: &OwnStatics) -> Option<Shown> {
    let condition = condition(test, run, own)?;
    if own.keeps_setup {
        return Some(condition);
    }
    // The worker may have got a new fake, so the harm must begin with its doing something else, and not with a site's
    // giving another answer.
    let usual = usual.outcome.recording.clone().or_else(|| test.run(Variant::default()).outcome.recording)?;
    let first =
        differences(&usual, condition.recording.as_ref()?).into_iter().find(|it| it.aspect != Aspect::Arguments)?;
    (!matches!(first.aspect, Aspect::Outcome | Aspect::Result)).then_some(condition)
}

/// The condition for the errors of a `run` with these statics of its own.
pub(super) fn condition(test: &Test<'_, '_>, run: &Trial, own: &OwnStatics) -> Option<Shown> {
    // Code whose statics are taken from under it may hang, panic or miss its settings, which says nothing about
    // production. A second effect does.
    let is_sound = own.keeps_setup && run.outcome.has_ended() && !has_panicked(run);
    let mut errors = test.errors(run);
    errors.retain(|it| is_sound || it.finding.code == Code::DuplicateWrite);
    Some(errors.first()?.explain(process_memory(&own.names), errors.iter().copied()))
}

/// Those of `names` that `allow` does not say to stand for something outside.
fn unaccepted(test: &Test<'_, '_>, names: &[String]) -> Vec<String> {
    names.chunks(1).filter(|name| !test.is_allowed(&process_memory(name))).flatten().cloned().collect()
}

/// Whether an earlier scenario has shown the condition on these statics. A single fault may yet tell it more plainly.
fn is_established(test: &Test<'_, '_>, names: &[String]) -> bool {
    !test.request.is_thorough && test.request.knows(&process_memory(names))
}

fn has_condition(trial: &Trial) -> bool {
    trial.findings.iter().any(|it| it.finding.code == Code::ProcessMemory)
}

fn has_panicked(trial: &Trial) -> bool {
    let mut deliveries = trial.outcome.recording.iter().flat_map(|recording| &recording.deliveries);
    deliveries.any(|delivery| matches!(delivery.ending(), Some(Ending::Panicked(_))))
}

fn own(names: Vec<String>, keeps_setup: bool) -> Option<OwnStatics> {
    (!names.is_empty()).then_some(OwnStatics { names, keeps_setup })
}

/// The condition that the statics with these names are no process's own.
pub(in crate::search) fn process_memory(names: &[String]) -> Finding {
    let listed = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
    let message = format!("safe only if {listed} survives a restart and is shared by all replicas");
    let finding = Finding::condition(Code::ProcessMemory, message)
        .detail("statics", names)
        .help("keep it in the database")
        .accept_if("If it stands for one");
    Finding { subject: Subject::Names(names.to_vec()), ..finding }
}
