//! Plain data. Everything else in the crate depends on this module, and it depends on nothing.
//!
//! Part of it is compiled without the `harness` feature too, because users name `Fault` and
//! `Trace` in code that their production build still has to type-check.
#![cfg_attr(not(feature = "harness"), allow(dead_code, unused_imports))]

mod annotations;
#[cfg(feature = "harness")]
mod code;
mod fault;
mod recording;
mod site;
mod value;

pub use annotations::{Decision, Usage, Verdict};
#[cfg(feature = "harness")]
pub use code::Code;
pub use fault::{ErrorClass, Fault, FaultKind, FaultSet, TELLS_CLASSES};
pub use recording::{Actor, Batch, Body, Delivery, Ending, Injected, Moment, Operation, Recording};
pub use site::{Keys, Location, Site, SiteKind, path_ends_with};
pub(crate) use value::NULL;
pub use value::Value;
