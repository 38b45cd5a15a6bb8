//! Runs a scenario that went well again, without what one process makes easier than it is in production.
//!
//! Whether that matters depends on a fact that only the user knows: a static may stand for a database, and a `Drop` for
//! a rollback. So what goes wrong in an experiment is a condition.

use super::allow::is_allowed;
use super::{Experiment, Outcome, Request};
use crate::model::{Code, Ending, Finding, OwnStatics, Static, Subject, TargetOptions, Variant};

/// What came of one experiment.
enum Trial {
    Fine,
    /// It died, hung or panicked, as code may whose statics are taken from under it.
    Inconclusive,
    Wrong(Box<Experiment>),
}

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
        !is_allowed(options, &finding) && !laboratory.is_known(&finding)
    };
    let memory: Vec<usize> = outcome.reliance.on_statics.iter().copied().filter(is_open).collect();
    let mut found = laboratory.lose(&memory, &outcome.reliance.on_statics);
    if found.is_empty() && outcome.reliance.on_drop && request.tries_no_drop {
        found.extend(laboratory.drop_nothing(memory));
    }
    found
}

impl<R: FnMut(&Request) -> Outcome> Laboratory<'_, R> {
    fn is_known(&self, finding: &Finding) -> bool {
        self.request.known.iter().flatten().any(|known| *known == finding.key())
    }

    fn try_variant(&mut self, variant: Variant) -> Trial {
        let request = Request { variant, known: None, wanted: Default::default(), ..self.request.clone() };
        let outcome = (self.run)(&request);
        let (has_ended, is_wrong) =
            (outcome.has_ended(), |it: &Finding| it.is_error() && !is_allowed(self.options, it));
        let Some(recording) = outcome.recording.filter(|_| has_ended) else { return Trial::Inconclusive };
        let has_panicked = recording.deliveries.iter().any(|it| matches!(it.ending(), Some(Ending::Panicked(_))));
        match outcome.findings.into_iter().find(is_wrong) {
            Some(finding) if finding.code == Code::DuplicateWrite || !has_panicked => {
                Trial::Wrong(Box::new(Experiment { finding, recording, output: outcome.output }))
            }
            _ if has_panicked => Trial::Inconclusive,
            _ => Trial::Fine,
        }
    }

    /// Gives each worker these statics for its own, as they were before `setup`, or failing that after it.
    fn try_own(&mut self, positions: &[usize]) -> Trial {
        let mut attempt = |keeps_setup| {
            let own_statics = Some(OwnStatics { positions: positions.to_vec(), keeps_setup });
            self.try_variant(Variant { own_statics, ..Variant::default() })
        };
        match attempt(false) {
            Trial::Inconclusive => attempt(true),
            trial => trial,
        }
    }

    /// The conditions on the statics at `positions`, which are among all that have `changed`.
    fn lose(&mut self, positions: &[usize], changed: &[usize]) -> Vec<Experiment> {
        let is_known_together = positions.len() > 1 && self.is_known(&process_memory(self.statics, changed));
        let together = if positions.is_empty() || is_known_together { Trial::Fine } else { self.try_own(positions) };
        let mut found = Vec::new();
        for position in positions.iter().filter(|_| positions.len() > 1 && !matches!(together, Trial::Fine)) {
            if let Trial::Wrong(wrong) = self.try_own(&[*position]) {
                found.push(wrong.into_condition(process_memory(self.statics, &[*position])));
            }
        }
        if let (Trial::Wrong(wrong), true) = (together, found.is_empty()) {
            found.push(wrong.into_condition(process_memory(self.statics, positions)));
        }
        found
    }

    /// A real kill takes the statics too, so a guard that only tidies one of those does no harm by not running.
    fn drop_nothing(&mut self, positions: Vec<usize>) -> Option<Experiment> {
        let message = "safe only if what a `Drop` does after a crash also happens after `kill -9`";
        let condition = Finding::condition(Code::CleanupOnCrash, message).help(
            "a killed process runs no `Drop`: let locks and claims expire. If the guard stands for a rollback that a \
             database would do, say `allow = [cleanup_on_crash]`",
        );
        if self.is_known(&condition) {
            return None;
        }
        let own_statics = (!positions.is_empty()).then_some(OwnStatics { positions, keeps_setup: false });
        match self.try_variant(Variant { own_statics, drops_nothing: true, ..Variant::default() }) {
            Trial::Wrong(wrong) => Some(wrong.into_condition(condition)),
            Trial::Fine | Trial::Inconclusive => None,
        }
    }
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
