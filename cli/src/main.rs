//! The `retrial` command, which tests any program from outside.

use std::process::ExitCode;

#[cfg(unix)]
fn main() -> ExitCode {
    retrial_cli::standalone_main()
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    eprintln!("error: the `retrial` command needs a Unix system, as it kills process groups");
    ExitCode::from(2)
}
