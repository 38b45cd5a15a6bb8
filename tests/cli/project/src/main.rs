//! The harness as a binary.

use bakery as _;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
