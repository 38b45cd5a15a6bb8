//! The typed glue between generated code and the engine, which knows none of the user's types.
//!
//! What a type can do is only known where the user wrote it, so the macros ask there: through
//! [`capability`] whether it has a trait, and through [`types`] what it is made of. The half that
//! asks is compiled in production too, where options are type-checked and never run.
#![allow(missing_docs, reason = "only generated code names these items")]
#![cfg_attr(not(feature = "harness"), allow(dead_code))]

mod capability;
pub mod hooks;
pub mod identity;
pub mod invariant;
mod options;
mod shape;
pub mod types;

#[cfg(feature = "harness")]
pub mod arriving;
#[cfg(feature = "harness")]
mod erase;
#[cfg(feature = "harness")]
mod future;
#[cfg(feature = "harness")]
mod held;
#[cfg(feature = "harness")]
mod outcome;
#[cfg(feature = "harness")]
mod ran;
#[cfg(feature = "harness")]
pub mod register;
#[cfg(all(feature = "harness", any(feature = "reqwest", feature = "reqwest-0-12")))]
mod reqwest_error;
