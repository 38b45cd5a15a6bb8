//! Finds out whether an AI agent, job handler or webhook is safe to retry.

pub mod contracts;
mod ledger;
#[cfg(feature = "harness")]
mod metrics;
mod model;
pub mod query;
#[cfg(feature = "harness")]
mod registry;
#[cfg(feature = "harness")]
mod run;

pub use model::{Decision, ErrorClass, Fault, Usage, Value, Verdict};
pub use query::Trace;
