//! An agent host on a real policy runtime, whose tool runs in a real sandbox.
//!
//! `trials` holds the targets. The other modules are the program that they test.

mod approval;
mod breaker;
mod flaw;
mod host;
mod network;
mod policy;
mod sandbox;
mod tool;
mod trials;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
