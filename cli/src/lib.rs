//! The harness that runs [`retrial`] targets under faults, and reports what goes wrong.
//!
//! Depend on this crate only where it stays out of the production build: in a `harness` crate of
//! its own, or as a dev-dependency. Then a binary is all it takes:
//!
//! ```no_run
//! # mod shop {}
//! use shop as _; // links the crate, so that its targets register
//!
//! fn main() -> std::process::ExitCode {
//!     retrial_cli::main()
//! }
//! ```
//!
//! The same `main` in a test with `harness = false` lists each target as a test, for cargo test and cargo-nextest.
//! For private code, call [`assert_safe`] in a plain `#[test]`.

mod arguments;
mod back_end;
#[cfg(feature = "behave")]
pub mod behave;
mod boundary;
mod check;
mod commands;
mod console;
mod error;
#[cfg(test)]
mod fake;
mod files;
mod in_process;
mod interrupts;
mod isolation;
mod launch;
mod model;
pub mod policy;
#[cfg(unix)]
mod processes;
mod report;
mod scratch;
mod search;
#[cfg_attr(not(all(feature = "wire", unix)), path = "secrets/none.rs")]
mod secrets;
mod select;
mod simulation;
mod sql;
#[cfg(all(feature = "wire", unix))]
mod standalone;
mod supervisor;
mod testing;
mod text;
#[cfg(all(feature = "wire", unix))]
pub mod wire;

use std::process::ExitCode;

use clap::Parser;

use crate::error::Exit;
#[cfg(all(feature = "wire", unix))]
#[doc(hidden)]
pub use crate::standalone::main as standalone_main;
pub use crate::testing::assert_safe;

/// What a scenario's process puts around its target, if it is told to.
#[cfg(feature = "behave")]
const WRAPPER: isolation::Wrapper = behave::Brief::around;
#[cfg(not(feature = "behave"))]
const WRAPPER: isolation::Wrapper = isolation::unwrapped;

/// Runs the command line, and gives its exit code: 0 for safe, 1 for unsafe, 2 for no verdict.
///
/// In a test with `harness = false` it also takes a test runner's arguments, and then each target is a test.
///
/// Call it first thing in `main`: scenarios run in copies of this process.
#[must_use]
pub fn main() -> ExitCode {
    isolation::serve_if_child(WRAPPER);
    let ended = match testing::RunnerArguments::detect() {
        Some(arguments) => arguments.run(),
        None => commands::run(arguments::Arguments::parse()).map(ExitCode::from),
    };
    ended.unwrap_or_else(|error| {
        console::complain(&error);
        Exit::NoVerdict.into()
    })
}
