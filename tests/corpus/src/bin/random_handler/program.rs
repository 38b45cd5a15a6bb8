//! A small handler, drawn from a seed.

use arrayvec::ArrayVec;
use fastrand::Rng;
use serde::Serialize;

#[derive(Debug)]
pub struct Program {
    pub messages: u8,
    pub order: Order,
    pub memory: MemoryUse,
    /// Whether its charges go through the site that declares a `payload`.
    pub declares_payload: bool,
    /// Not on the heap, as a static that leads there would keep every process from being reused.
    pub steps: ArrayVec<(Step, OnError), 8>,
}

/// What the target says about the order of its messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Unknown,
    Any,
    Fifo,
}

/// What the handler keeps in a static.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryUse {
    Nothing,
    /// A metric.
    Counter,
    /// The messages that it has begun, which it acknowledges at once if they come again.
    Begun,
    /// Likewise, those that it has finished.
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A write that the service deduplicates by key, if it has one.
    Charge(Item, Key),
    /// A write that the service declines, with an `Ok`, while the item stands.
    Insert(Item),
    /// Undoes `Insert`.
    Delete(Item),
    /// A write that may be lost, but not doubled.
    Notify(Item),
    /// A batch of two entries, which the service may take in part.
    Batch(BatchKind, OnRejected),
    /// A read, which skips the next step if the item has been charged, inserted or notified.
    SkipIfDone(Item),
    /// The second message needs the first one's item to be done.
    NeedFirst(Otherwise),
    /// Acknowledges the message at once if it has been claimed before.
    Claim,
    /// Takes a lock on the message that expires after this many seconds on the standard clock.
    Lease(u64, Otherwise),
    /// Lowers the amount of the charges that follow. One that is used up does so only the first time.
    Coupon { is_used_up: bool },
}

/// There are so few items that workers and steps meet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    OfMessage,
    Common,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Key {
    None,
    Item,
    Message,
    Random,
    /// The item and the time.
    Clock,
    /// The item and a random number that a static keeps.
    Process,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BatchKind {
    /// Each entry may be lost, but not doubled.
    Mail,
    /// Each entry may be repeated, but not lost.
    Upsert,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnRejected {
    Ignore,
    Fail,
    ResendThose,
    ResendAll,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Otherwise {
    Fail,
    Acknowledge,
}

#[derive(Clone, Copy, Debug)]
pub enum OnError {
    Fail,
    Ignore,
    Retry,
    RetryRefusal,
}

impl Program {
    /// The weights favour the right choices, so that many programs are correct, or one mistake away from it.
    pub fn draw(rng: &mut Rng) -> Self {
        let messages = pick(rng, &[(3, 1), (2, 2)]);
        let mut steps = vec![Step::effect(rng)];
        if rng.u8(..3) == 0 {
            let (effect, delete) = (Step::effect(rng), Step::Delete(Item::draw(rng)));
            steps.insert(rng.usize(..=1), pick(rng, &[(3, effect), (1, delete)]));
        }
        if rng.u8(..5) < 3 {
            steps.insert(rng.usize(..steps.len()), Step::guard(rng, messages));
        }
        if steps.iter().any(|step| matches!(step, Step::Charge(..))) && rng.u8(..4) == 0 {
            steps.insert(0, Step::Coupon { is_used_up: rng.bool() });
        }
        let policies = [(6, OnError::Fail), (1, OnError::Ignore), (1, OnError::Retry), (2, OnError::RetryRefusal)];
        let memories =
            [(6, MemoryUse::Nothing), (1, MemoryUse::Counter), (2, MemoryUse::Begun), (2, MemoryUse::Finished)];
        Self {
            messages,
            order: pick(rng, &[(2, Order::Unknown), (1, Order::Any), (1, Order::Fifo)]),
            memory: pick(rng, &memories),
            declares_payload: rng.bool(),
            steps: steps.into_iter().map(|step| (step, pick(rng, &policies))).collect(),
        }
    }
}

impl Step {
    fn effect(rng: &mut Rng) -> Self {
        let keys =
            [(1, Key::None), (7, Key::Item), (2, Key::Message), (1, Key::Random), (1, Key::Clock), (1, Key::Process)];
        let reactions =
            [(1, OnRejected::Ignore), (1, OnRejected::Fail), (2, OnRejected::ResendThose), (1, OnRejected::ResendAll)];
        let (item, key) = (Item::draw(rng), pick(rng, &keys));
        let batch = Self::Batch(pick(rng, &[(1, BatchKind::Mail), (2, BatchKind::Upsert)]), pick(rng, &reactions));
        pick(rng, &[(4, Self::Charge(item, key)), (2, Self::Insert(item)), (2, Self::Notify(item)), (2, batch)])
    }

    fn guard(rng: &mut Rng, messages: u8) -> Self {
        let otherwise = pick(rng, &[(1, Otherwise::Fail), (1, Otherwise::Acknowledge)]);
        // One lease is over when the message comes again, and the other is not.
        let lease = Self::Lease(pick(rng, &[(1, 30), (1, 180)]), otherwise);
        let (skip, need) = (Self::SkipIfDone(Item::draw(rng)), Self::NeedFirst(otherwise));
        pick(rng, &[(2, skip), (2, Self::Claim), (2, lease), (4 * (messages - 1), need)])
    }
}

impl Item {
    fn draw(rng: &mut Rng) -> Self {
        pick(rng, &[(4, Self::OfMessage), (1, Self::Common)])
    }
}

/// One of the options, each as often as its weight says.
fn pick<T: Copy>(rng: &mut Rng, options: &[(u8, T)]) -> T {
    let tickets: Vec<_> = options.iter().flat_map(|&(weight, option)| vec![option; weight.into()]).collect();
    tickets[rng.usize(..tickets.len())]
}
