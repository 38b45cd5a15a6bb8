//! The harness that the README and the guide show.

use shop as _; // links the crate, so that its targets register

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
