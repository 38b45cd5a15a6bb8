//! Runs the examples: `cargo run --bin harness`.

use shop as _; // links the crate, so its targets register

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
