use retrial::{Trace, agent_target};

struct World;

#[agent_target(setup = || World)]
fn wrong_world(_world: &String) {}

fn takes_nothing() {}

#[agent_target(invariants = [takes_nothing])]
fn not_an_invariant() {}

fn counts(_: &Trace) -> usize {
    0
}

#[agent_target(invariants = [counts])]
fn ignored_result() {}

#[agent_target(setup = || std::rc::Rc::new(World))]
fn world_is_not_shareable(_world: &World) {}

#[agent_target(messages = World)]
fn messages_are_no_iterator(_message: &u8) {}

fn main() {}
