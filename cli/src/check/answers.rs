//! The answers that `choose` gave a run, and the runs with no fault that it may be like for having had them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Code, FaultKind, Finding, Ledger, Operation, Recording, Scenario, SiteKind, Step};

/// The effects that stand and matter, by their name and message, each with a call that made it.
pub(super) fn effects_by_message(ledger: &Ledger<'_>) -> BTreeMap<(String, Option<u32>), usize> {
    let (recording, units) = (ledger.recording, ledger.accounts.iter().flat_map(|account| &account.units));
    let calls = units.filter(|unit| unit.stands).map(|unit| (&recording.operations[unit.call], unit.call));
    let calls = calls.filter(|(call, _)| !call.site.is_incidental());
    calls.map(|(call, index)| ((call.site.effect.clone(), recording.message_of(call)), index)).collect()
}

/// The scenarios with no fault in which each question has one of the answers that it had in `recording`, a run of
/// `scenario`. The baseline is among them if each has had its first answer too.
pub fn answer_scenarios(scenario: &Scenario, recording: &Recording, baseline: &Recording) -> Vec<Scenario> {
    // For each call of `choose` in the baseline: the steps that gave it other answers here, and `None` for its first.
    let mut questions = BTreeMap::<(&str, u32), Vec<Option<Step>>>::new();
    let mut asked = BTreeMap::<(&str, Option<usize>), usize>::new();
    for call in recording.operations.iter().filter(|call| call.site.kind == SiteKind::Choice) {
        let name = call.site.name.as_str();
        let position = asked.entry((name, call.delivery)).and_modify(|count| *count += 1).or_default();
        let is_usual = |it: &&Operation| it.site == call.site && baseline.message_of(it) == recording.message_of(call);
        let Some(usual) = baseline.operations.iter().filter(is_usual).take(*position + 1).last() else { continue };
        let is_own = |step: &&Step| {
            step.kind == FaultKind::Choose && step.place == name && (step.first..=step.last).contains(&call.occurrence)
        };
        let step = scenario.steps.iter().find(is_own);
        let step = step.map(|step| Step { first: usual.occurrence, last: usual.occurrence, ..step.clone() });
        let answers = questions.entry((name, usual.occurrence)).or_default();
        if !answers.contains(&step) {
            answers.push(step);
        }
    }
    let extended = |scenarios: Vec<Vec<Step>>, answers: Vec<Option<Step>>| {
        let with = |steps: &Vec<Step>, answer: &Option<Step>| steps.iter().chain(answer).cloned().collect();
        let all = scenarios.iter().flat_map(|steps| answers.iter().map(move |answer| with(steps, answer)));
        all.take(MOST_SCENARIOS).collect()
    };
    questions.into_values().fold(vec![Vec::new()], extended).into_iter().map(Scenario::of).collect()
}

/// Only a hand-written scenario gives so many questions two answers that there are more.
const MOST_SCENARIOS: usize = 16;

/// The condition that `recording` has two effects, of which each of the `right` runs makes at most one.
pub fn mixed_answers(recording: &Recording, right: &[&Recording]) -> Option<Finding> {
    let right: Vec<BTreeSet<_>> =
        right.iter().map(|it| effects_by_message(&Ledger::of(it)).into_keys().collect()).collect();
    let mut own: Vec<_> = effects_by_message(&Ledger::of(recording)).into_iter().collect();
    own.retain(|(effect, _)| {
        right.iter().any(|run| run.contains(effect)) && !right.iter().all(|run| run.contains(effect))
    });
    own.sort_by_key(|(_, call)| *call);
    let mut pairs =
        own.iter().enumerate().flat_map(|(position, later)| own[..position].iter().map(move |it| (it, later)));
    let ((_, first), (_, second)) =
        pairs.find(|((a, _), (b, _))| !right.iter().any(|run| run.contains(a) && run.contains(b)))?;
    let (site, other) = (&recording.operations[*second].site, &recording.operations[*first].site);
    let message =
        format!("safe only if `{}` may take effect beside `{}`, which another answer leads to", site.name, other.name);
    let condition = Finding::condition(Code::ExtraWrite, message)
        .at(site)
        .calls([*first, *second])
        .note("with no fault, each answer leads to only one of the two")
        .help("a retry asked again, and acted on both answers: store the answer before acting on it")
        .accept_if("If both may happen");
    Some(condition)
}
