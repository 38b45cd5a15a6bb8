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

mod arguments;
mod commands;
mod console;
mod error;
mod files;
mod isolation;
mod launch;
mod report;
mod select;

use std::process::ExitCode;

use clap::Parser;

use crate::error::Exit;

/// Runs the command line, and gives its exit code: 0 for safe, 1 for unsafe, 2 for no verdict.
///
/// Call it first thing in `main`: scenarios run in copies of this process.
#[must_use]
pub fn main() -> ExitCode {
    isolation::serve_if_child();
    let exit = commands::run(arguments::Arguments::parse()).unwrap_or_else(|error| {
        console::complain(&error);
        Exit::NoVerdict
    });
    ExitCode::from(exit as u8)
}
