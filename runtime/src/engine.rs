//! What `retrial-cli` builds on. It is not part of the public interface, and the two crates are
//! released together.

pub use crate::check::{Aspect, Baseline, Difference, SavedCheck, check_saved, differences};
pub use crate::format::{FORMAT_VERSION, Unreadable, decode as decode_text, read_trace};
pub use crate::ledger::{Booking, Ledger};
pub use crate::metrics::Metrics;
pub use crate::model::{
    Actor, Body, Code, Delivery, Ending, FaultKind, FaultSet, Finding, Injected, Location, Operation, Recording,
    Severity, Site, SiteKind, path_ends_with,
};
pub use crate::registry::{Called, Check, Hook, Hooks, Inputs, Invariant, Registry, Shared, Target};
pub use crate::run::{Change, Journal, Obstacle, Settings, Stop, Work, blank_recording, run, sees_threads, warm_up};
pub use crate::scenario::{Detail, Scenario, Step, message_place};
pub use crate::search::{
    Conclusion, MAX_PREEMPTIONS, Outcome, Plan, Remark, Request, Runner, Safety, Standing, Witness, search,
};
