//! What there is to say about a baseline, before any fault is tried.

use super::Remark;
use crate::ledger::Ledger;
use crate::model::{Body, Ending, Operation, Recording, SiteKind};

/// The writes that the search will not hold the target to.
pub(super) fn remarks_on(baseline: &Recording) -> Vec<Remark> {
    let wrapper = |path| Remark::plain(format!("`{path}` calls another write, which is counted in its place"));
    let writes = || baseline.operations.iter().filter(|call| call.site.kind == SiteKind::Write);
    let is_hopeless = |call: &&Operation| {
        call.error.is_some()
            && !writes().any(|other| other.site.effect == call.site.effect && other.body != Body::Declined)
    };
    let failing = writes().find(is_hopeless).map(|call| {
        let message = format!("`{}` fails even with no fault, so its loss cannot show", call.site.name);
        Remark::new(message, "check that the fake or test server behind it works")
    });
    Ledger::of(baseline).wrappers.into_iter().map(wrapper).chain(failing).collect()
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
        _ => String::new(),
    };
    Remark::new(
        format!("even with no fault, the baseline leaves message {message} unacknowledged{cause}"),
        "the target must succeed when nothing goes wrong; a deliberate rejection returns `Ok`",
    )
}
