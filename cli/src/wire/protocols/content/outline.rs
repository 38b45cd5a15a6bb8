//! Trees of bounded size. A part that outgrows its room becomes a digest, so that a change in it still shows.
//!
//! Whether a part fits depends only on what it says, and not on its spacing or the order of its fields. So equal JSON
//! has equal outlines.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::io;

use serde_json::{Value as Json, json};
use siphasher::sip128::{Hasher128, SipHasher13};

use crate::secrets;

/// The weight that an outline may have. Text weighs its length, and the rest a quarter of its memory.
pub const LIMIT: usize = 1 << 20;
/// The same for a list that is of no use unless it is whole.
pub const LIST_LIMIT: usize = 8 * LIMIT;
const NODE: usize = 8;
const OBJECT: usize = 160;
const DIGEST: usize = 256;

pub struct Outline {
    pub json: Json,
    /// Whether all of it has become one digest.
    pub is_digest: bool,
    weight: usize,
}

impl Outline {
    /// A value that is known to be small.
    pub fn of_scalar(json: Json) -> Self {
        Self { weight: NODE + json.as_str().map_or(0, str::len), json, is_digest: false }
    }

    /// Text as it is if it fits, and else a digest.
    pub fn of_bytes(bytes: &[u8], limit: usize) -> Self {
        match (bytes.len() <= limit).then(|| str::from_utf8(bytes)) {
            Some(Ok(text)) => Self::of_scalar(text.into()),
            _ => {
                let mut digest = Digest::default();
                digest.add(bytes);
                digest.finish()
            }
        }
    }

    /// The digest is marked as a secret is, since guesses at a short secret in the part could be checked against it.
    fn digest(unit: &str, count: usize, hash: u128) -> Self {
        let json = json!({ unit: count, "digest": secrets::mark(&format!("{hash:032x}")) });
        Self { json, is_digest: true, weight: DIGEST }
    }
}

/// The digest of bytes that are written to it.
#[derive(Default)]
pub struct Digest {
    hasher: SipHasher13,
    length: usize,
}

impl Digest {
    pub fn add(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.length += bytes.len();
    }

    fn add_json(&mut self, json: &Json) {
        serde_json::to_writer(&mut *self, json).expect("a digest takes every write");
        self.add(b",");
    }

    fn hash(&self) -> u128 {
        self.hasher.finish128().as_u128()
    }

    pub fn finish(&self) -> Outline {
        Outline::digest("bytes", self.length, self.hash())
    }
}

impl io::Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A list that is being built.
#[derive(Default)]
pub struct List {
    kept: Vec<Json>,
    count: usize,
    weight: usize,
    /// Of the items that are no longer kept.
    digest: Option<Digest>,
}

impl List {
    pub fn push(&mut self, item: Outline, limit: usize) {
        (self.count, self.weight) = (self.count + 1, self.weight + item.weight);
        if self.weight <= limit {
            return self.kept.push(item.json);
        }
        let digest = self.digest.get_or_insert_with(|| {
            let mut digest = Digest::default();
            std::mem::take(&mut self.kept).iter().for_each(|item| digest.add_json(item));
            digest
        });
        digest.add_json(&item.json);
    }

    pub fn finish(self) -> Outline {
        match self.digest {
            Some(digest) => Outline::digest("items", self.count, digest.hash()),
            None => Outline { json: self.kept.into(), is_digest: false, weight: NODE + self.weight },
        }
    }
}

/// An object that is being built.
#[derive(Default)]
pub struct Object {
    kept: Vec<(String, Json)>,
    count: usize,
    weight: usize,
    /// Of the hashes of the fields that are no longer kept, so that their order does not matter.
    sum: u128,
}

impl Object {
    pub fn insert(&mut self, name: String, value: Outline, limit: usize) {
        (self.count, self.weight) = (self.count + 1, self.weight + NODE + name.len() + value.weight);
        self.kept.push((name, value.json));
        if self.weight > limit {
            for (name, value) in self.kept.drain(..) {
                let mut digest = Digest::default();
                [name.into(), value].iter().for_each(|part| digest.add_json(part));
                self.sum = self.sum.wrapping_add(digest.hash());
            }
        }
    }

    pub fn finish(self) -> Outline {
        if self.kept.len() < self.count {
            return Outline::digest("fields", self.count, self.sum);
        }
        // Another crate in the build may have serde_json keep fields in the order of their coming.
        let sorted: BTreeMap<String, Json> = self.kept.into_iter().collect();
        Outline { json: sorted.into_iter().collect(), is_digest: false, weight: OBJECT + self.weight }
    }
}

/// The fields of a form, while they fit. One that comes more than once is a list.
#[derive(Default)]
pub struct Repeating {
    kept: BTreeMap<String, Vec<Outline>>,
    count: usize,
    weight: usize,
    digest: Digest,
}

impl Repeating {
    pub fn push(&mut self, name: String, value: Outline, limit: usize) {
        self.digest.add_json(&name.as_str().into());
        self.digest.add_json(&value.json);
        (self.count, self.weight) = (self.count + 1, self.weight + 4 * NODE + name.len() + value.weight);
        if self.weight <= limit { self.kept.entry(name).or_default().push(value) } else { self.kept.clear() }
    }

    pub fn finish(self) -> Outline {
        if self.kept.is_empty() && self.count > 0 {
            return Outline::digest("fields", self.count, self.digest.hash());
        }
        let field = |(name, mut values): (String, Vec<Outline>)| match values.len() {
            1 => (name, values.remove(0).json),
            _ => (name, values.into_iter().map(|value| value.json).collect()),
        };
        Outline { json: self.kept.into_iter().map(field).collect(), is_digest: false, weight: OBJECT + self.weight }
    }
}
