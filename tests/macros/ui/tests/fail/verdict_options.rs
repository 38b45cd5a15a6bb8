use retrial::agent_target;

#[agent_target(order = "random")]
fn unknown_order() {}

#[agent_target(order = any)]
fn unquoted_order() {}

#[agent_target(strict = "no")]
fn strict_with_text() {}

#[agent_target(shutdown = |_| ())]
fn shutdown_without_boot() {}

#[agent_target(faults = [shutdown])]
fn fault_without_shutdown() {}

#[agent_target(allow = [proces_memory(SEEN)])]
fn misspelt_condition() {}

fn main() {}
