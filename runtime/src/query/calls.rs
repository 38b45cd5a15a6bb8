//! A selection of calls, and the questions that it answers.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use super::{Call, Delivery, Moment};
use crate::Value;

/// Some of a trace's calls or events. Unless they were sorted otherwise, they are in the order in which they began.
///
/// It is a slice too, so `len`, `is_empty`, `first`, `last` and `iter` are there.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Calls<'t>(Vec<Call<'t>>);

impl<'t> Calls<'t> {
    /// Those for which `keep` holds: `calls.filter(Call::failed)`.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(Call<'t>) -> bool) -> Self {
        self.into_iter().filter(|call| keep(*call)).collect()
    }

    /// Those whose [identity](Call::identity) is this one.
    #[must_use]
    pub fn with_identity<T: ?Sized>(&self, identity: &T) -> Self
    where
        Value: PartialEq<T>,
    {
        self.filter(|call| call.identity() == identity)
    }

    /// Those that [carry](Call::carries) `part`. To show that a secret stays in, this is empty.
    #[must_use]
    pub fn carrying(&self, part: &Value) -> Self {
        self.filter(|call| call.carries(part))
    }

    /// Those that belong to `delivery`.
    #[must_use]
    pub fn during(&self, delivery: Delivery<'t>) -> Self {
        self.filter(|call| call.delivery() == Some(delivery))
    }

    /// Those that had ended by `moment`.
    #[must_use]
    pub fn before(&self, moment: Moment) -> Self {
        self.filter(|call| call.ended() < moment)
    }

    /// Those that had landed by `moment`, whether or not their callers knew.
    #[must_use]
    pub fn landed_before(&self, moment: Moment) -> Self {
        self.filter(|call| call.landed() < moment)
    }

    /// Those that began after `moment`.
    #[must_use]
    pub fn after(&self, moment: Moment) -> Self {
        self.filter(|call| call.began() > moment)
    }

    /// Those that had begun and not ended at `moment`.
    #[must_use]
    pub fn in_flight(&self, moment: Moment) -> Self {
        self.filter(|call| call.began() <= moment && moment < call.ended())
    }

    /// The most that were in flight at once.
    #[must_use]
    pub fn peak(&self) -> Self {
        // Of equal peaks `max_by_key` keeps the last, and the first is the one to show.
        self.iter().rev().map(|call| self.in_flight(call.began())).max_by_key(|calls| calls.len()).unwrap_or_default()
    }

    /// The same calls in another order: `calls.sorted_by(Call::ended)`.
    #[must_use]
    pub fn sorted_by<K: Ord>(&self, mut key: impl FnMut(Call<'t>) -> K) -> Self {
        let mut calls = self.0.clone();
        calls.sort_by_key(|call| key(*call));
        Self(calls)
    }

    /// Splits them by `key`, in order of first appearance: `calls.group_by(Call::identity)`.
    #[must_use]
    pub fn group_by<K: PartialEq>(&self, mut key: impl FnMut(Call<'t>) -> K) -> Vec<(K, Self)> {
        let mut groups: Vec<(K, Self)> = Vec::new();
        for call in self {
            let key = key(call);
            match groups.iter_mut().find(|(known, _)| *known == key) {
                Some((_, group)) => group.0.push(call),
                None => groups.push((key, Self(vec![call]))),
            }
        }
        groups
    }

    /// Each call with the one that follows it.
    pub fn pairs(&self) -> impl Iterator<Item = (Call<'t>, Call<'t>)> {
        self.windows(2).map(|pair| (pair[0], pair[1]))
    }

    /// The time from the end of each call to the start of the next.
    #[must_use]
    pub fn gaps(&self) -> Vec<Duration> {
        self.pairs().map(|(earlier, later)| later.began() - earlier.ended()).collect()
    }

    /// The [value](Call::value) of each.
    #[must_use]
    pub fn values(&self) -> Vec<&'t Value> {
        self.iter().map(|call| call.value()).collect()
    }

    /// The first two neighbours between which `level` goes down, or cannot be compared.
    /// None if it is monotonic.
    pub fn first_fall<L: PartialOrd>(&self, mut level: impl FnMut(Call<'t>) -> L) -> Option<(Call<'t>, Call<'t>)> {
        self.pairs().find(|(earlier, later)| level(*earlier).partial_cmp(&level(*later)).is_none_or(|by| by.is_gt()))
    }
}

impl<'t> Deref for Calls<'t> {
    type Target = [Call<'t>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'t> FromIterator<Call<'t>> for Calls<'t> {
    fn from_iter<I: IntoIterator<Item = Call<'t>>>(calls: I) -> Self {
        Self(calls.into_iter().collect())
    }
}

impl<'t> IntoIterator for Calls<'t> {
    type Item = Call<'t>;
    type IntoIter = std::vec::IntoIter<Call<'t>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, 't> IntoIterator for &'a Calls<'t> {
    type Item = Call<'t>;
    type IntoIter = std::iter::Copied<std::slice::Iter<'a, Call<'t>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().copied()
    }
}

impl fmt::Debug for Calls<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
