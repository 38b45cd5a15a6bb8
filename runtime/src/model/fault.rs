//! The kinds of fault, and the error that the code under test sees.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

/// Set when the code under test shows that it can tell the classes of injected errors apart. The engine clears it.
pub static TELLS_CLASSES: AtomicBool = AtomicBool::new(false);

named_enum! {
    /// One way in which a scenario departs from the baseline.
    pub enum FaultKind {
        /// The body does not run, and the caller gets a definite refusal.
        Refusal = "before_operation_failure",
        /// The body does not run, and the caller gets an ambiguous error.
        Timeout = "timeout",
        /// The body runs, and the caller gets an ambiguous error.
        LostAcknowledgement = "lost_acknowledgement",
        /// The worker dies with its tasks.
        Crash = "crash",
        /// The delivery's future is dropped.
        Cancellation = "cancellation",
        /// The call stalls.
        Latency = "latency",
        /// An acknowledged message arrives again.
        DuplicateDelivery = "duplicate_delivery",
        /// A second worker gets the message too.
        ConcurrentDelivery = "concurrent_delivery",
        /// The next delivery comes after the callee has forgotten its keys.
        LateRedelivery = "late_redelivery",
        /// A timeout whose request lands after everything else.
        LateWrite = "late_write",
        /// A read returns an earlier answer.
        StaleRead = "stale_read",
        /// A fake gives another of the answers that it passed to `choose`.
        Choose = "choose",
        /// A message comes after the later ones.
        Reorder = "reorder",
        /// While one message is being handled, a second worker takes the following ones.
        Overlap = "overlap",
        /// Every call of one site is refused, for a whole delivery.
        Outage = "outage",
        /// An HTTP response has the status of a throttled or failing server.
        BadStatus = "bad_status",
        /// The worker is asked to stop gracefully, and is then started again.
        Shutdown = "shutdown",
        /// A worker's wall clock falls a little behind its timers.
        ClockSkew = "clock_skew",
        /// The callee refuses inside a reply that looks like a success, as with Slack's `"ok": false`.
        ErrorReply = "error_reply",
        /// One site fails several times running, and then works.
        Streak = "streak",
        /// A model gives one tool call twice in an answer.
        RepeatedToolCall = "repeated_tool_call",
        /// A model gives a tool call again, in other words.
        Reworded = "reworded",
        /// The other worker takes the turn. Part of a concurrent delivery, not a fault of its own.
        Switch = "switch",
        /// Another task or thread of the same worker goes first. It is a schedule, not a fault.
        Race = "race",
    }
}

impl FaultKind {
    /// Whether it happens to a message rather than at a call.
    pub const fn is_about_message(self) -> bool {
        matches!(self, Self::DuplicateDelivery | Self::ConcurrentDelivery | Self::LateRedelivery | Self::ClockSkew)
            || self.changes_order()
    }

    /// Whether it takes different messages out of their order.
    pub const fn changes_order(self) -> bool {
        matches!(self, Self::Reorder | Self::Overlap)
    }

    /// Whether it sets a second worker to work beside the first.
    pub const fn brings_rival(self) -> bool {
        matches!(self, Self::ConcurrentDelivery | Self::Overlap)
    }

    /// Whether it only changes who goes first.
    pub const fn is_preemption(self) -> bool {
        matches!(self, Self::Switch | Self::Race)
    }

    /// Whether it counts against `max_faults`. A schedule is no mishap, and nor is a model's choice of words.
    pub const fn is_counted(self) -> bool {
        !self.is_preemption() && !matches!(self, Self::Reworded)
    }

    /// Whether it can come either before or after a body.
    pub const fn has_sides(self) -> bool {
        matches!(self, Self::Crash | Self::Cancellation | Self::Latency | Self::Streak)
    }

    /// Whether the caller gets an error.
    pub const fn is_error(self) -> bool {
        matches!(self, Self::Refusal | Self::Timeout | Self::LostAcknowledgement | Self::LateWrite | Self::Outage)
    }
}

/// A set of fault kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct FaultSet(u32);

impl FaultSet {
    /// No fault.
    pub const NONE: Self = Self(0);
    /// Every fault.
    pub const ALL: Self = Self::of(FaultKind::ALL);
    /// The faults that are searched unless they are named.
    pub const DEFAULT: Self = Self::ALL.without(Self::of(&[FaultKind::ClockSkew, FaultKind::RepeatedToolCall]));

    /// The set of these kinds.
    pub const fn of(mut kinds: &[FaultKind]) -> Self {
        let mut bits = 0;
        while let [kind, rest @ ..] = kinds {
            bits |= 1 << *kind as u32;
            kinds = rest;
        }
        Self(bits)
    }

    /// Whether `kind` is in the set.
    pub const fn contains(self, kind: FaultKind) -> bool {
        self.0 & (1 << kind as u32) != 0
    }

    /// Whether the set has no kind.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The set with `kind` added, if `condition` holds.
    pub const fn with_if(self, condition: bool, kind: FaultKind) -> Self {
        Self(self.0 | (condition as u32) << kind as u32)
    }

    /// The kinds in both sets.
    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The kinds that are not in `other`.
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The kinds, in the order in which the search tries them.
    pub fn iter(self) -> impl Iterator<Item = FaultKind> {
        FaultKind::ALL.iter().copied().filter(move |kind| self.contains(*kind))
    }
}

named_enum! {
    /// What a caller should do about an error.
    #[non_exhaustive]
    pub enum ErrorClass {
        /// Trying again may work.
        Retryable = "retryable",
        /// Trying again cannot work.
        Terminal = "terminal",
        /// Part of the work was done, and that part stands.
        Degraded = "degraded",
    }
}

/// The error that an injected fault hands to the code under test.
///
/// A timeout and a lost acknowledgement give equal values, as they do on a real network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    ambiguous: bool,
    class: ErrorClass,
    /// The HTTP status to answer with, in place of an error.
    pub(crate) status: Option<u16>,
}

impl Fault {
    #[cfg(feature = "harness")]
    #[doc(hidden)]
    pub fn new(kind: FaultKind, class: ErrorClass) -> Self {
        Self { ambiguous: !matches!(kind, FaultKind::Refusal | FaultKind::Outage), class, status: None }
    }

    #[cfg(feature = "harness")]
    #[doc(hidden)]
    pub fn of_status(status: u16, ambiguous: bool) -> Self {
        Self { ambiguous, class: ErrorClass::Retryable, status: Some(status) }
    }

    #[cfg(feature = "harness")]
    #[doc(hidden)]
    pub fn bad_status(&self) -> Option<u16> {
        self.status
    }

    /// Whether the call may have taken effect. It is false only for a definite refusal.
    #[must_use]
    pub fn is_ambiguous(&self) -> bool {
        self.ambiguous
    }

    /// [`ErrorClass::Retryable`], unless the scenario pins another class.
    #[must_use]
    pub fn class(&self) -> ErrorClass {
        TELLS_CLASSES.store(true, Ordering::Relaxed);
        self.class
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.ambiguous { "timed out" } else { "connection refused" })?;
        match self.class {
            ErrorClass::Retryable => Ok(()),
            class => write!(f, " ({class})"),
        }
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        let kind = if fault.ambiguous { io::ErrorKind::TimedOut } else { io::ErrorKind::ConnectionRefused };
        Self::new(kind, fault)
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}
