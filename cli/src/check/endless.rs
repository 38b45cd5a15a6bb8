//! Writes that go on for as long as a run does, such as a heartbeat. Their number says nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::{Caveat, Gap, Operation, Premise, Recording, SiteKind};

/// A write that comes at this many instants, and well into the run, is taken never to stop.
const INSTANTS: usize = 8;
/// Later rounds come in strides, and so not at the same times in every run.
const EXACT_INSTANTS: usize = 4;
const HOUR: Duration = Duration::from_secs(3600);

fn instants<'a>(calls: impl Iterator<Item = &'a Operation>) -> BTreeSet<Duration> {
    calls.map(|call| call.began.elapsed).collect()
}

/// The effects of a baseline that never stop, and the others that still come after its first hour.
pub(super) fn effects(baseline: &Recording) -> (Vec<String>, Vec<String>) {
    let mut all = BTreeMap::<&str, Vec<&Operation>>::new();
    for call in baseline.operations.iter().filter(|call| call.site.kind == SiteKind::Write) {
        all.entry(&call.site.effect).or_default().push(call);
    }
    let (mut endless, mut daily) = (Vec::new(), Vec::new());
    for (effect, calls) in all {
        let instants = instants(calls.into_iter());
        let last = instants.last().copied().unwrap_or_default();
        if instants.len() >= INSTANTS && last >= baseline.elapsed / 2 {
            endless.push(effect.to_owned());
        } else if last >= HOUR {
            daily.push(effect.to_owned());
        }
    }
    (endless, daily)
}

/// The time up to which the baseline's calls of an endless `effect` are also those of any other run.
pub(super) fn exact_until(baseline: &Recording, effect: &str) -> Duration {
    let calls = baseline.operations.iter().filter(|call| call.site.effect == effect);
    instants(calls).into_iter().take(EXACT_INSTANTS).next_back().unwrap_or_default()
}

/// What the verdict must say of an endless `effect`, which cannot be counted.
pub(super) fn caveat(baseline: &Recording, effect: &str, has_fresh_identities: bool) -> Option<Caveat> {
    let call = baseline.operations.iter().find(|call| call.site.effect == effect)?;
    let (site, has_identity) = (&call.site, !call.identities().is_empty());
    if site.is_incidental() || (has_identity && !has_fresh_identities) {
        None
    } else if (site.location.is_some() || has_identity) && !site.may_repeat {
        Some(Gap::Endless(site.name.clone()).into())
    } else {
        Some(Premise::Chore.of(&site.name))
    }
}
