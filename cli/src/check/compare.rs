//! Where two runs of one scenario differ.

use super::brief;
use crate::model::{Body, Operation, Recording, Value};

/// In what respect two calls differ, from the gravest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    /// Another site or worker, or no call at all.
    Call,
    /// The identity.
    Identity,
    /// Whether it ran and succeeded.
    Outcome,
    /// The arguments.
    Arguments,
    /// The idempotency key.
    Key,
    /// What `payload` gives.
    Payload,
    /// The result or the error's text.
    Result,
}

/// One difference between two runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Which call, counting from 0.
    pub position: usize,
    /// In what respect.
    pub aspect: Aspect,
    /// What each run has there.
    pub sides: [String; 2],
}

/// The differences in order, up to the first call that is not the same call in both runs.
pub fn differences(first: &Recording, second: &Recording) -> Vec<Difference> {
    let mut found = Vec::new();
    for position in 0..first.operations.len().max(second.operations.len()) {
        let calls = [first.operations.get(position), second.operations.get(position)];
        let sides =
            calls.map(|call| call.map_or_else(|| "no further call".to_owned(), |call| describe(call, Aspect::Call)));
        let ([Some(a), Some(b)], true) = (calls, sides[0] == sides[1]) else {
            found.push(Difference { position, aspect: Aspect::Call, sides });
            break;
        };
        let arguments = |call: &Operation| Value::fingerprint_all(call.args.iter().map(|(_, value)| value));
        let aspects = [
            (Aspect::Identity, a.identities() != b.identities()),
            (Aspect::Outcome, outcome(a) != outcome(b)),
            (Aspect::Arguments, arguments(a) != arguments(b)),
            (Aspect::Key, a.key != b.key),
            // A trace from before the write had a `payload` says nothing of it.
            (Aspect::Payload, a.payload.is_some() && a.payload != b.payload),
            (Aspect::Result, result(a) != result(b) || a.error != b.error),
        ];
        for (aspect, _) in aspects.into_iter().filter(|(_, differs)| *differs) {
            found.push(Difference { position, aspect, sides: [describe(a, aspect), describe(b, aspect)] });
        }
    }
    found
}

fn result(call: &Operation) -> Option<&Value> {
    call.result.as_ref().filter(|result| !result.is_null())
}

fn outcome(call: &Operation) -> &'static str {
    match (call.body, call.error.is_some()) {
        (Body::Applied, false) => "succeeded",
        (Body::Applied, true) => "succeeded unseen",
        (Body::Interrupted | Body::Abandoned, _) => "was cut short",
        (_, true) => "failed",
        (_, false) => "did nothing",
    }
}

fn describe(call: &Operation, aspect: Aspect) -> String {
    let name = &call.site.name;
    let shown = |value: Option<&Value>| value.map_or_else(|| "none".to_owned(), brief);
    match aspect {
        Aspect::Call => format!("{} `{name}` by {}", call.site.kind, call.actor),
        Aspect::Identity => format!(
            "`{name}` with the identity {}",
            shown(call.batch.as_ref().map(|batch| Value::of(&batch.identities)).as_ref().or(call.identity.as_ref()))
        ),
        Aspect::Outcome => format!("`{name}` {}", outcome(call)),
        Aspect::Arguments => {
            let arguments: Vec<String> = call.args.iter().map(|(_, value)| brief(value)).collect();
            format!("`{name}({})`", arguments.join(", "))
        }
        Aspect::Key => format!("`{name}` with the key {}", shown(call.key.as_ref())),
        Aspect::Payload => format!("`{name}` with the payload {}", shown(call.payload.as_deref())),
        Aspect::Result => match &call.error {
            Some(error) => format!("`{name}` failed with {}", brief(error)),
            None => format!("`{name}` returned {}", shown(result(call))),
        },
    }
}
