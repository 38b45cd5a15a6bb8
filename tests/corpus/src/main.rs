//! The bug corpus: `cargo run --bin corpus`. It exits 1, since half of it is unsafe on purpose.
//!
//! The cases are simplified, model-written versions of mechanisms found in public bug reports.

mod fakes;
mod field;
mod neighbours;
mod ordinary;
mod pairs;
mod shapes;
mod traps;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
