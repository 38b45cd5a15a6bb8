use retrial::agent_target;

#[agent_target(invariant = [])]
fn misspelt() {}

#[agent_target(faults = [lost_acknowledgment])]
fn unknown_fault() {}

#[agent_target(skip_faults = ["switch"])]
fn not_a_fault() {}

#[agent_target(faults = crash)]
fn not_a_list() {}

#[agent_target(faults = [crash], skip_faults = [crash])]
fn only_and_skipped() {}

#[agent_target(allow = [lost_writes(send)])]
fn unknown_finding() {}

#[agent_target(allow = [lost_write(send, post)])]
fn two_sites() {}

#[agent_target(max_faults = "2")]
fn not_a_number() {}

#[agent_target(jobs = 0)]
fn no_jobs() {}

#[agent_target(redeliveries = 5_000_000_000)]
fn too_many() {}

#[agent_target(latency = "2 moons")]
fn bad_duration() {}

#[agent_target(clock = "wall")]
fn unknown_clock() {}

#[agent_target(xfail)]
fn no_reason() {}

#[agent_target(xfail = "")]
fn empty_reason() {}

#[agent_target(scenarios = [crash])]
fn scenario_without_quotes() {}

fn main() {}
