//! An apalis worker that credits deposits and mails receipts, on SQLite or PostgreSQL.

mod books;
mod jobs;
mod mail;
mod sandbox;
mod targets;
mod worker;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
