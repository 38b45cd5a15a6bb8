//! A support agent that refunds orders: a rig agent, with its tools on an MCP server.

mod assistant;
mod checkpoints;
mod keys;
mod payments;
mod targets;
mod tools;

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
