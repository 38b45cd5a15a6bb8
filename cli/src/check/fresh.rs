//! What is new in every run, such as a UUID or the time, and so cannot be compared with the baseline.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::updates::parts_of;
use super::{endless, state};
use crate::model::{Operation, Recording, SiteKind, TargetOptions, Value};

/// What differs between two runs that have only different random numbers and times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fresh {
    /// The effects whose identities do, which then say nothing about which effect is which.
    pub identities: Vec<String>,
    /// The effects whose payloads do, which can be compared only between the attempts of one run.
    pub payloads: Vec<String>,
    /// The parts of updates that do, each as its effect and its path.
    pub(super) parts: BTreeSet<(String, String)>,
    /// The columns of the end state that do, as in `orders.created_at`.
    pub columns: BTreeSet<String>,
    /// The effects that never stop, so that their number depends on how long a run is.
    pub endless: Vec<String>,
    /// Those that may well be a daily job's, of which a longer run has one more.
    pub(super) daily: Vec<String>,
}

impl Fresh {
    /// What a baseline shows by itself, if its background work had to be cut off.
    pub fn of_endless_run(baseline: &Recording) -> Self {
        let (endless, daily) = endless::effects(baseline);
        Self { endless, daily, ..Self::default() }
    }

    /// Whether two runs end alike, but for what is new in every run or is ignored.
    pub fn is_same_state(&self, first: &Recording, second: &Recording, options: &TargetOptions) -> bool {
        let states = [first, second].map(|run| run.state.as_ref());
        state::comparable(states, &self.columns, options.ignore).is_none_or(|[first, second]| first == second)
    }

    /// The same as this, with what two such runs show.
    pub fn and_between(&self, first: &Recording, second: &Recording) -> Self {
        let identities = |call: &Operation| call.identities().iter().map(Value::fingerprint).collect();
        // One that has merely more or fewer is made by chance, not named by it.
        let is_other = |a: &BTreeSet<u128>, b: &BTreeSet<u128>| !a.is_subset(b) && !b.is_subset(a);
        let payloads = |call: &Operation| call.payload.as_deref().map(Value::fingerprint).into_iter().collect();
        let mut parts = BTreeSet::new();
        for (a, b) in
            first.operations.iter().zip(&second.operations).filter(|(a, b)| a.site == b.site && a.site.may_repeat)
        {
            let other = parts_of(b);
            let changed = parts_of(a).into_iter().filter(|(path, part)| other.get(path) != Some(part));
            parts.extend(changed.map(|(path, _)| (a.site.effect.clone(), path)));
        }
        Self {
            identities: differing([first, second], identities, is_other),
            payloads: differing([first, second], payloads, |a, b| a != b),
            parts,
            columns: first.state.iter().zip(&second.state).flat_map(|(a, b)| state::differing_columns(a, b)).collect(),
            ..self.clone()
        }
    }
}

/// The effects of the first run for which the `values` of its writes `differ` from those of the second.
fn differing(
    runs: [&Recording; 2],
    values: impl Fn(&Operation) -> Vec<u128>,
    differ: impl Fn(&BTreeSet<u128>, &BTreeSet<u128>) -> bool,
) -> Vec<String> {
    let [first, second] = runs.map(|run| {
        let mut all = BTreeMap::<&str, BTreeSet<u128>>::new();
        for call in run.operations.iter().filter(|call| call.site.kind == SiteKind::Write) {
            all.entry(&call.site.effect).or_default().extend(values(call));
        }
        all
    });
    let differs = |(effect, own): &(&str, BTreeSet<u128>)| differ(own, second.get(effect).unwrap_or(&BTreeSet::new()));
    first.into_iter().filter(differs).map(|(effect, _)| effect.to_owned()).collect()
}
