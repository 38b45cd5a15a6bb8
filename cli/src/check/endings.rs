//! Findings about how a run ended: hangs, deaths, broken invariants, panics and dropped messages.

use super::brief;
use crate::model::{
    Actor, Breach, Checked, Code, Ending, Finding, Hang, HangCause, MAX_CALLS, Recording, Stuck, Subject,
};

pub(super) fn hang(recording: &Recording, hang: &Hang) -> Finding {
    let (what, help) = match hang.cause {
        HangCause::Deadlock => (
            "deadlocked".to_owned(),
            "nothing is left that could end the wait: take locks in one order, and put a time limit on waits",
        ),
        HangCause::TimeLimit => ("outran the time limit".to_owned(), "if it is only slow, raise `--timeout`"),
        HangCause::CallLimit => {
            (format!("made {MAX_CALLS} calls and did not end"), "put a limit on the loop's attempts")
        }
    };
    let who = match hang.stuck.as_slice() {
        [] => "the scenario".to_owned(),
        [only] => name_of(only.actor),
        _ => "both workers".to_owned(),
    };
    let mut finding = Finding::new(Code::Hang, format!("{who} {what}")).help(help);
    finding.hang = Some(hang.cause);
    let calls: Vec<usize> = hang.stuck.iter().filter_map(|stuck| stuck.call).collect();
    if let Some(site) = calls.first().map(|call| &recording.operations[*call].site) {
        // Where a loop happened to be when its limit came says nothing, and would split one finding into many.
        finding = if hang.cause == HangCause::Deadlock { finding.at(site) } else { finding.near(site) };
    }
    let places: Vec<String> = hang.stuck.iter().map(|stuck| whereabouts(recording, stuck, hang.cause)).collect();
    places.iter().fold(finding.calls(calls).detail("waits", &places), Finding::note)
}

fn name_of(actor: Actor) -> String {
    if actor == Actor::Settle { "`settle`".to_owned() } else { format!("worker {actor}") }
}

fn whereabouts(recording: &Recording, stuck: &Stuck, cause: HangCause) -> String {
    let subject = format!("{} {}", name_of(stuck.actor), if cause == HangCause::Deadlock { "waits" } else { "is" });
    let Some(site) = stuck.call.map(|call| &recording.operations[call].site) else {
        return format!("{subject} before its first call");
    };
    let place = site.location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
    format!("{subject} {} `{}`{place}", if stuck.is_inside { "inside" } else { "after" }, site.name)
}

/// The finding for a process that died in the way that `how` describes.
pub fn aborted(recording: &Recording, how: &str) -> Finding {
    let finding = Finding::new(Code::Aborted, format!("the scenario's process {how}"))
        .help("return an error rather than ending the process, and look for endless recursion or a panic in a `Drop`");
    match recording.operations.iter().enumerate().rfind(|(_, call)| call.site.kind.touches_world()) {
        Some((index, call)) => finding.near(&call.site).calls([index]),
        None => finding,
    }
}

/// The first violation of each clause of one invariant.
pub(super) fn violations(recording: &Recording, checked: &Checked) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (clause, error, calls) in &checked.violations {
        let name = &checked.name;
        let subject = Subject::Clause(name.clone(), clause.clone());
        if findings.iter().any(|finding| finding.subject == subject) {
            continue;
        }
        let mut lines = error.lines();
        let heading = if clause.is_empty() {
            format!("`{name}` does not hold")
        } else {
            format!("`{name}` broke its clause `{clause}`")
        };
        let message = lines.next().map_or_else(|| heading.clone(), |first| format!("{heading}: {first}"));
        let finding =
            lines.fold(Finding::new(Code::InvariantViolated, message), Finding::note).calls(calls.iter().copied());
        let location = calls.last().and_then(|call| recording.operations.get(*call)?.site.location.clone());
        let breach = Some(Breach { invariant: name.clone(), clause: clause.clone(), error: error.clone() });
        findings.push(Finding { subject, location, breach, ..finding });
    }
    findings
}

/// What is worth a word even though no effect was harmed.
pub(super) fn warnings(recording: &Recording) -> impl Iterator<Item = Finding> {
    let panic = recording.deliveries.iter().find_map(|delivery| {
        let Some(Ending::Panicked(message)) = delivery.ending() else { return None };
        let first_line = brief(&message.lines().next().unwrap_or_default());
        let finding = Finding::warning(Code::Panic, format!("{} panicked: {first_line}", name_of(delivery.actor)));
        Some(
            finding
                .detail("error", message)
                .help("return the error instead, so that one failed call cannot take a worker down"),
        )
    });
    let dropped = recording.unacknowledged().next().map(|message| {
        let deliveries = recording.deliveries.iter().filter(|delivery| delivery.message == message).count();
        let after = if deliveries == 1 { "its only delivery".to_owned() } else { format!("{deliveries} deliveries") };
        Finding::warning(Code::NeverAcknowledged, format!("message {message} was not acknowledged after {after}"))
            .detail("message", &message)
            .help("acknowledge it when the work turns out to be done, or is rejected for good")
    });
    panic.into_iter().chain(dropped)
}
