//! The harness as an example.

use bakery as _;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
