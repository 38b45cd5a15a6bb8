//! What a write says, which must not change from one attempt to the next.

use std::collections::HashMap;

use super::contrast::{as_first_worded, contrast};
use super::{Baseline, Judgement, brief};
use crate::model::{Body, Code, FaultKind, Finding, Operation, Premise, Recording, SiteKind, Value};

/// What makes two calls attempts at one effect: the site's path, and a fingerprint of the key or the identity.
type Slot<'a> = (&'a str, Option<u128>);

fn by_key(call: &Operation) -> Option<Slot<'_>> {
    Some((&call.site.path, Some(call.key.as_ref()?.fingerprint())))
}

fn by_identity(call: &Operation) -> Slot<'_> {
    (&call.site.effect, call.identity.as_ref().map(Value::fingerprint))
}

fn writes(recording: &Recording) -> impl Iterator<Item = (usize, &Operation)> {
    recording.operations.iter().enumerate().filter(|(_, call)| call.site.kind == SiteKind::Write)
}

/// For each site, the first call whose contents differ from another attempt's, or from the baseline's.
pub(super) fn changes(recording: &Recording, baseline: Option<&Baseline>, judgement: &mut Judgement) {
    let mut findings: Vec<Finding> = Vec::new();
    // Another answer of a fake may rightly lead to another amount.
    let baseline = baseline.filter(|_| !recording.operations.iter().any(|call| call.suffered(FaultKind::Choose)));
    let mut usual = HashMap::<Slot<'_>, Vec<&Value>>::new();
    if writes(recording).any(|(_, call)| call.payload.is_some()) {
        let is_fresh = |call: &Operation| baseline.is_some_and(|it| it.fresh.payloads.contains(&call.site.effect));
        for (_, call) in baseline.into_iter().flat_map(|it| writes(&it.recording)).filter(|(_, call)| !is_fresh(call)) {
            usual.entry(by_identity(call)).or_default().extend(call.payload.as_deref());
        }
    }
    let (mut keyed, mut identified) = (HashMap::new(), HashMap::new());
    for (index, call) in writes(recording).filter(|(_, call)| call.key.is_some() || call.payload.is_some()) {
        let with_key = by_key(call).map(|slot| *keyed.entry(slot).or_insert(index));
        let usual = usual.get(&by_identity(call)).map_or(&[][..], Vec::as_slice);
        // A write that may repeat is an update, which says something new each time, unless the baseline has only one.
        let is_once = call.payload.is_some() && call.identity.is_some() && (!call.site.may_repeat || usual.len() == 1);
        let with_identity = is_once.then(|| *identified.entry(by_identity(call)).or_insert(index));
        let mut earlier = with_key.into_iter().chain(with_identity).filter(|earlier| *earlier != index);
        let finding = earlier.find_map(|earlier| between_attempts(recording, earlier, index)).or_else(|| {
            let finding = against_baseline(recording, call, usual)?.calls([index]);
            if !has_other_answer(recording, index, &baseline?.recording) {
                return Some(finding);
            }
            judgement.caveats.push(Premise::MovedPayload.of(&call.site.name));
            None
        });
        findings.extend(finding.filter(|_| findings.iter().all(|known| !known.is_at(&call.site.path))));
    }
    judgement.findings.extend(findings);
}

/// Whether a read for the message of the call with this index has answered before it as it never does in the baseline.
/// A failure is no answer.
fn has_other_answer(recording: &Recording, index: usize, baseline: &Recording) -> bool {
    let message = recording.message_of(&recording.operations[index]);
    let is_answered = |recording: &Recording, call: &Operation| {
        let is_for_message = message.is_none() || recording.message_of(call) == message;
        call.site.kind == SiteKind::Read && call.body == Body::Applied && call.error.is_none() && is_for_message
    };
    recording.operations[..index].iter().filter(|read| is_answered(recording, read)).any(|read| {
        let is_same_site = |usual: &&Operation| usual.site.path == read.site.path && is_answered(baseline, usual);
        let mut usual = baseline.operations.iter().filter(is_same_site).peekable();
        usual.peek().is_some() && usual.all(|usual| usual.result != read.result)
    })
}

fn between_attempts(recording: &Recording, first: usize, again: usize) -> Option<Finding> {
    let calls = [first, again];
    let [first, again] = calls.map(|index| &recording.operations[index]);
    let name = &again.site.name;
    // One key for two effects is another finding.
    if first.identities() != again.identities()
        || (again.identities().is_empty() && recording.message_of(first) != recording.message_of(again))
    {
        return None;
    }
    let contrast = |name: &str, before: &Value, now: &Value| {
        (before != now)
            .then(|| contrast(name, &as_first_worded(recording, before), &as_first_worded(recording, now)))?
    };
    if let (Some(before), Some(now)) = (&first.payload, &again.payload) {
        let (field, difference) = contrast("payload", before, now)?;
        let message = format!("two attempts of `{name}` differ in `{field}`: {difference}");
        return Some(declared(again, message, &field).calls(calls));
    }
    let mut arguments = first.args.iter().zip(&again.args).filter(|((_, before), _)| !before.is_handle());
    let (field, difference) = arguments.find_map(|((name, before), (_, now))| contrast(name, before, now))?;
    let message = format!("safe only if it does not matter that `{name}` gets one key with different `{field}`");
    let finding = Finding::condition(Code::PayloadChanged, message)
        .at(&again.site)
        .calls(calls)
        .detail("field", &field)
        .note(format!("the key {} comes with {difference}", again.key.as_ref().map(brief).unwrap_or_default()))
        .help(
            "a callee may refuse such a retry, or act on whichever came first: store the values before the first \
             attempt. If the rest does not matter, name what does with `payload = ...`",
        );
    Some(finding)
}

fn against_baseline(recording: &Recording, call: &Operation, usual: &[&Value]) -> Option<Finding> {
    let payload = as_first_worded(recording, call.payload.as_deref().filter(|payload| !usual.contains(payload))?);
    let payload = Some(&*payload).filter(|payload| !usual.contains(payload))?;
    let (field, difference) = contrast("payload", usual.first()?, payload)?;
    let message = format!("`{}` has another `{field}` than with no fault: {difference}", call.site.name);
    Some(declared(call, message, &field).against_baseline(usual.len()))
}

fn declared(call: &Operation, message: String, field: &str) -> Finding {
    Finding::new(Code::PayloadChanged, message)
        .at(&call.site)
        .detail("field", field)
        .help("decide what the effect says once, store that before the first attempt, and send it on every attempt")
}
