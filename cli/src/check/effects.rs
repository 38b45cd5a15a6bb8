//! What the ledger of one run shows by itself: repeated identities and reused keys.

use super::contrast::contrast;
use super::{brief, help, times};
use crate::model::{Booking, Code, Finding, Ledger, Operation, Recording, Value, other_ids};

/// The first identity to take effect twice, for each site.
pub(super) fn duplicates(recording: &Recording, ledger: &Ledger<'_>) -> Vec<Finding> {
    let operations = &recording.operations;
    let mut findings: Vec<Finding> = Vec::new();
    for &(index, entry, first) in &ledger.repeats {
        let repeat = &operations[index];
        let Some(identity) = repeat.identity_at(entry).filter(|_| !repeat.site.may_repeat) else { continue };
        if findings.iter().any(|finding| finding.is_at(&repeat.site.path)) {
            continue;
        }
        let is_same = |(later, entry, of): &&(usize, usize, usize)| {
            *of == first && (repeat.batch.is_none() || operations[*later].identity_at(*entry) == Some(identity))
        };
        let calls: Vec<usize> =
            [first].into_iter().chain(ledger.repeats.iter().filter(is_same).map(|it| it.0)).collect();
        let name =
            if operations[first].site.path == repeat.site.path { &repeat.site.name } else { &repeat.site.effect };
        let message = format!("`{name}` took effect {} for {}", times(calls.len()), brief(identity));
        let finding = Finding::new(Code::DuplicateWrite, message)
            .at(&repeat.site)
            .detail("operation_name", &repeat.site.name)
            .detail("identity", identity)
            .detail("count", &calls.len())
            .help(help::for_duplicate(recording, &operations[first], repeat));
        findings.push(note_keys(finding, &operations[first], repeat).calls(calls));
    }
    findings
}

/// Points at the part in which the keys of two attempts differ, and at the ids that the callee gave them, if those do.
pub(super) fn note_keys(mut finding: Finding, first: &Operation, repeat: &Operation) -> Finding {
    let difference = first.key.as_ref().zip(repeat.key.as_ref()).and_then(|(a, b)| contrast("key", a, b));
    finding.notes.extend(difference.map(|(part, difference)| format!("the attempts differ in `{part}`: {difference}")));
    if let Some([first, second]) = other_ids(first, repeat) {
        finding.notes.push(format!("the callee answered with {}, and then with {}", brief(first), brief(second)));
        finding.is_borne_out = true;
    }
    finding
}

/// The first key to be sent for two different effects, for each site.
pub(super) fn reused_keys(recording: &Recording, ledger: &Ledger<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (index, swallowed) in recording.operations.iter().enumerate() {
        let (Booking::Swallowed(first), Some(key)) = (ledger.booking(index), &swallowed.key) else { continue };
        let Some([earlier, later]) = distinct_purposes(recording, &recording.operations[first], swallowed) else {
            continue;
        };
        if findings.iter().all(|finding| !finding.is_at(&swallowed.site.path)) {
            let message =
                format!("`{}` got the key {} for both {earlier} and {later}", swallowed.site.name, brief(key));
            let finding = Finding::new(Code::KeyReused, message)
                .at(&swallowed.site)
                .calls([first, index])
                .detail("key", key)
                .note(format!("the callee takes {later} for a retry, and refuses it or does nothing"))
                .help("build the key from everything that makes the effect distinct, such as the request's id");
            findings.push(finding);
        }
    }
    findings
}

/// What each of two calls was for, if that differs.
fn distinct_purposes(recording: &Recording, first: &Operation, second: &Operation) -> Option<[String; 2]> {
    match (first.identities(), second.identities()) {
        _ if first.site.path != second.site.path => Some([first, second].map(|it| format!("`{}`", it.site.name))),
        ([a], [b]) => (a.fingerprint() != b.fingerprint()).then(|| [brief(a), brief(b)]),
        // A retry may leave out the entries that are known to have arrived.
        (a @ [_, ..], b @ [_, ..]) => {
            b.iter().any(|it| !a.contains(it)).then(|| [a, b].map(|it| brief(&Value::of(it))))
        }
        _ => {
            let messages = [recording.message_of(first)?, recording.message_of(second)?];
            (messages[0] != messages[1]).then(|| messages.map(|message| format!("message {message}")))
        }
    }
}
