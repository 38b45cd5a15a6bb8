//! What it means when a scenario goes wrong in which messages overlap or overtake.

use super::allow::is_allowed;
use super::{Outcome, Request};
use crate::model::{Code, Ending, FaultKind, Finding, Order, Scenario, Step, TargetOptions, Work, message_place};

/// Up to this many messages, every order of them is tried.
const MOST_MESSAGES_PERMUTED: usize = 5;

/// If the target does not say that messages come in any order, makes one condition of what that has brought about.
pub(super) fn soften(options: &TargetOptions, request: &Request, findings: &mut Vec<Finding>) {
    let is_unordered = matches!(&request.work, Work::Play(it) if it.steps.iter().any(|step| step.kind.changes_order()));
    if !is_unordered || request.order != Order::Unknown {
        return;
    }
    let is_new = |finding: &Finding| !request.known.iter().flatten().any(|known| *known == finding.key());
    let is_about_effects = |finding: &Finding| matches!(finding.code, Code::ExtraWrite | Code::IdentityChanged);
    findings.retain(|it| (it.is_error() || (is_about_effects(it) && is_new(it))) && !is_allowed(options, it));
    let worst = findings.drain(..).min_by_key(|finding| finding.severity);
    let condition = Finding::condition(Code::MessageOrder, "safe only if messages come one at a time, and in order")
        .help(
            "if they can overlap or overtake, as webhooks do, say `order = \"any\"` and mend this. If they cannot, say \
         `order = \"fifo\"`",
        );
    findings.extend(worst.map(|worst| condition.shown_by(worst)));
}

/// Where messages may come in any order, withdraws an end state that some order also leaves with no fault.
pub fn excuse_state(request: &Request, outcome: &mut Outcome, mut run: impl FnMut(&Request) -> Outcome) {
    let has_diverged = request.order == Order::Any && outcome.findings.iter().any(|it| it.code == Code::StateDiverged);
    let Some(recording) = outcome.recording.as_ref().filter(|_| has_diverged) else { return };
    // The order in which they were acknowledged is the likeliest, and that in which they first came the next.
    let mut ended: Vec<_> =
        recording.deliveries.iter().filter(|it| it.ending() == Some(&Ending::Acknowledged)).collect();
    ended.sort_by_key(|delivery| delivery.ended.as_ref().map(|(moment, _)| *moment));
    let all: Vec<u32> = (1..=recording.messages).collect();
    let likely =
        [ended.iter().map(|it| it.message).collect(), recording.deliveries.iter().map(|it| it.message).collect()];
    let others = if all.len() <= MOST_MESSAGES_PERMUTED { permutations(&all) } else { Vec::new() };
    let is_reached = likely.into_iter().chain(others).any(|order: Vec<u32>| {
        let again = run(&Request { work: Work::Play(in_order(&order, &all)), known: None, ..request.clone() });
        again.has_ended() && again.recording.is_some_and(|again| again.state == recording.state)
    });
    outcome.findings.retain(|finding| !is_reached || finding.code != Code::StateDiverged);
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
    Scenario { steps }
}
