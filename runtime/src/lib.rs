//! Finds out whether an AI agent, job handler or webhook is safe to retry.

pub mod contracts;
mod ledger;
#[cfg(feature = "harness")]
mod metrics;
mod model;
#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod annotations;
pub mod query;
mod shim;
#[cfg(feature = "harness")]
mod registry;
#[cfg(feature = "harness")]
mod run;

pub use annotations::{agent_target, event, gate, read, site, task, write};
pub use model::{Decision, ErrorClass, Fault, Usage, Value, Verdict};
pub use query::Trace;
