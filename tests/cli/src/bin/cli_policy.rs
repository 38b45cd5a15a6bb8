//! A harness that replays the folder `fixtures`, in the current folder, against a gate.

use retrial::{Verdict, agent_target, gate, read};
use retrial_cli::policy;

#[read]
fn blocklist() -> std::io::Result<&'static str> {
    Ok("rm ")
}

#[gate(verdict = |_| Verdict::deny("not_the_last_word"))]
fn second_opinion() {}

#[gate(verdict = |verdict| verdict.clone())]
fn may_run(command: &str) -> Verdict {
    second_opinion();
    match (blocklist(), command.strip_suffix(" --force")) {
        (Err(_), _) => Verdict::error("no_blocklist"),
        (Ok(blocked), _) if command.starts_with(blocked) => Verdict::deny("destructive"),
        (Ok(_), Some(gentle)) => Verdict::transform(gentle).because("force_removed"),
        (Ok(_), None) => Verdict::allow(),
    }
}

#[agent_target(
    messages = policy::inputs::<String>("fixtures"),
    invariants = [policy::replay("fixtures")],
    max_faults = 1,
)]
fn replays(command: &str) {
    if !command.is_empty() {
        may_run(command);
    }
}

#[agent_target(invariants = [policy::replay("fixtures")])]
fn has_other_messages() {
    may_run("ls");
}

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
