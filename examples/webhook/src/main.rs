//! A webhook on actix-web and PostgreSQL, with a worker beside it that polls an outbox and mails receipts.

mod mail;
mod orders;
mod poller;
mod server;
mod targets;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
