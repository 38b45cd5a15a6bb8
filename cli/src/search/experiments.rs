//! Runs a scenario that went well again, without what one process makes easier than it is in production.
//!
//! Whether that matters depends on a fact that only the user knows: a static may stand for a database, and a `Drop` for
//! a rollback. So what goes wrong in an experiment is a condition.

use super::allow::is_allowed;
use super::{Experiment, Outcome, Request};
use crate::check::{Aspect, differences};
use crate::model::{
    Code, Ending, Finding, HangCause, OwnStatics, Recording, Reliance, Static, Subject, TargetOptions, Variant,
};

struct Laboratory<'a, R> {
    options: &'a TargetOptions,
    statics: &'a [Static],
    request: &'a Request,
    run: R,
}

/// The conditions that experiments show, for a `request` that has come to `outcome`.
pub fn experiment(
    options: &TargetOptions,
    statics: &[Static],
    request: &Request,
    outcome: &Outcome,
    run: impl FnMut(&Request) -> Outcome,
) -> Vec<Experiment> {
    let is_wrong = |finding: &Finding| finding.is_error() && !is_allowed(options, finding);
    if !outcome.has_ended() || outcome.findings.iter().any(is_wrong) {
        return Vec::new();
    }
    let mut laboratory = Laboratory { options, statics, request, run };
    // A static that is allowed stands for something outside, and one that has its condition needs no second.
    let is_open = |position: &usize| {
        let finding = process_memory(statics, &[*position]);
        !is_allowed(options, &finding) && !request.knows(&finding)
    };
    let Reliance { on_statics, on_doubtful_statics, on_drop, .. } = &outcome.reliance;
    let [memory, doubtful] =
        [on_statics, on_doubtful_statics].map(|all| all.iter().copied().filter(is_open).collect::<Vec<_>>());
    let mut found = laboratory.lose(&memory, on_statics, Laboratory::try_memory);
    if found.is_empty() && request.is_first_of_its_kind {
        found = laboratory.lose(&doubtful, on_doubtful_statics, Laboratory::try_doubtful);
    }
    // What a guard cleans up shows with the first crash that falls under it, so later ones are spared the second run.
    if found.is_empty() && *on_drop && (request.is_first_of_its_kind || outcome.has_crashed_off_course) {
        found.extend(laboratory.drop_nothing(memory));
    }
    found
}

impl<R: FnMut(&Request) -> Outcome> Laboratory<'_, R> {
    fn run_variant(&mut self, variant: Variant) -> Outcome {
        (self.run)(&self.request.in_variant(variant))
    }

    /// The first error of a run in this variant that `counts`.
    fn try_variant(&mut self, variant: Variant, counts: impl Fn(&Finding, &Recording) -> bool) -> Option<Experiment> {
        let outcome = self.run_variant(variant);
        let (recording, output) = (outcome.recording.filter(|_| !outcome.has_died)?, outcome.output);
        let is_wrong = |it: &Finding| it.is_error() && !is_allowed(self.options, it) && counts(it, &recording);
        let finding = outcome.findings.into_iter().find(is_wrong)?;
        Some(Experiment { finding, recording, output })
    }

    /// Gives each worker these statics for its own, as `setup` left them.
    fn try_memory(&mut self, positions: &[usize]) -> Option<Experiment> {
        self.try_variant(own(positions, true), is_no_side_effect)
    }

    /// Gives each further worker these statics as they were before `setup`.
    ///
    /// It may miss its settings then, so only a duplicate counts. And it may get a new fake, so the duplicate must begin
    /// with the worker's doing something else, and not with a site's giving another answer.
    fn try_doubtful(&mut self, positions: &[usize]) -> Option<Experiment> {
        let wrong = self.try_variant(own(positions, false), |finding, _| finding.code == Code::DuplicateWrite)?;
        let usual = self.run_variant(Variant::default()).recording?;
        let first = differences(&usual, &wrong.recording).into_iter().find(|it| it.aspect != Aspect::Arguments)?;
        (!matches!(first.aspect, Aspect::Outcome | Aspect::Result)).then_some(wrong)
    }

    /// The conditions on the statics at `positions`, which are among all that have `changed`.
    fn lose(
        &mut self,
        positions: &[usize],
        changed: &[usize],
        attempt: fn(&mut Self, &[usize]) -> Option<Experiment>,
    ) -> Vec<Experiment> {
        let statics = self.statics;
        if positions.is_empty() || (positions.len() > 1 && self.request.knows(&process_memory(statics, changed))) {
            return Vec::new();
        }
        let Some(together) = attempt(self, positions) else { return Vec::new() };
        let alone = |position: &usize| {
            attempt(self, &[*position]).map(|wrong| wrong.into_condition(process_memory(statics, &[*position])))
        };
        let found: Vec<_> = positions.iter().filter(|_| positions.len() > 1).filter_map(alone).collect();
        if found.is_empty() { vec![together.into_condition(process_memory(statics, positions))] } else { found }
    }

    /// A real kill takes the statics too, so a guard that only tidies one of those does no harm by not running.
    fn drop_nothing(&mut self, positions: Vec<usize>) -> Option<Experiment> {
        let message = "safe only if what a `Drop` does after a crash also happens after `kill -9`";
        let condition = Finding::condition(Code::CleanupOnCrash, message).help(
            "a killed process runs no `Drop`: let locks and claims expire. If the guard stands for a rollback that a \
             database would do, say `allow = [cleanup_on_crash]`",
        );
        if self.request.knows(&condition) {
            return None;
        }
        let has_statics = !positions.is_empty();
        let variant = if has_statics { own(&positions, true) } else { Variant::default() };
        // A `Mutex` that stays locked stands for a lock that its server frees, so a deadlock shows nothing.
        let counts = |finding: &Finding, recording: &Recording| {
            if has_statics { is_no_side_effect(finding, recording) } else { finding.hang != Some(HangCause::Deadlock) }
        };
        self.try_variant(Variant { drops_nothing: true, ..variant }, counts)
            .map(|wrong| wrong.into_condition(condition))
    }
}

fn own(positions: &[usize], keeps_setup: bool) -> Variant {
    Variant { own_statics: Some(OwnStatics { positions: positions.to_vec(), keeps_setup }), ..Variant::default() }
}

/// Code whose statics are taken from under it may hang or panic, and what comes of that says nothing about production.
fn is_no_side_effect(finding: &Finding, recording: &Recording) -> bool {
    let has_panicked = recording.deliveries.iter().any(|it| matches!(it.ending(), Some(Ending::Panicked(_))));
    finding.code == Code::DuplicateWrite || (finding.code != Code::Hang && !has_panicked)
}

/// The condition that the statics at these positions are no process's own.
pub(super) fn process_memory(statics: &[Static], positions: &[usize]) -> Finding {
    let names: Vec<String> = positions.iter().map(|position| statics[*position].name.clone()).collect();
    let listed = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
    let short = names.first().and_then(|name| name.rsplit("::").next()).unwrap_or_default();
    let message = format!("safe only if {listed} survives a restart and is shared by all replicas");
    let finding = Finding::condition(Code::ProcessMemory, message)
        .detail("statics", &names)
        .help(format!("keep it in the database. If it stands for one, say `allow = [process_memory({short})]`"));
    Finding { subject: Subject::Names(names), ..finding }
}

impl Experiment {
    fn into_condition(self, condition: Finding) -> Self {
        Self { finding: condition.shown_by(self.finding), ..self }
    }
}
