//! What is a bug or not, depending on a fact that only the user knows, and can be seen in one run.

use std::collections::HashMap;

use super::brief;
use crate::model::{Body, Booking, Code, FaultKind, Finding, Ledger, Operation, Recording, Sighting, Subject};

/// For each site, the first effect that may be one which another site has just made under its own name.
pub(super) fn shared_effects(ledger: &Ledger<'_>, baseline: &Recording) -> Vec<Finding> {
    let operations = &ledger.recording.operations;
    let is_unsure = |call: &Operation| {
        let hides_success = call.suffered(FaultKind::LostAcknowledgement) || call.suffered(FaultKind::LateWrite);
        hides_success || call.suffered(FaultKind::BadStatus) || (call.body != Body::NotRun && call.answered.is_none())
    };
    if !operations.iter().any(is_unsure) {
        return Vec::new();
    }
    let units = ledger.accounts.iter().flat_map(|account| &account.units);
    let mut effects: Vec<_> = units.filter(|unit| unit.stands && !operations[unit.call].site.may_repeat).collect();
    effects.sort_by_key(|unit| unit.call);
    let (mut unsure, mut findings) = (HashMap::new(), Vec::<Finding>::new());
    for unit in effects {
        let call = &operations[unit.call];
        let Some(identity) = call.identity_at(unit.entry) else { continue };
        let is_usual = || {
            baseline
                .operations
                .iter()
                .any(|it| it.site.effect == call.site.effect && it.identities().contains(identity))
        };
        let first: Option<usize> = unsure.get(&unit.identity).copied();
        if let Some(first) = first.filter(|_| !is_usual() && findings.iter().all(|it| !it.is_at(&call.site.path))) {
            let (name, other) = (&call.site.name, &operations[first].site.name);
            let finding = Finding::condition(
                Code::SharedEffect,
                format!("safe only if `{name}` is another effect than `{other}`"),
            )
            .at(&call.site)
            .calls([first, unit.call])
            .detail("identity", identity)
            .note(format!("`{other}` seemed to fail, but both took effect for {}", brief(identity)))
            .help(
                "if they are two ways to one effect, give both `effect = \"...\"`, and fall back only after a definite \
                 refusal",
            )
            .accept_if("If not");
            findings.push(finding);
        }
        if is_unsure(call) {
            unsure.insert(unit.identity, unit.call);
        }
    }
    findings
}

/// For each site, the first undo that takes effect again when nothing is left to cancel.
pub(super) fn repeated_undos(ledger: &Ledger<'_>) -> Vec<Finding> {
    let (recording, mut findings) = (ledger.recording, Vec::<Finding>::new());
    for &(index, entry) in &ledger.idle_undos {
        let (call, identity) = (&recording.operations[index], recording.operations[index].identity_at(entry));
        let is_same = |other: &usize| {
            let earlier = &recording.operations[*other];
            let is_for_same = match identity {
                Some(identity) => earlier.identities().contains(identity),
                None => recording.message_of(earlier) == recording.message_of(call) && earlier.args == call.args,
            };
            *other != index && earlier.site == call.site && ledger.booking(*other) == Booking::Undo && is_for_same
        };
        let is_new = !call.site.may_repeat && findings.iter().all(|it| !it.is_at(&call.site.path));
        let Some(other) = (0..recording.operations.len()).rfind(is_same).filter(|_| is_new) else { continue };
        let (name, subject) = (&call.site.name, identity.map(|it| format!(" for {}", brief(it))).unwrap_or_default());
        let finding = Finding::condition(Code::UndoRepeated, format!("safe only if `{name}` may take effect twice"))
            .at(&call.site)
            .calls([other.min(index), other.max(index)])
            .detail("identity", &identity)
            .note(format!("it took effect more often{subject} than there was something to undo"))
            .help(
                "if it gives something back, as a refund does, send a key that every attempt shares. If a second one \
                 changes nothing, as with a delete, declare `may_repeat`",
            );
        findings.push(finding);
    }
    findings
}

/// The condition that comes of something seen on a socket.
pub(super) fn of_sighting(recording: &Recording, sighting: &Sighting) -> Option<Finding> {
    Some(match sighting {
        Sighting::UnseenRequest(route) => {
            let message = format!("safe only if `{route}` may repeat and be lost, as no site stands for that request");
            let finding = Finding::condition(Code::UnseenWrite, message)
                .detail("request", route)
                .help("put `#[write]` on the function that sends it, or `#[read]` if it changes nothing")
                .accept_if("If it does not matter");
            Finding { subject: Subject::Names(vec![route.clone()]), ..finding }
        }
        Sighting::UnseenChange(store, verb) => {
            let message = format!("safe only if what is changed at {store} outside all sites may repeat and be lost");
            let finding = Finding::condition(Code::UnseenTraffic, message)
                .detail("store", store)
                .note(format!("a worker sends it `{verb}`, and no site stands for that"))
                .help("put `#[write]` on the function that sends it, or in a transaction on the one that commits")
                .accept_if("If it does not matter");
            Finding { subject: Subject::Names(vec![store.clone()]), ..finding }
        }
        Sighting::SecondRequest(call, route) => {
            let site = &recording.operations.get(*call)?.site;
            let message = format!("safe only if nothing can come between the requests of `{}`", site.name);
            Finding::condition(Code::UnseenWrite, message)
                .at(site)
                .calls([*call])
                .detail("request", route)
                .note(format!(
                    "its body sends `{route}` after another request, and faults come only around the whole body"
                ))
                .help("annotate each request by itself")
        }
        Sighting::HandlerInWorld(call) => {
            let site = &recording.operations.get(*call)?.site;
            let message =
                "safe only if the handler keeps nothing in memory, as it runs in a server that `setup` started";
            Finding::condition(Code::HandlerInWorld, message)
                .near(site)
                .calls([*call])
                .note("that server survives every crash, and both workers share it")
                .help("start the server in `boot`")
        }
    })
}
