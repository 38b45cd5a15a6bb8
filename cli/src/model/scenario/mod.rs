//! Scenarios: lists of choices, and their text.

mod offer;
mod text;
mod variant;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::offer::{BAD_STATUSES, ERROR_REPLY, ON_SOCKETS, Offer, STREAKS, find_label};
pub use self::text::{Length, parse_length};
pub use self::variant::{OwnStatics, Variant, WallClock};
use crate::model::{ErrorClass, FaultKind};

/// A list of choices. The baseline has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Scenario {
    /// The choices. The search lists them in the order in which they fire.
    pub steps: Vec<Step>,
    /// In which respects its run is true to life.
    pub variant: Variant,
}

/// One choice, such as `lost_acknowledgement@refund#1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// What happens.
    pub kind: FaultKind,
    /// A site's name, or `message1` and so on.
    pub place: String,
    /// The first occurrence that it applies to, from 1.
    pub first: u32,
    /// The last one, which is [`Step::ALWAYS`] if there is no end.
    pub last: u32,
    /// When in the call it comes.
    pub side: Side,
    /// What else is pinned.
    pub detail: Detail,
}

/// When in a call something happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side {
    /// Before the body.
    Before,
    /// Inside the body: for a crash, when it has made this many file operations and is about to make another. For a
    /// lost reply or a bad status, on the socket of its first HTTP request.
    During(usize),
    /// After the body.
    After,
}

/// What a step pins, beside its kind and place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    /// Nothing.
    None,
    /// The class of an error.
    Class(ErrorClass),
    /// The length of a stall.
    Delay(Duration),
    /// Which answer, from 1: an option of `choose`, or an earlier answer of a stale read.
    Position(usize),
    /// The status of an HTTP response.
    Status(u16),
    /// An option of `choose`, by its text.
    Label(String),
}

impl Step {
    /// The `last` of a step that applies from its first occurrence on.
    pub const ALWAYS: u32 = u32::MAX;

    /// A step for one occurrence.
    pub fn new(kind: FaultKind, place: impl Into<String>, occurrence: u32) -> Self {
        Self {
            kind,
            place: place.into(),
            first: occurrence,
            last: occurrence,
            side: Side::Before,
            detail: Detail::None,
        }
    }
}

/// The place that stands for a message, from 1.
pub fn message_place(message: u32) -> String {
    format!("message{message}")
}

/// The message that a place stands for, if it stands for one.
pub fn message_of_place(place: &str) -> Option<u32> {
    place.strip_prefix("message")?.parse().ok()
}

impl Scenario {
    /// These steps, in the usual variant.
    pub fn of(steps: Vec<Step>) -> Self {
        Self { steps, variant: Variant::default() }
    }

    /// The same steps in another variant.
    pub fn in_variant(&self, variant: Variant) -> Self {
        Self { steps: self.steps.clone(), variant }
    }

    /// Whether it has a step of this kind.
    pub fn has(&self, kind: FaultKind) -> bool {
        self.steps.iter().any(|step| step.kind == kind)
    }

    /// Whether it lets different messages overlap or overtake each other.
    pub fn changes_order(&self) -> bool {
        self.steps.iter().any(|step| step.kind.changes_order())
    }

    /// How many faults it has that count against `max_faults`.
    pub fn faults(&self) -> u32 {
        self.steps.iter().filter(|step| step.kind.is_counted()).count() as u32
    }

    /// How many times it lets another task or thread of a worker go first.
    pub fn races(&self) -> u32 {
        self.steps.iter().filter(|step| step.kind == FaultKind::Race).count() as u32
    }

    /// How many times it passes the turn since a second worker last came.
    pub fn preemptions(&self) -> usize {
        let latest = self.steps.iter().rev().take_while(|step| !step.kind.brings_rival());
        latest.filter(|step| step.kind == FaultKind::Switch).count()
    }
}
