//! Which writes took effect. The ledger counts effects, not calls: what the caller was told does
//! not matter.
#![cfg_attr(not(feature = "harness"), allow(dead_code))]

mod ids;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hasher};
use std::time::Duration;

pub use self::ids::other_ids;
use crate::model::{Body, FaultKind, Operation, Recording, Site, SiteKind, Value};

/// What the ledger made of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Booking {
    /// It is no write, or it did nothing.
    Nothing,
    /// It calls another write, which counts in its place.
    Wrapper,
    /// It was cut short. It counts against neither the duplicates nor the losses.
    Uncertain,
    /// The callee had seen its key, in the call with this index.
    Swallowed(usize),
    /// It cancelled an effect.
    Undo,
    /// It took effect.
    Effect,
    /// It took effect while the same effect, from the call with this index, still stood.
    Repeat(usize),
}

/// One real-world effect: an identity, or a single write that has none.
#[derive(Clone, Debug)]
pub struct Unit {
    /// The call that made it stand.
    pub call: usize,
    /// Which entry of that call it is.
    pub entry: usize,
    /// The fingerprint of its identity, if it has one.
    pub identity: Option<u128>,
    /// It has happened, and has not been undone.
    pub stands: bool,
    /// It does not stand for certain, but it may.
    pub uncertain: bool,
    /// How many calls have, or may have, made it since it was last undone.
    pub times: usize,
}

impl Unit {
    /// How many effects it is, at most. With no identity, calls that look alike may differ in what
    /// is not recorded, such as `self`.
    pub fn count(&self) -> usize {
        if self.identity.is_some() { self.times.min(1) } else { self.times }
    }
}

/// All the units of one named effect.
#[derive(Debug)]
pub struct Account<'a> {
    /// Its name.
    pub effect: &'a str,
    /// Its units, in the order in which they first came.
    pub units: Vec<Unit>,
    by_fingerprint: HashMap<u128, usize, Fingerprints>,
}

/// For maps of fingerprints, which are hashes already.
pub type Fingerprints = BuildHasherDefault<LowBits>;

/// Takes a fingerprint's low bits for its hash.
#[derive(Default)]
pub struct LowBits(u64);

impl Hasher for LowBits {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(self.0, |low| u64::from_ne_bytes(*low));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The books of one run.
#[derive(Debug)]
pub struct Ledger<'a> {
    /// The run.
    pub recording: &'a Recording,
    bookings: Vec<Booking>,
    /// Its effects, in the order in which they first came.
    pub accounts: Vec<Account<'a>>,
    /// Paths of the sites that only wrap other writes.
    pub wrappers: Vec<&'a str>,
    /// Each entry that took effect again: its call, its position in that, and the call whose effect still stood.
    pub repeats: Vec<(usize, usize, usize)>,
    /// Each entry of an undo that took effect with nothing left to cancel: its call, and its position in that.
    pub idle_undos: Vec<(usize, usize)>,
    keys: HashMap<(&'a str, u128), (usize, Duration)>,
}

impl<'a> Ledger<'a> {
    /// Books every write of `recording`.
    pub fn of(recording: &'a Recording) -> Self {
        Self::knowing(recording, &[])
    }

    /// Like [`Ledger::of`], given sites that another run showed to be wrappers. A wrapper that finds
    /// its work done calls nothing, and must not then count as an effect of its own.
    pub fn knowing(recording: &'a Recording, known_wrappers: &'a [String]) -> Self {
        let operations = &recording.operations;
        let mut wrappers: Vec<&str> = known_wrappers.iter().map(String::as_str).collect();
        let mut bookings = vec![Booking::Nothing; operations.len()];
        // Each write's index, behind what says when it lands.
        let mut writes = Vec::with_capacity(operations.len());
        for (index, call) in operations.iter().enumerate().filter(|(_, call)| is_write(call)) {
            writes.push((call.suffered(FaultKind::LateWrite), call.landed.unwrap_or(call.began).tick, index));
            // A write that calls itself is the real thing at the innermost level.
            if let Some(outer) = call.parent.filter(|outer| operations[*outer].site == call.site) {
                bookings[outer] = Booking::Wrapper;
            }
            for outer in wrappers_of(call, operations) {
                if !wrappers.contains(&outer) {
                    wrappers.push(outer);
                }
            }
        }
        writes.sort_unstable();

        let (accounts, repeats, idle_undos, keys) = Default::default();
        let mut ledger = Self { recording, bookings, accounts, wrappers, repeats, idle_undos, keys };
        for (.., index) in writes {
            if ledger.bookings[index] != Booking::Wrapper {
                ledger.bookings[index] = ledger.book(index);
            }
        }
        ledger
    }

    /// What became of the call with this index.
    pub fn booking(&self, index: usize) -> Booking {
        self.bookings[index]
    }

    /// Whether the call with this index took effect, be it for the first time or again.
    pub fn took_effect(&self, index: usize) -> bool {
        matches!(self.bookings[index], Booking::Effect | Booking::Repeat(_))
    }

    fn book(&mut self, index: usize) -> Booking {
        let call = &self.recording.operations[index];
        if self.wrappers.contains(&call.site.path.as_str()) {
            return Booking::Wrapper;
        }
        let lands_late = call.suffered(FaultKind::LateWrite);
        let body = if lands_late { Body::Applied } else { call.body };
        if body == Body::NotRun {
            return Booking::Nothing;
        }
        if let Some(key) = &call.key {
            let now = if lands_late { self.recording.elapsed } else { call.landed.unwrap_or(call.began).elapsed };
            let slot = (call.site.key_scope(), key.fingerprint());
            let remembered = |since: Duration| call.site.key_ttl.is_none_or(|ttl| now.saturating_sub(since) < ttl);
            let is_ignored =
                |first: usize| body == Body::Applied && other_ids(&self.recording.operations[first], call).is_some();
            // A callee may answer a known key with "not applied" or with an error, which still swallows the call.
            if let Some((first, _)) =
                self.keys.get(&slot).filter(|(first, since)| remembered(*since) && !is_ignored(*first))
            {
                return Booking::Swallowed(*first);
            }
            if matches!(body, Body::Applied | Body::Abandoned) {
                self.keys.insert(slot, (index, now));
            }
        }
        let mut whole = Booking::Nothing;
        for entry in call.accepted_entries().filter(|_| body != Body::Declined) {
            let booking = match &call.site.undoes {
                Some(effect) => self.undo(index, entry, effect, body != Body::Interrupted),
                None => self.apply(index, entry, body != Body::Interrupted),
            };
            if let Booking::Repeat(first) = booking {
                self.repeats.push((index, entry, first));
            }
            // A batch is a repeat if any of its entries is.
            whole = if matches!(whole, Booking::Repeat(_)) { whole } else { booking };
        }
        whole
    }

    fn apply(&mut self, index: usize, entry: usize, certain: bool) -> Booking {
        let recording = self.recording;
        let call = &recording.operations[index];
        let account = self.account(&call.site);
        let mut identity = call.identity_at(entry).map(Value::fingerprint);
        if call.site.effect != call.site.path {
            let is_known = |twin: &u128| account.by_fingerprint.contains_key(twin);
            identity = call.identity_at(entry).and_then(twin_of).filter(is_known).or(identity);
        }
        // A write that may repeat and has no identity is a repeat if its message and arguments are.
        let fingerprint = identity.or_else(|| {
            let message = u128::from(recording.message_of(call).unwrap_or(0));
            call.site.may_repeat.then(|| Value::fingerprint_all(call.args.iter().map(|(_, value)| value)) ^ message)
        });
        let fresh = account.units.len();
        let position = match fingerprint
            .filter(|_| !call.site.is_tallied)
            .map(|fingerprint| account.by_fingerprint.entry(fingerprint))
        {
            Some(Entry::Occupied(known)) => *known.get(),
            Some(Entry::Vacant(slot)) => *slot.insert(fresh),
            None => fresh,
        };
        if position == fresh {
            account.units.push(Unit { call: index, entry, identity, stands: false, uncertain: false, times: 0 });
        }
        let unit = &mut account.units[position];
        unit.times += 1;
        if !certain {
            unit.uncertain = true;
            Booking::Uncertain
        } else if unit.stands {
            Booking::Repeat(unit.call)
        } else {
            (unit.call, unit.entry, unit.stands) = (index, entry, true);
            Booking::Effect
        }
    }

    fn undo(&mut self, index: usize, entry: usize, effect: &str, certain: bool) -> Booking {
        let operations = &self.recording.operations;
        let identity = operations[index].identity_at(entry);
        let (identity, twin) = (identity.map(Value::fingerprint), identity.and_then(twin_of));
        let undone = self
            .accounts
            .iter_mut()
            .flat_map(|account| &mut account.units)
            .filter(|unit| (unit.stands || unit.uncertain) && operations[unit.call].site.makes_effect(effect))
            .filter(|unit| identity.is_none() || unit.identity.is_none() || [identity, twin].contains(&unit.identity))
            .max_by_key(|unit| unit.call);
        if let Some(unit) = undone {
            (unit.stands, unit.uncertain) = (false, !certain);
            unit.times = if certain { 0 } else { unit.times };
        } else if certain {
            self.idle_undos.push((index, entry));
        }
        if certain { Booking::Undo } else { Booking::Uncertain }
    }

    fn account(&mut self, site: &'a Site) -> &mut Account<'a> {
        let position = self.accounts.iter().position(|account| account.effect == site.effect).unwrap_or_else(|| {
            // Where there are many calls, they are mostly of one site, and growing would touch twice the memory.
            let room = if self.accounts.is_empty() { self.bookings.len() } else { 0 };
            let by_fingerprint = HashMap::with_capacity_and_hasher(room, Fingerprints::default());
            self.accounts.push(Account { effect: &site.effect, units: Vec::with_capacity(room), by_fingerprint });
            self.accounts.len() - 1
        });
        &mut self.accounts[position]
    }
}

/// The paths of the other write sites that `inner` is nested in and stands in for.
fn wrappers_of<'a>(inner: &'a Operation, operations: &'a [Operation]) -> impl Iterator<Item = &'a str> {
    // A lease or a log line inside a write does not stand in for it: no finding could come of it.
    let parent = inner.parent.filter(|_| !inner.site.is_incidental());
    let ancestors = std::iter::successors(parent, |outer| operations[*outer].parent).map(|outer| &operations[outer]);
    ancestors.filter(|outer| is_write(outer) && outer.site.path != inner.site.path).map(|outer| &*outer.site.path)
}

/// The fingerprint of `"7"` for `7`, and the other way round. Two sites may take one id in either type.
fn twin_of(identity: &Value) -> Option<u128> {
    let Some(text) = identity.as_str() else {
        return identity.as_f64().map(|_| Value::of(&identity.to_string()).fingerprint());
    };
    let number = text.parse::<i128>().ok()?;
    (number.to_string() == text).then(|| Value::of(&number).fingerprint())
}

fn is_write(call: &Operation) -> bool {
    call.site.kind == SiteKind::Write
}

#[cfg(test)]
mod tests;
