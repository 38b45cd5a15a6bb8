//! What there is to say about a baseline, before any fault is tried.

use super::Remark;
use crate::model::{Body, Ending, Operation, Recording, SiteKind};

/// A write that never works, and that the search therefore cannot hold the target to.
pub(super) fn failing_write(baseline: &Recording) -> Option<Remark> {
    let writes = || baseline.operations.iter().filter(|call| call.site.kind == SiteKind::Write);
    let is_hopeless = |call: &&Operation| {
        call.error.is_some()
            && !call.site.is_incidental()
            && !writes().any(|other| other.site.effect == call.site.effect && other.body != Body::Declined)
    };
    let call = writes().find(is_hopeless)?;
    let message =
        format!("`{}` fails even with no fault, so it never takes effect: {}", call.site.name, call.error.as_ref()?);
    Some(Remark::new(
        message,
        "make the fake or test server behind it work. If failing is the point, declare `may_repeat, may_skip`",
    ))
}

/// Why a baseline that did not succeed leaves no verdict.
pub(super) fn unacknowledged(baseline: &Recording) -> Remark {
    let Some(message) = baseline.unacknowledged().next() else {
        return match baseline.messages {
            0 => Remark::new("no message was delivered", "`messages` must yield at least one"),
            _ => Remark::plain("the run with no fault did not end"),
        };
    };
    let cause = match baseline.last_ending(message) {
        Some(Ending::Failed(error)) => format!(": it failed with `{error}`"),
        Some(Ending::Panicked(panic)) => format!(": it panicked with `{panic}`"),
        Some(_) => String::new(),
        None => return Remark::plain(format!("even with no fault, the delivery of message {message} did not end")),
    };
    Remark::new(
        format!("even with no fault, the baseline leaves message {message} unacknowledged{cause}"),
        "the target must succeed when nothing goes wrong; a deliberate rejection acknowledges its message too",
    )
}
