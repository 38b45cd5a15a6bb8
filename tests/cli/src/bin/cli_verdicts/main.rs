//! A harness with targets for conditions, for the options that settle them, and for the ways to tell a story.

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
