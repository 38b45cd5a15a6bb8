use retrial::agent_target;

struct Opaque;

fn stop(_: &String) {}

#[agent_target(state = || Opaque)]
fn opaque_state() {}

#[agent_target(boot = || 1_u8, shutdown = stop)]
fn another_worker(_: &u8) {}

fn main() {}
