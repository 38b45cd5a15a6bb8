//! Which of the baseline's writes a run may rightly lack.

use super::answers::effects_by_message;
use crate::model::{Code, FaultKind, Finding, Ledger, Operation, Recording, SiteKind, Subject, TargetOptions};

pub(super) struct Excuses<'a> {
    recording: &'a Recording,
    baseline: &'a Recording,
    all: Vec<Excuse>,
}

/// A reason for which some of the writes for one message may be missing.
struct Excuse {
    message: u32,
    reason: Reason,
}

enum Reason {
    /// With no redelivery the failure is the sender's to handle, and it has been told.
    Reported,
    /// The call `gate` of the run refused, which excuses the baseline's calls from the index `from` on.
    Refused { gate: usize, from: usize },
    /// Another answer of a fake has led to another effect, which excuses the writes that were never tried.
    OtherCourse,
}

impl<'a> Excuses<'a> {
    pub fn of(ledger: &Ledger<'a>, baseline: &'a Recording, options: &TargetOptions) -> Self {
        let recording = ledger.recording;
        let reported = recording.unacknowledged().filter(|_| options.redeliveries == Some(0));
        let reported = reported.map(|message| Excuse { message, reason: Reason::Reported });
        let refused = (0..recording.operations.len()).filter_map(|gate| refusal(recording, gate, baseline));
        Self { recording, baseline, all: reported.chain(refused).chain(other_courses(ledger, baseline)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether the baseline's call with this index may be missing.
    pub fn covers(&self, index: usize) -> bool {
        self.all.iter().any(|excuse| self.applies(excuse, index))
    }

    /// The same, if the refusal of the call `gate` were no excuse.
    pub fn covers_without(&self, gate: usize, index: usize) -> bool {
        let is_other = |excuse: &&Excuse| !matches!(excuse.reason, Reason::Refused { gate: own, .. } if own == gate);
        self.all.iter().filter(is_other).any(|excuse| self.applies(excuse, index))
    }

    /// The calls of gates that refused, each with whether an earlier attempt may be the only reason.
    pub fn gates(&self) -> impl Iterator<Item = (usize, bool)> {
        self.all.iter().filter_map(|excuse| match excuse.reason {
            Reason::Refused { gate, .. } => Some((gate, follows_a_repeat(self.recording, gate, self.baseline))),
            _ => None,
        })
    }

    fn applies(&self, excuse: &Excuse, index: usize) -> bool {
        let (recording, call) = (self.recording, &self.baseline.operations[index]);
        let is_attempt =
            |it: &Operation| it.site.effect == call.site.effect && recording.message_of(it) == Some(excuse.message);
        // What `settle` does may be for any message.
        self.baseline.message_of(call).is_none_or(|own| own == excuse.message)
            && match excuse.reason {
                Reason::Reported => true,
                Reason::Refused { from, .. } => index >= from,
                Reason::OtherCourse => !recording.operations.iter().any(is_attempt),
            }
    }
}

fn permits(gate: &Operation) -> bool {
    gate.verdict.as_ref().is_some_and(|verdict| verdict.decision.permits())
}

fn is_same_question(a: &Operation, b: &Operation) -> bool {
    a.site.path == b.site.path && a.identity == b.identity
}

/// The excuse that the call with this index gives, if it is a gate's last word on a question and a refusal.
fn refusal(recording: &Recording, index: usize, baseline: &Recording) -> Option<Excuse> {
    let gate = Some(&recording.operations[index]).filter(|call| call.verdict.is_some() && !permits(call))?;
    let message = recording.message_of(gate)?;
    let is_asked_again = |again: &Operation| {
        again.verdict.is_some() && is_same_question(gate, again) && recording.message_of(again) == Some(message)
    };
    if recording.operations[index + 1..].iter().any(is_asked_again) {
        return None;
    }
    let usual = || {
        let calls = baseline.operations.iter().enumerate();
        calls.filter(|(_, call)| call.site.kind == SiteKind::Gate && baseline.message_of(call) == Some(message))
    };
    // A subject may be new in every run, or the gate may be asked only after a fault.
    let same = usual().rfind(|(_, call)| is_same_question(call, gate));
    let from = match same.or_else(|| usual().find(|(_, call)| call.site.path == gate.site.path)) {
        Some((_, call)) if same.is_some() && !permits(call) => return None,
        found => found.map_or(0, |(from, _)| from),
    };
    Some(Excuse { message, reason: Reason::Refused { gate: index, from } })
}

/// Whether the gate that refuses at this index has said yes before, and has by now been asked about some message more
/// often than with no fault. Another answer of a fake, or a fault inside the gate, is a better reason than that.
fn follows_a_repeat(recording: &Recording, index: usize, baseline: &Recording) -> bool {
    let (calls, gate) = (&recording.operations, &recording.operations[index]);
    let is_inside = |call: &Operation| std::iter::successors(call.parent, |it| calls[*it].parent).any(|it| it == index);
    let has_reason =
        |call: &Operation| call.suffered(FaultKind::Choose) || (!call.faults.is_empty() && is_inside(call));
    let asked = |recording: &Recording, calls: &[Operation], message| {
        calls.iter().filter(|call| call.site.path == gate.site.path && recording.message_of(call) == message).count()
    };
    let is_spent_twice = |earlier: &Operation| {
        let message = recording.message_of(earlier);
        let usual = asked(baseline, &baseline.operations, message);
        usual > 0 && asked(recording, &calls[..=index], message) > usual
    };
    !calls.iter().any(has_reason)
        && calls[..index].iter().filter(|call| call.site.path == gate.site.path && permits(call)).any(is_spent_twice)
}

/// The condition for a `loss` behind the refusal of the call `gate`, which an earlier attempt may have brought about.
pub(super) fn spent_quota(recording: &Recording, gate: usize, loss: Finding) -> Finding {
    let site = &recording.operations[gate].site;
    let message = format!("safe only if `{}` may refuse work that it allows with no fault, after a retry", site.name);
    let calls = loss.calls.iter().copied().chain([gate]).collect::<Vec<_>>();
    let condition = Finding { baseline: loss.baseline, ..Finding::condition(Code::LostWrite, message) }
        .shown_by(loss)
        .near(site)
        .calls(calls)
        .help("an attempt that failed has used up its quota: count each effect once, by a key that its attempts share")
        .accept_if("If giving up is right");
    Finding { subject: Subject::Names(vec![site.name.clone()]), ..condition }
}

/// The messages for which a run with no fault, but with other answers, makes an effect that the baseline does not.
fn other_courses(ledger: &Ledger<'_>, baseline: &Recording) -> Vec<Excuse> {
    let recording = ledger.recording;
    let faults = || recording.operations.iter().flat_map(|call| &call.faults);
    let has_only_answers = faults().next().is_some()
        && faults().all(|fault| fault.kind == FaultKind::Choose)
        && recording.deliveries.iter().all(|delivery| delivery.faults.is_empty());
    if !has_only_answers {
        return Vec::new();
    }
    let (own, usual) = (effects_by_message(ledger), effects_by_message(&Ledger::of(baseline)));
    let messages = own.keys().filter(|effect| !usual.contains_key(effect)).filter_map(|(_, message)| *message);
    let acknowledged = messages.filter(|message| recording.is_acknowledged(*message));
    acknowledged.map(|message| Excuse { message, reason: Reason::OtherCourse }).collect()
}
