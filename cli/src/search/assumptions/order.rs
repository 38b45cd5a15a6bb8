//! The assumption that messages come one at a time and in order, for a target that says nothing about it.

use super::{End, Test};
use crate::model::{Code, Finding, Order, Variant};
use crate::search::Trial;

pub(super) fn is_undeclared(test: &Test<'_, '_>, _: &Trial) -> Option<Variant> {
    (test.request.order == Order::Unknown && test.scenario.changes_order()).then(|| test.variant())
}

/// Makes one condition of the errors and of the changed effects. Any other finding stands as it is.
pub(super) fn blame_order(test: &mut Test<'_, '_>, trial: &Trial, _: Variant) -> End {
    let is_harm = |it: &Finding| it.is_error() || matches!(it.code, Code::ExtraWrite | Code::IdentityChanged);
    let mut harms: Vec<_> =
        trial.findings.iter().filter(|it| is_harm(&it.finding) && !test.is_allowed(&it.finding)).collect();
    harms.sort_by_key(|it| it.finding.severity);
    let condition = Finding::condition(Code::MessageOrder, "safe only if messages come one at a time, and in order")
        .help(
            "if they can overlap or overtake, as webhooks do, say `order = \"any\"` and mend this. If they cannot, say \
             `order = \"fifo\"`",
        );
    End::of(harms.first().map(|worst| worst.explain(condition, harms.iter().copied())).into_iter().collect())
}
