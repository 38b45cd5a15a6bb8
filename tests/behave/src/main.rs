//! The harness that the tests run. It has drivers only if `JOURNAL` names a file for them to write to.

mod leases;
mod names;
mod steps;
mod targets;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
