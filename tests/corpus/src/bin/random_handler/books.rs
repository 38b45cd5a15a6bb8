//! A fake service's own account of what took effect. It knows nothing of retrial.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::program::{BatchKind, Key};

/// Items 0 and 1 belong to the messages, and this one to both.
pub const COMMON_ITEM: u8 = 2;

/// How often each item, or each entry of a batch, took effect.
type Counts = [u8; 4];

/// An idempotency key: how it was made, and from what.
pub type SentKey = (Key, u8, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Charge {
        item: u8,
        cents: u8,
        key: Option<SentKey>,
    },
    Insert(u8),
    Delete(u8),
    Notify(u8),
    /// The entries from the first number up to the second. The answer is whether the last one was taken.
    Batch(BatchKind, u8, u8),
    IsDone(u8),
    Claim(u8),
    Lease {
        message: u8,
        now: u64,
        seconds: u64,
    },
    Coupon {
        message: u8,
        is_used_up: bool,
    },
}

/// What can be wrong at the end. Those that retrial has an error for go by its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    DuplicateWrite,
    LostWrite,
    KeyReused,
    PayloadChanged,
    /// A row stands that is deleted again with no fault.
    LostUndo,
    /// Something took effect that does not with no fault, or for an amount that nobody has declared to matter. That
    /// may be right, so it neither needs a condition nor rules one out.
    Doubtful,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Books {
    pub charges: Counts,
    pub inserts: Counts,
    pub notices: Counts,
    mails: Counts,
    upserts: Counts,
    rows: [bool; 4],
    /// The amount of each item's first charge.
    cents: [u8; 4],
    /// Each key, with the item and the amount that it first came with.
    keys: Vec<(SentKey, u8, u8)>,
    has_key_with_two_items: bool,
    has_key_with_two_amounts: bool,
    claims: [bool; 2],
    leases: [u64; 2],
    used_coupons: [bool; 2],
}

impl Books {
    /// Carries out a call, and gives its answer. `is_throttled` makes a batch leave out its last entry.
    pub fn apply(&mut self, call: Call, is_throttled: bool) -> bool {
        let at = usize::from;
        match call {
            Call::Charge { item, cents, key } => self.charge(item, cents, key),
            Call::Insert(item) => {
                let is_new = !std::mem::replace(&mut self.rows[at(item)], true);
                self.inserts[at(item)] += u8::from(is_new);
                return is_new;
            }
            Call::Delete(item) => self.rows[at(item)] = false,
            Call::Notify(item) => self.notices[at(item)] += 1,
            Call::Batch(kind, from, to) => {
                for entry in at(from)..at(to) - usize::from(is_throttled) {
                    match kind {
                        BatchKind::Mail => self.mails[entry] += 1,
                        BatchKind::Upsert => self.upserts[entry] = 1,
                    }
                }
                return !is_throttled;
            }
            Call::IsDone(item) => return self.rows[at(item)] || self.charges[at(item)] + self.notices[at(item)] > 0,
            Call::Claim(message) => return !std::mem::replace(&mut self.claims[at(message)], true),
            Call::Lease { message, now, .. } if now < self.leases[at(message)] => return false,
            Call::Lease { message, now, seconds } => self.leases[at(message)] = now + seconds,
            Call::Coupon { message, is_used_up } => {
                return !std::mem::replace(&mut self.used_coupons[at(message)], is_used_up);
            }
        }
        true
    }

    fn charge(&mut self, item: u8, cents: u8, key: Option<SentKey>) {
        if let Some(&(_, first_item, first_cents)) = self.keys.iter().find(|(known, ..)| Some(*known) == key) {
            self.has_key_with_two_items |= first_item != item;
            self.has_key_with_two_amounts |= first_item == item && first_cents != cents;
            return;
        }
        self.keys.extend(key.map(|key| (key, item, cents)));
        let item = usize::from(item);
        self.charges[item] += 1;
        if self.charges[item] == 1 {
            self.cents[item] = cents;
        }
    }

    pub fn has_effects(&self) -> bool {
        [self.charges, self.inserts, self.notices, self.mails, self.upserts] != [[0; 4]; 5]
    }

    /// What is wrong with these books, beside those of a run with no fault.
    pub fn harms(&self, usual: &Self, amounts_matter: bool) -> BTreeSet<Harm> {
        let lacks = |these: Counts, those: Counts| (0..4).any(|at| these[at] == 0 && those[at] > 0);
        let needed = |books: &Self| [books.charges, books.rows.map(u8::from), books.upserts];
        let optional = |books: &Self| [books.notices, books.mails];
        let is_doubled = [self.charges, self.notices, self.mails].as_flattened().iter().any(|count| *count > 1);
        let is_lost = needed(self).into_iter().zip(needed(usual)).any(|(these, those)| lacks(these, those));
        let all = |books: &Self| needed(books).into_iter().chain(optional(books));
        let has_extra = all(usual).zip(all(self)).any(|(those, these)| lacks(those, these));
        let has_other_amount =
            (0..4).any(|at| self.charges[at] > 0 && usual.charges[at] > 0 && self.cents[at] != usual.cents[at]);
        let has_leftover = (0..4).any(|at| self.rows[at] && !usual.rows[at] && usual.inserts[at] > 0);
        [
            (Harm::DuplicateWrite, is_doubled),
            (Harm::LostWrite, is_lost),
            (Harm::KeyReused, self.has_key_with_two_items),
            (Harm::PayloadChanged, self.has_key_with_two_amounts || (has_other_amount && amounts_matter)),
            (Harm::LostUndo, has_leftover),
            (Harm::Doubtful, has_extra || has_other_amount),
        ]
        .into_iter()
        .filter_map(|(harm, is_done)| is_done.then_some(harm))
        .collect()
    }
}
