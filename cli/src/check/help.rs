//! The help line of a finding, which depends on how it came about.

use std::time::Duration;

use super::times;
use crate::model::{
    Actor, Body, Booking, Ending, FaultKind, Keys, Ledger, Operation, Recording, Scenario, SiteKind, Value,
};

const DAY: Duration = Duration::from_secs(24 * 3600);
const DECLARE_A_KEY: &str = "send an idempotency key that every attempt shares, and declare it with `key = ...`";
const CHOOSE_ONE: &str = "choose, as this callee takes no key: say `may_repeat = true` in its rule, or note the attempt \
                          before the call and say `may_skip = true`";
const SEND_THE_HEADER: &str = "send an `Idempotency-Key` header that every attempt shares";
/// A field with one of these in its name may be a key.
const KEY_WORDS: [&str; 8] = ["key", "uuid", "nonce", "dedup", "token", "request_id", "requestid", "client_"];

/// How to have a second call of one site take no effect, as far as its callee is known.
fn how_to_send_a_key(first: &Operation, repeat: &Operation) -> String {
    let rule = match &repeat.site.keys {
        Keys::Annotated => return DECLARE_A_KEY.into(),
        Keys::None => return CHOOSE_ONE.into(),
        Keys::Shared(_) => return SEND_THE_HEADER.into(),
        Keys::Unknown(rule) => rule,
    };
    let is_tool = rule.starts_with("tool");
    let root = if is_tool { "arguments" } else { "body" };
    let [first, repeat] = [first, repeat].map(|call| call.args.iter().find(|(name, _)| name == root).map(|it| &it.1));
    let is_candidate = |(name, value): &(&str, &Value)| {
        KEY_WORDS.iter().any(|word| name.to_lowercase().contains(word)) && repeat.is_some_and(|it| it[*name] == **value)
    };
    let field = first.into_iter().flat_map(Value::fields).find(is_candidate).map_or("NAME", |(name, _)| name);
    let header = if is_tool { "" } else { "in the header `Idempotency-Key`, or " };
    format!(
        "if the callee takes an idempotency key, send one that every attempt shares: {header}in a field that a rule names, as \
         in `sites = [{{ {rule}, key = \"{root}.{field}\" }}]`. In that rule, `kind = \"read\"` says that the call changes \
         nothing, and `may_repeat = true` that a second one does no harm"
    )
}

pub(super) fn for_duplicate(recording: &Recording, first: &Operation, repeat: &Operation) -> String {
    let anywhere = |kind| recording.operations.iter().any(|call| call.suffered(kind));
    let scenario: Scenario = recording.scenario.parse().unwrap_or_default();
    let has = |kind| scenario.has(kind);
    let is_race = [first.actor, repeat.actor].contains(&Actor::B) && has(FaultKind::Switch);
    let send_a_key = how_to_send_a_key(first, repeat);
    let is_below_the_site = first.faults.iter().any(|fault| fault.during) && first.occurrence == repeat.occurrence;
    let has_model = recording.operations.iter().any(|call| call.site.is_model);
    match (&first.key, &repeat.key) {
        _ if first.site.path != repeat.site.path => format!(
            "`{}` may have succeeded although it seemed to fail: store the choice before the first attempt, and \
             fall back on `{}` only after a definite refusal",
            first.site.name, repeat.site.name
        ),
        (Some(a), Some(b)) if a == b && repeat.site.key_ttl.is_none() => {
            "the callee ignores this key, as it gave two ids for it: look the effect up before a retry, or note the attempt \
             before the call and declare `may_skip`. If a second one does no harm, declare `may_repeat`"
                .into()
        }
        (Some(a), Some(b)) if a == b => {
            "the callee had forgotten the key: look the effect up before a late retry, or keep your own record".into()
        }
        (Some(_), Some(_)) if has_model => {
            "the attempts carry different keys. A model gives each tool call a new id, and may word it anew: derive the key \
             from what the effect is, such as the order"
                .into()
        }
        _ if is_below_the_site => {
            format!("the HTTP client sent the request again by itself: turn its retries off, or {send_a_key}")
        }
        (Some(_), Some(_)) => {
            "the attempts carry different keys: derive the key from what the effect is, so that they all share it"
                .into()
        }
        _ if first.batch.as_ref().is_some_and(|batch| !batch.rejected.is_empty()) => {
            "the callee took some entries of the first batch: send again only those that it rejected".into()
        }
        _ if anywhere(FaultKind::StaleRead) => format!("the check read a stale answer: {send_a_key}"),
        _ if anywhere(FaultKind::LateWrite) => {
            format!("a lookup cannot see a request that is still on its way: {send_a_key}")
        }
        _ if is_race => format!("both workers passed the check: make check and write one atomic step, or {send_a_key}"),
        _ if first.delivery == repeat.delivery && has(FaultKind::Race) => {
            format!("two tasks or threads passed the check: make check and write one atomic step, or {send_a_key}")
        }
        _ if first.delivery == repeat.delivery
            && (first.suffered(FaultKind::LostAcknowledgement) || first.suffered(FaultKind::BadStatus)) =>
        {
            format!("an ambiguous error may hide a success: retry only a definite refusal, or {send_a_key}")
        }
        _ => send_a_key,
    }
}

/// `last_attempt` is the index of the latest call that could have made the effect.
pub(super) fn for_loss(ledger: &Ledger<'_>, last_attempt: Option<usize>, was_undone: bool) -> Option<&'static str> {
    let recording = ledger.recording;
    if recording.unacknowledged().next().is_some() {
        return Some(for_blocked_retries(recording));
    }
    let is_swallowed = last_attempt.is_some_and(|index| matches!(ledger.booking(index), Booking::Swallowed(_)));
    let outlived_delivery = |call: &Operation| {
        let ended = call.delivery.and_then(|index| recording.deliveries[index].ended.as_ref());
        ended.is_some_and(|(moment, ending)| *ending == Ending::Acknowledged && moment.tick < call.began.tick)
    };
    let has_stored = |call: &Operation| {
        let is_stored =
            |it: &Operation| it.site.kind == SiteKind::Write && it.body == Body::Applied && !outlived_delivery(it);
        recording.operations.iter().any(|earlier| earlier.delivery == call.delivery && is_stored(earlier))
    };
    let is_in_last_delivery = |call: &Operation| call.delivery == recording.deliveries.len().checked_sub(1);
    let is_ignored_failure =
        |call: &Operation| is_in_last_delivery(call) && call.faults.iter().any(|fault| fault.kind.is_error());
    let has_tried_again = |call: &Operation| {
        recording.operations.iter().any(|it| it.site == call.site && it.began < call.began && outlived_delivery(it))
    };
    let has_failed_in_background = |call: &Operation| outlived_delivery(call) && !call.faults.is_empty();
    let is_contended = recording.deliveries.iter().any(|delivery| delivery.actor == Actor::B);
    let has_suffered = |kind| recording.operations.iter().any(|call| call.suffered(kind));
    let acknowledged: Vec<_> =
        recording.deliveries.iter().filter(|it| it.ending() == Some(&Ending::Acknowledged)).collect();
    let is_out_of_order = !acknowledged.is_sorted_by_key(|delivery| delivery.message);
    let has_interleaved = recording.operations.chunk_by(|a, b| a.actor == b.actor).count() > 2;
    let message_faults = || recording.deliveries.iter().flat_map(|delivery| &delivery.faults);
    Some(match last_attempt.map(|index| &recording.operations[index]) {
        _ if is_swallowed && was_undone => {
            "the callee took this call for a repeat of an effect that has been undone: use a new key after an undo"
        }
        _ if is_swallowed => {
            "the callee had seen this key for another effect: build it from what makes this one distinct"
        }
        _ if recording.is_one_process() => {
            "one process had two messages at once, and dropped one: have the second wait, or fail it so that it comes again"
        }
        _ if was_undone && is_contended => {
            "one worker undid the effect that the other relied on: undo only what this attempt has made itself"
        }
        _ if was_undone => {
            "the message was acknowledged after the undo: return the error, or if giving up is right, declare `may_skip`"
        }
        Some(call) if call.batch.as_ref().is_some_and(|batch| !batch.rejected.is_empty()) => {
            "the batch succeeded, but the callee rejected this entry: read the reply, and send those entries again"
        }
        _ if recording.operations.iter().any(|call| call.actor == Actor::Settle && !call.faults.is_empty()) => {
            "`settle` ran again after its fault, and took the entry for done: mark it done only after the write"
        }
        Some(call) if outlived_delivery(call) && call.suffered(FaultKind::Outage) && has_tried_again(call) => {
            "the background work gave up during the outage: go on trying for longer, with growing pauses. If no outage \
             lasts that long, set `outage`"
        }
        // The delivery stored something first, so the background work may well be an outbox's relay.
        Some(call) if outlived_delivery(call) && has_stored(call) => {
            "the background work took the entry for done although this write had not succeeded: mark it done only \
             afterwards, and have `boot` or a timer pick up what is left"
        }
        Some(call) if outlived_delivery(call) => {
            "the message was acknowledged before the write, and nothing took that up again: acknowledge it only \
             afterwards, or keep the work where a timer or a restart finds it until it has succeeded"
        }
        _ if has_suffered(FaultKind::ErrorReply) => {
            "the callee refused inside a reply that looks like a success, and the message was acknowledged: read the reply's \
             `ok`, `errors` or `isError`, and fail if the work is not done"
        }
        Some(call) if call.suffered(FaultKind::BadStatus) => {
            "the response had a failing status, and the message was acknowledged: return an error for 429 and 5xx"
        }
        Some(call) if call.suffered(FaultKind::Outage) && is_in_last_delivery(call) => {
            "the retries ran out, and the message was acknowledged all the same: return the error, so that it comes again"
        }
        Some(call) if is_in_last_delivery(call) && call.answered.is_some() => {
            "the write failed and the message was acknowledged all the same: return the error, so that it comes \
             again, or declare `may_skip`"
        }
        None if recording.operations.iter().any(|it| it.site.kind == SiteKind::Choice && !it.faults.is_empty()) => {
            "another answer led past the write, and the message was acknowledged: if the work is not done after that \
             answer, return an error. If the answer is a decision against it, make that a `#[gate]`"
        }
        _ if has_suffered(FaultKind::Shutdown) => {
            "the worker stopped early, and acknowledged the message all the same: return an error for unfinished work"
        }
        None if has_suffered(FaultKind::BadStatus) => {
            "a failing status was taken for an answer, and led past the write: return an error for 429 and 5xx"
        }
        None if has_interleaved && message_faults().any(|kind| *kind == FaultKind::Overlap) => {
            "each message looked before the other had written: make the check and the write one atomic step"
        }
        None if is_out_of_order || message_faults().any(|kind| kind.changes_order()) => {
            "a message came before what it needs, and was acknowledged: return an error, so that it comes again"
        }
        None if message_faults().any(|kind| *kind == FaultKind::ClockSkew) => {
            "the wall clock was behind the timers: if a timer fires before the work is due, wait again"
        }
        None if recording.operations.iter().any(has_failed_in_background) => {
            "the message was acknowledged, and the background work did not get to the write after its fault: have \
             `boot` or a timer pick up what is left, and mark it done only afterwards"
        }
        None if recording.operations.iter().any(is_ignored_failure) => {
            "a failed call led past the write: return its error, so that the message comes again, or declare `may_skip`"
        }
        _ if recording.deliveries.len() > recording.messages as usize => {
            "the work was taken for done before it was: mark it done only after the write"
        }
        _ => return None,
    })
}

/// How often and for how long a lost effect was tried: by its message's deliveries, or else by these calls.
pub(super) fn retries(recording: &Recording, attempts: &[usize]) -> Option<String> {
    let (what, starts): (_, Vec<Duration>) = match recording.unacknowledged().next() {
        Some(message) => {
            let own = recording.deliveries.iter().filter(|delivery| delivery.message == message);
            ("the message was delivered", own.map(|delivery| delivery.began.elapsed).collect())
        }
        None => {
            let failed = attempts.iter().map(|call| &recording.operations[*call]).filter(|call| call.error.is_some());
            ("it was tried", failed.map(|call| call.began.elapsed).collect())
        }
    };
    let span = Duration::from_secs(starts.last()?.saturating_sub(starts[0]).as_secs());
    let span = if span.is_zero() { "under a second".to_owned() } else { humantime::format_duration(span).to_string() };
    (starts.len() > 1).then(|| format!("{what} {} in {span}, and then no more", times(starts.len())))
}

pub(super) fn for_divergence(recording: &Recording) -> Option<&'static str> {
    let scenario: Scenario = recording.scenario.parse().unwrap_or_default();
    if recording
        .operations
        .iter()
        .flat_map(|call| &call.faults)
        .any(|fault| fault.during && fault.kind == FaultKind::Crash)
    {
        Some("the crash left the files half written: write a temporary file, and rename it when it is whole")
    } else if scenario.steps.iter().any(|step| step.kind.is_preemption()) {
        Some("two changes were under way at once: make each one atomic step, such as a conditional update")
    } else if recording.deliveries.len() > recording.messages as usize {
        Some("a message came again: record that it is handled in the same transaction as the change that it makes")
    } else {
        None
    }
}

fn for_blocked_retries(recording: &Recording) -> &'static str {
    let was_cut_short = |ending| recording.deliveries.iter().any(|delivery| delivery.ending() == Some(&ending));
    let span = recording.deliveries.last().map_or(Duration::ZERO, |last| last.began.elapsed);
    if span < DAY && recording.deliveries.len() > recording.messages as usize {
        "the redeliveries ran out while every one was turned away: if what blocks them expires, let that come sooner than \
         the last of them, or have the message come again for longer"
    } else if was_cut_short(Ending::Cancelled) {
        "the dropped future left something behind that blocks every retry: let locks and claims expire"
    } else if was_cut_short(Ending::Crashed) {
        "the crashed worker left something behind that blocks every retry: let locks and claims expire"
    } else {
        "every redelivery failed: make sure that a failed attempt leaves nothing behind that blocks the next"
    }
}
