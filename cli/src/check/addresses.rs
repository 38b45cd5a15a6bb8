//! Writes that may repeat only at one address, as a PUT may.

use std::sync::Arc;

use super::{brief, times};
use crate::model::{Code, Finding, Ledger, Operation, Site, Value};

fn address(call: &Operation) -> Option<&Value> {
    call.args.iter().find(|(name, _)| name == "path").map(|(_, path)| path)
}

/// The first call that has taken effect at each address of the site at `path`.
fn first_calls(ledger: &Ledger<'_>, path: &str) -> Vec<usize> {
    let (all, mut first) = (&ledger.recording.operations, Vec::<usize>::new());
    for (index, call) in all.iter().enumerate().filter(|(index, it)| it.site.path == path && ledger.took_effect(*index))
    {
        first.extend(first.iter().all(|known| address(&all[*known]) != address(call)).then_some(index));
    }
    first
}

/// For each such site: that it has written to more addresses than in the run that `usual` has booked.
pub(super) fn excess<'a>(ledger: &Ledger<'_>, usual: impl FnOnce() -> Ledger<'a>) -> Vec<Finding> {
    let all = &ledger.recording.operations;
    let mut sites: Vec<_> = all.iter().map(|call| &call.site).filter(|site| site.is_addressed).collect();
    sites.sort_by_key(|site| &site.path);
    sites.dedup_by_key(|site| &site.path);
    let Some(usual) = (!sites.is_empty()).then(usual) else { return Vec::new() };
    let finding = |site: &&Arc<Site>| {
        let (calls, usual) = (first_calls(ledger, &site.path), first_calls(&usual, &site.path).len());
        let [first, excess] = [calls.first()?, calls.get(usual).filter(|_| usual > 0)?].map(|it| address(&all[*it]));
        let message = format!(
            "`{}` took effect at a new address {}, but {} with no fault",
            site.name,
            times(calls.len()),
            times(usual)
        );
        let finding = Finding::new(Code::DuplicateWrite, message)
            .at(site)
            .detail("operation_name", &site.name)
            .detail("count", &calls.len())
            .note(format!("it went to {}, and also to {}", brief(first?), brief(excess?)))
            .help(
                "a PUT may repeat only at one address: derive that from the message. If a second address does no harm, say \
                 `may_repeat = true` in its rule",
            );
        Some(finding.against_baseline(usual).calls(calls))
    };
    sites.iter().filter_map(finding).collect()
}
