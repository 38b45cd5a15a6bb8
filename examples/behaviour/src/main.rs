//! A platform that hands each new issue to a triage, a code and a review agent, and the harness for its features.
//!
//! ```text
//! cargo run -p example-behaviour -- behave examples/behaviour/features
//! RETRIAL_DRIVER_SCM=git RETRIAL_DRIVER_CI=process cargo run -p example-behaviour -- behave examples/behaviour/features
//! ```

mod ci;
mod dispatch;
mod proposal;
mod scm;
mod steps;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(ci::process::AGENT_COMMAND) {
        return ci::process::agent_main();
    }
    retrial_cli::main()
}
