//! What the ledger of one run shows by itself: repeated identities and reused keys.

use super::{brief, help, times};
use crate::model::{Booking, Code, Finding, Ledger, Operation, Recording, Value};

/// The first identity to take effect twice, for each site.
pub(super) fn duplicates(recording: &Recording, ledger: &Ledger<'_>) -> Vec<Finding> {
    let operations = &recording.operations;
    let mut findings: Vec<Finding> = Vec::new();
    for (index, repeat) in operations.iter().enumerate() {
        let Booking::Repeat(first) = ledger.booking(index) else { continue };
        let Some(identity) = repeat.identity.as_ref().filter(|_| !repeat.site.may_repeat) else { continue };
        if findings.iter().any(|finding| finding.is_at(&repeat.site.path)) {
            continue;
        }
        let repeats = (index..operations.len()).filter(|later| ledger.booking(*later) == Booking::Repeat(first));
        let calls: Vec<usize> = [first].into_iter().chain(repeats).collect();
        let name =
            if operations[first].site.path == repeat.site.path { &repeat.site.name } else { &repeat.site.effect };
        let message = format!("`{name}` took effect {} for {}", times(calls.len()), brief(identity));
        let finding = Finding::new(Code::DuplicateWrite, message)
            .at(&repeat.site)
            .detail("operation_name", &repeat.site.name)
            .detail("identity", identity)
            .detail("count", &calls.len())
            .help(help::for_duplicate(recording, &operations[first], repeat));
        findings.push(finding.calls(calls));
    }
    findings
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
                .note(format!("the callee takes {later} for a retry, and does nothing"))
                .help("build the key from everything that makes the effect distinct, such as the request's id");
            findings.push(finding);
        }
    }
    findings
}

/// What each of two calls was for, if that differs.
fn distinct_purposes(recording: &Recording, first: &Operation, second: &Operation) -> Option<[String; 2]> {
    match (&first.identity, &second.identity) {
        (Some(a), Some(b)) => (Value::fingerprint(a) != b.fingerprint()).then(|| [brief(a), brief(b)]),
        _ => {
            let messages = [recording.message_of(first)?, recording.message_of(second)?];
            (messages[0] != messages[1]).then(|| messages.map(|message| format!("message {message}")))
        }
    }
}
