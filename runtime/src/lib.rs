//! Finds out whether an AI agent, job handler or webhook is safe to retry.
//!
//! Put [`read`] and [`write`](macro@write) on the functions that touch the outside world, and [`agent_target`] on
//! the one that handles a message. A harness binary, built with the `retrial-cli` crate, runs that
//! code under every small combination of faults, and prints the shortest story in which a side
//! effect is duplicated or lost.
//!
//! ```
//! use retrial::{agent_target, read, write};
//!
//! #[read]
//! fn is_paid(id: &str) -> std::io::Result<bool> { /* the real call */ Ok(true) }
//!
//! #[write(identity = id)]
//! fn refund(id: &str) -> std::io::Result<()> { /* the real call */ Ok(()) }
//!
//! #[agent_target]
//! fn run() -> std::io::Result<()> {
//!     if is_paid("payment-123")? {
//!         refund("payment-123")?;
//!     }
//!     Ok(())
//! }
//! ```
//!
//! # Features
//!
//! - `harness`: the shims. `retrial-cli` turns it on. Without it, an annotated
//!   function compiles to what you wrote. The serde impls that it adds to this crate's types are for the
//!   engine: a production build lacks them, and they may change.
//! - `reqwest`, `reqwest-0-12`: error faults for sites that return the `Error` of reqwest 0.13, or of 0.12.

#[macro_use]
mod named_enum;

mod annotations;
pub mod clock;
pub mod contracts;
mod ledger;
mod model;
pub mod query;
mod shim;
mod world;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

#[cfg(feature = "harness")]
mod backend;
#[cfg(feature = "harness")]
mod format;
#[cfg(feature = "harness")]
mod metrics;
#[cfg(feature = "harness")]
mod registry;

#[cfg(feature = "harness")]
#[doc(hidden)]
#[path = "engine.rs"]
pub mod __engine;

pub use annotations::{agent_target, event, gate, read, site, task, write};
pub use model::{Decision, ErrorClass, Fault, Usage, Value, Verdict};
pub use query::Trace;
pub use world::{choose, job_index, skip};
