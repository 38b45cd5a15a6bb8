//! A small handler, drawn from a seed.

use fastrand::Rng;

/// The two workers and all steps draw from so few items that they meet.
const ITEMS: std::ops::Range<u32> = 0..2;

#[derive(Debug)]
pub struct Program {
    pub messages: u32,
    pub steps: Vec<(Step, OnError)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A write that the service deduplicates by key, if it has one.
    Charge(u32, Key),
    /// A write that the service declines, with an `Ok`, while the item stands.
    Insert(u32),
    /// Undoes `Insert`.
    Delete(u32),
    /// A read, which skips the next step if the item has been charged.
    SkipIfCharged(u32),
    /// A read, which skips the next step if the item stands.
    SkipIfInserted(u32),
    /// Acknowledges the message at once if it has been claimed before.
    Claim,
}

#[derive(Clone, Copy, Debug)]
pub enum Key {
    None,
    Item,
    Message,
    Fresh,
}

#[derive(Clone, Copy, Debug)]
pub enum OnError {
    Fail,
    Ignore,
    Retry,
    RetryRefusal,
}

impl Program {
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut steps: Vec<_> = (0..rng.usize(1..=2)).map(|_| Step::any(rng)).collect();
        // Without a write that counts, there would be nothing to compare.
        steps.insert(rng.usize(1..=steps.len()), Step::effect(rng));
        let policies = [OnError::Fail, OnError::Fail, OnError::Ignore, OnError::Retry, OnError::RetryRefusal];
        let steps = steps.into_iter().map(|step| (step, pick(rng, &policies))).collect();
        Self { messages: pick(rng, &[1, 1, 2]), steps }
    }
}

impl Step {
    fn effect(rng: &mut Rng) -> Self {
        let (item, key) =
            (rng.u32(ITEMS), pick(rng, &[Key::None, Key::Item, Key::Item, Key::Message, Key::Message, Key::Fresh]));
        pick(rng, &[Self::Charge(item, key), Self::Charge(item, key), Self::Insert(item)])
    }

    fn any(rng: &mut Rng) -> Self {
        let (item, effect) = (rng.u32(ITEMS), Self::effect(rng));
        let (charged, inserted) = (Self::SkipIfCharged(item), Self::SkipIfInserted(item));
        pick(rng, &[effect, effect, Self::Delete(item), charged, charged, inserted, Self::Claim])
    }
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}
