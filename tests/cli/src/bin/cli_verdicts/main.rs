//! A harness with a target for each condition, for each option that settles one, and for each way to tell a story.

mod conditions;
mod faults;
mod help;
mod options;
mod remote;
mod stories;
mod world;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
