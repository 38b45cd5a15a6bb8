use retrial::agent_target;

#[agent_target]
fn undeclared(_world: &u8) {}

#[agent_target(setup = || 1, messages = [1])]
fn missing(_world: &u8) {}

#[agent_target(messages = [1])]
fn by_value(_message: u8) {}

#[agent_target(setup = || 1)]
fn mutable(_world: &mut u8) {}

#[agent_target]
fn generic<T>() {}

#[agent_target]
unsafe fn not_safe() {}

#[agent_target]
struct NotAFunction;

impl NotAFunction {
    #[agent_target]
    fn method(&self) {}
}

fn main() {}
