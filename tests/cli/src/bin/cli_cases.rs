//! The harness of the cases.

use cases as _;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
