//! What pruning needs to know of a run, as hashes. It is made in the run's own process, so that no trace need be sent.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::places::Spot;
use crate::model::{
    Actor, Body, Delivery, Ending, FaultKind, Moment, Operation, Recording, Run, SiteKind, Step, Value,
};

/// A run whose workers depend on nothing but their messages and the answers to their calls.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outline {
    /// Its calls, in order.
    pub calls: Vec<CallHashes>,
    /// For each offer: the index of its call, unless it is about a message.
    pub offers: Vec<Option<usize>>,
    /// The call at which the scenario's last step came, and whether that delivery made no call after it.
    pub latest: Option<(usize, bool)>,
    /// Whether two workers took part.
    pub is_contended: bool,
    /// Whether nothing in it could tell how much time has passed.
    pub is_timeless: bool,
    /// Whether no other worker has failed, or has done anything while the call of the last step was under way.
    pub is_undisturbed: bool,
    /// What each delivery saw, whatever the schedule, and the order of the writes to each identity.
    pub views: u64,
    /// If the last step cut a delivery short: all that happened, less how and where exactly it was cut.
    pub course: Option<u64>,
}

/// One call: what it asks, the answer of its body if that ran, and all that its worker had seen when it asked.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CallHashes(pub u64, pub Option<u64>, pub u64);

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Outline {
    /// None if the run has, or may have, depended on anything else. `latest` is the last step, and where it came.
    pub(super) fn of(run: &Run, latest: Option<(&Step, Spot)>, offers: &[Option<Spot>]) -> Option<Self> {
        // An invariant sees the world itself, and every fault and moment of the trace.
        let sealed = run.sealed.filter(|_| run.stop.is_none() && run.invariants.is_empty())?;
        let (recording, operations) = (&run.recording, &run.recording.operations);
        let is_unrecorded = |call: &Operation| {
            call.body == Body::Applied && call.error.is_none() && call.result.as_ref().is_none_or(Value::is_opaque)
        };
        if operations.iter().any(|call| call.site.kind.touches_world() && is_unrecorded(call)) {
            return None;
        }
        let (calls, seen) = histories(recording, sealed.has_memory);
        let index_of = |spot| if let Spot::Call(index) = spot { Some(index) } else { None };
        let (step, index) = latest.and_then(|(step, spot)| Some((step, index_of(spot)?))).unzip();
        let is_last_of_delivery = |index: usize| {
            let call = &operations[index];
            call.parent.is_none() && operations[index + 1..].iter().all(|later| later.delivery != call.delivery)
        };
        let is_contended = recording.deliveries.iter().any(|delivery| delivery.actor == Actor::B);
        let is_cut = step.is_some_and(|step| matches!(step.kind, FaultKind::Crash | FaultKind::Cancellation));
        let cut = index.filter(|index| is_cut && !is_contended && is_last_of_delivery(*index));
        let is_undisturbed = |index: usize| {
            let call = &operations[index];
            let is_during = |moment: Moment| call.arrived < moment && call.answered.is_none_or(|end| moment < end);
            let mut others = recording.deliveries.iter().filter(|delivery| delivery.actor != call.actor);
            let is_quiet = |it: &Delivery| matches!(it.ended, Some((end, Ending::Acknowledged)) if !is_during(it.began) && !is_during(end));
            others.all(is_quiet) && !operations.iter().any(|other| other.actor != call.actor && is_during(other.began))
        };
        let state = recording.state.as_ref().map(Value::fingerprint);
        Some(Self {
            offers: offers.iter().map(|spot| spot.and_then(index_of)).collect(),
            latest: index.map(|index| (index, is_last_of_delivery(index))),
            is_contended,
            is_undisturbed: index.is_some_and(is_undisturbed),
            is_timeless: !sealed.may_depend_on_time && operations.iter().all(|call| call.site.key_ttl.is_none()),
            views: hash((views(recording, &seen), order_of_writes(recording, &calls), state)),
            course: cut.map(|cut| hash((course(recording, &calls, cut, sealed.has_memory), state))),
            calls,
        })
    }
}

fn question(call: &Operation) -> u64 {
    let arguments = call.args.iter().map(|(_, value)| value);
    let declared = call.identities().iter().chain(&call.key).chain(call.payload.as_deref());
    hash((&call.site.path, Value::fingerprint_all(arguments.chain(declared))))
}

fn answer(call: &Operation) -> Option<u64> {
    // After a lost acknowledgement, the error is the injected one.
    let error = call.error.as_ref().filter(|_| call.faults.is_empty());
    let result = call.result.as_ref().map(Value::fingerprint);
    matches!(call.body, Body::Applied | Body::Declined).then(|| hash((call.body, result, call.is_none, error)))
}

/// The calls, and for each delivery all that its worker had seen by its end.
fn histories(recording: &Recording, has_memory: bool) -> (Vec<CallHashes>, Vec<u64>) {
    let mut seen: Vec<u64> = recording.deliveries.iter().map(|delivery| hash(delivery.message)).collect();
    let mut memories: HashMap<Actor, usize> = HashMap::new();
    // What has been seen outside all deliveries: by `settle`, or by a worker's first `boot`.
    let mut seen_outside: HashMap<Actor, u64> = HashMap::new();
    let mut calls = Vec::with_capacity(recording.operations.len());
    for call in &recording.operations {
        let (question, answer) = (question(call), answer(call));
        let Some(delivery) = call.delivery else {
            let seen = seen_outside.entry(call.actor).or_default();
            let history = hash((call.actor == Actor::Settle, *seen, question));
            *seen = hash((history, answer, &call.error, &call.faults));
            calls.push(CallHashes(question, answer, history));
            continue;
        };
        let earlier = memories.insert(call.actor, delivery).filter(|earlier| has_memory && *earlier != delivery);
        if let Some(earlier) = earlier.filter(|it| recording.deliveries[*it].ending() != Some(&Ending::Crashed)) {
            seen[delivery] = hash((seen[earlier], seen[delivery]));
        }
        let history = hash((seen[delivery], question));
        seen[delivery] = hash((history, answer, &call.error, &call.faults));
        calls.push(CallHashes(question, answer, history));
    }
    (calls, seen)
}

fn views(recording: &Recording, seen: &[u64]) -> u64 {
    let deliveries = recording.deliveries.iter().zip(seen);
    let mut views: Vec<u64> = deliveries
        .map(|(delivery, seen)| hash((delivery.actor, delivery.attempt, seen, ending(delivery.ending()))))
        .collect();
    views.sort_unstable();
    // A worker that blocks passes the turn, which shows in nothing that it sees.
    let turns = recording.operations.chunk_by(|a, b| a.actor == b.actor).count();
    let settled: Vec<_> = recording.operations.iter().filter(|it| it.delivery.is_none()).map(question).collect();
    hash((views, turns, settled))
}

fn ending(ending: Option<&Ending>) -> impl Hash {
    ending.map(|ending| (std::mem::discriminant(ending), ending.text()))
}

/// Equal for two runs that differ only in the order of writes to different identities, or of equal writes.
fn order_of_writes(recording: &Recording, calls: &[CallHashes]) -> u64 {
    let (mut so_far, mut barrier, mut by_identity) = (0_u64, 0_u64, HashMap::<u128, u64>::new());
    let writes = recording.operations.iter().zip(calls).filter(|(call, _)| call.site.kind == SiteKind::Write);
    for (write, CallHashes(question, ..)) in writes.filter(|(call, _)| call.body != Body::NotRun) {
        // A write with no identity may touch anything.
        if write.identities().is_empty() {
            barrier = hash((barrier, so_far, question));
        }
        for identity in write.identities() {
            // As text, since two sites may take one id as a number and as a string.
            let name = identity.as_i64().map(|number| Value::of(&number.to_string()));
            let earlier = by_identity.entry(name.as_ref().unwrap_or(identity).fingerprint()).or_default();
            *earlier = hash((*earlier, question));
            so_far = so_far.wrapping_add(hash((*earlier, barrier)));
        }
    }
    hash((so_far, barrier))
}

fn course(recording: &Recording, calls: &[CallHashes], cut: usize, has_memory: bool) -> u64 {
    let all = recording.operations.iter().zip(calls).enumerate();
    let calls: Vec<_> = all
        .filter(|(index, (call, _))| *index != cut || call.body != Body::NotRun)
        .map(|(index, (call, CallHashes(question, answer, _)))| {
            (call.delivery, question, answer, (index != cut).then_some(&call.faults))
        })
        .collect();
    // Only memory tells a crash from a cancellation.
    let is_told = |index: usize| has_memory || Some(index) != recording.operations[cut].delivery;
    let deliveries: Vec<_> = (recording.deliveries.iter().enumerate())
        .map(|(index, it)| (it.message, &it.faults, is_told(index).then(|| ending(it.ending()))))
        .collect();
    hash((calls, deliveries))
}
