//! The harness.

use example_contracts as _;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
