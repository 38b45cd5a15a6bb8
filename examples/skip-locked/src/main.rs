//! A job queue in PostgreSQL, whose workers take a lease of five minutes on each job.

mod provider;
mod queue;
mod targets;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
