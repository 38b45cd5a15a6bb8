//! The harness for the shapes.

use std::process::ExitCode;

use shapes as _;

fn main() -> ExitCode {
    retrial_cli::main()
}
