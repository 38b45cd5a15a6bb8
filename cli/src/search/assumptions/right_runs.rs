//! The baseline is one right run among several: other answers of `choose` and other orders of messages give more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::{End, Test};
use crate::check::{self, Baseline, answer_scenarios, mixed_answers};
use crate::model::{Code, Ending, FaultKind, FaultSet, Finding, Order, Scenario, Step, Variant, message_place};
use crate::search::{Shown, Trial};

/// Up to this many messages, every order of them is tried.
const MOST_MESSAGES_PERMUTED: usize = 5;

/// The runs with no fault that the others are compared with.
#[derive(Debug)]
pub struct RightRuns {
    /// The one with every first answer, and the messages in their order.
    pub baseline: Arc<Baseline>,
    /// The others that have been asked for so far. One that is no right run is `None`.
    others: Mutex<HashMap<Scenario, Option<Arc<Baseline>>>>,
}

impl RightRuns {
    /// Those of a target with this baseline.
    pub fn new(baseline: Baseline) -> Self {
        Self { baseline: Arc::new(baseline), others: Mutex::default() }
    }
}

/// The run of a `scenario` with no fault, if it comes to its end and `is_right`.
fn right_run(test: &mut Test<'_, '_>, scenario: Scenario, is_right: fn(&Trial) -> bool) -> Option<Arc<Baseline>> {
    let right_runs = test.right_runs()?;
    let others = || right_runs.others.lock().unwrap_or_else(PoisonError::into_inner);
    if scenario.steps.is_empty() {
        return Some(right_runs.baseline.clone());
    } else if let Some(known) = others().get(&scenario) {
        return known.clone();
    }
    let run = test.run_other(scenario.clone(), FaultSet::NONE);
    let recording = run.outcome.recording.as_deref().filter(|_| run.outcome.has_ended() && is_right(&run));
    let right = recording.map(|it| Arc::new(Baseline::of(it.clone(), right_runs.baseline.fresh.clone())));
    others().insert(scenario, right.clone());
    right
}

/// A scenario with other answers and no fault is compared with the baseline alone, as it would always be like itself.
pub(super) fn has_other_answer(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let has_fault = test.scenario.steps.iter().any(|step| step.kind != FaultKind::Choose);
    (has_fault && test.scenario.has(FaultKind::Choose) && trial.outcome.has_ended()).then(|| test.variant())
}

/// Judges a run by the one that it is most like, among those with no fault and an answer that it has had.
pub(super) fn compare_with_answers(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let Some((recording, right_runs)) = trial.outcome.recording.as_deref().zip(test.right_runs()) else {
        return End::Held;
    };
    let is_right = |run: &Trial| {
        run.outcome.unfired.is_empty()
            && run.findings.iter().all(|it| !(it.finding.is_error() && it.finding.is_relative()))
    };
    let scenarios = answer_scenarios(test.scenario, recording, &right_runs.baseline.recording);
    let right: Vec<_> = scenarios.into_iter().filter_map(|scenario| right_run(test, scenario, is_right)).collect();
    let compared = right.iter().map(|right| (check::compare(recording, right, test.options()), right));
    let distance = |(findings, right): &(Vec<Finding>, &Arc<Baseline>)| {
        let errors = findings.iter().filter(|it| it.is_error() && !test.is_allowed(it)).count();
        (errors, findings.len(), !Arc::ptr_eq(right, &right_runs.baseline))
    };
    let Some((mut findings, _)) = compared.min_by_key(distance) else { return End::Held };
    findings.extend(mixed_answers(recording, &right.iter().map(|it| &it.recording).collect::<Vec<_>>()));
    let is_gone = |it: &&Finding| it.is_relative() && findings.iter().all(|own| own.key() != it.key());
    let keys: Vec<_> = trial.findings.iter().map(|it| &it.finding).filter(is_gone).map(Finding::key).collect();
    let show =
        |finding| Shown { finding, recording: trial.outcome.recording.clone(), output: trial.outcome.output.clone() };
    let instead = findings.into_iter().map(show).collect();
    if keys.is_empty() { End::of(instead) } else { End::Withdrawn { keys, instead, closer: None } }
}

pub(super) fn has_diverged_in_any_order(test: &Test<'_, '_>, trial: &Trial) -> Option<Variant> {
    let has_diverged = test.suspects(trial).iter().any(|it| it.finding.code == Code::StateDiverged);
    (test.request.order == Order::Any && has_diverged).then(|| test.variant())
}

/// Withdraws an end state that some order of the messages also leaves with no fault.
pub(super) fn compare_with_orders(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let Some(recording) = &trial.outcome.recording else { return End::Held };
    // The order in which they were acknowledged is the likeliest, and that in which they first came the next.
    let mut ended: Vec<_> =
        recording.deliveries.iter().filter(|it| it.ending() == Some(&Ending::Acknowledged)).collect();
    ended.sort_by_key(|delivery| delivery.ended.as_ref().map(|(moment, _)| *moment));
    let all: Vec<u32> = (1..=recording.messages).collect();
    let likely =
        [ended.iter().map(|it| it.message).collect(), recording.deliveries.iter().map(|it| it.message).collect()];
    let others = if all.len() <= MOST_MESSAGES_PERMUTED { permutations(&all) } else { Vec::new() };
    let options = test.options();
    let is_reached = likely.into_iter().chain(others).any(|order: Vec<u32>| {
        right_run(test, in_order(&order, &all), |_| true)
            .is_some_and(|right| right.fresh.is_same_state(&right.recording, recording, options))
    });
    let diverged = trial.findings.iter().filter(|it| it.finding.code == Code::StateDiverged);
    let keys = diverged.map(|it| it.finding.key()).collect();
    if is_reached { End::Withdrawn { keys, instead: Vec::new(), closer: None } } else { End::Held }
}

fn permutations(items: &[u32]) -> Vec<Vec<u32>> {
    let starting_with = |first: &u32| {
        let rest: Vec<u32> = items.iter().copied().filter(|item| item != first).collect();
        permutations(&rest).into_iter().map(|rest| [vec![*first], rest].concat()).collect::<Vec<_>>()
    };
    if items.is_empty() { vec![Vec::new()] } else { items.iter().flat_map(starting_with).collect() }
}

/// The scenario in which `all` messages come in `order`: those that are at the front too early go to the back.
fn in_order(order: &[u32], all: &[u32]) -> Scenario {
    let (mut queue, mut steps) = (all.to_vec(), Vec::<Step>::new());
    for next in order {
        let Some(position) = queue.iter().position(|message| message == next) else { continue };
        for place in queue[..position].iter().map(|message| message_place(*message)) {
            let times = steps.iter().filter(|step| step.place == place).count() as u32;
            steps.push(Step::new(FaultKind::Reorder, place, times + 1));
        }
        queue.rotate_left(position);
        queue.remove(0);
    }
    Scenario::of(steps)
}
