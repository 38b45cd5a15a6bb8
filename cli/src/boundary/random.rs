//! The random numbers of one simulated process.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use siphasher::sip::SipHasher13;

/// A stream of bytes that depends only on a seed.
pub(super) struct Random {
    seed: u64,
    /// How many words have been drawn for values, and for the keys of hash tables. They are counted apart, as the
    /// second kind is drawn once for each thread, and so must not shift the first.
    drawn: [AtomicU64; 2],
    /// Whether values must differ from run to run after all.
    is_unique: AtomicBool,
}

impl Random {
    pub fn of_world(seed: u64) -> Self {
        Self { seed, drawn: Default::default(), is_unique: AtomicBool::new(true) }
    }

    /// Another stream, which depends on this one's seed and on `name`.
    pub fn fork(&self, name: impl Hash) -> Self {
        Self { seed: self.hash(("fork", name)), drawn: Default::default(), is_unique: AtomicBool::new(false) }
    }

    pub fn set_unique(&self, is_unique: bool) {
        self.is_unique.store(is_unique, Relaxed);
    }

    /// Fills `bytes`, unless they are to be really random.
    pub fn fill(&self, bytes: &mut [u8], is_for_hashing: bool) -> bool {
        if !is_for_hashing && self.is_unique.load(Relaxed) {
            return false;
        }
        for chunk in bytes.chunks_mut(8) {
            let position = self.drawn[usize::from(is_for_hashing)].fetch_add(1, Relaxed);
            chunk.copy_from_slice(&self.hash((is_for_hashing, position)).to_le_bytes()[..chunk.len()]);
        }
        true
    }

    fn hash(&self, value: impl Hash) -> u64 {
        let mut hasher = SipHasher13::new_with_keys(self.seed, 0);
        value.hash(&mut hasher);
        hasher.finish()
    }
}
