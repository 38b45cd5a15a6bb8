//! One target, which is a small random handler: `HANDLER_SEED=7 cargo run --bin random_handler`.
//!
//! Its invariants judge each scenario from the fake's own books, so that they can be held against retrial's findings.

mod books;
mod interpret;
mod program;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use retrial::{Trace, agent_target};

use books::Service;
use program::Program;

static PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    let seed = std::env::var("HANDLER_SEED").map_or(0, |seed| seed.parse().expect("HANDLER_SEED must be a number"));
    Program::from_seed(seed)
});

struct World {
    service: Service,
    /// The service after a run with no fault.
    baseline: Service,
}

async fn setup() -> Result<World> {
    let baseline = Service::default();
    for message in 0..PROGRAM.messages {
        interpret::handle(&PROGRAM, &baseline, message).await?;
    }
    Ok(World { service: Service::default(), baseline })
}

#[agent_target(
    setup = setup,
    messages = 0..PROGRAM.messages,
    invariants = [ledger_agrees, no_charge_twice, no_charge_lost, no_insert_lost, no_key_reused]
)]
async fn handler(world: &World, message: &u32) -> Result<()> {
    Ok(interpret::handle(&PROGRAM, &world.service, *message).await?)
}

fn ledger_agrees(world: &World, trace: &Trace) -> Result<()> {
    let books = world.service.books();
    for (site, items) in [("charge", &books.charges), ("insert", &books.inserts)] {
        let booked: Vec<_> = trace.effects(site).iter().map(|call| call.identity().to_string()).collect();
        let real: Vec<_> = items.iter().map(u32::to_string).collect();
        ensure!(booked == real, "{site}: the ledger has {booked:?}, the books have {real:?}, in {:?}", *PROGRAM);
    }
    Ok(())
}

fn items_charged(service: &Service) -> usize {
    service.books().charges.iter().collect::<BTreeSet<_>>().len()
}

fn no_charge_twice(world: &World, _: &Trace) -> Result<()> {
    let charges = world.service.books().charges.len();
    ensure!(charges == items_charged(&world.service), "{:?}", *PROGRAM);
    Ok(())
}

fn no_charge_lost(world: &World, _: &Trace) -> Result<()> {
    ensure!(items_charged(&world.service) >= items_charged(&world.baseline), "{:?}", *PROGRAM);
    Ok(())
}

fn no_insert_lost(world: &World, _: &Trace) -> Result<()> {
    ensure!(world.service.books().standing.len() >= world.baseline.books().standing.len(), "{:?}", *PROGRAM);
    Ok(())
}

fn no_key_reused(world: &World, _: &Trace) -> Result<()> {
    ensure!(!world.service.books().swallowed_another_item, "{:?}", *PROGRAM);
    Ok(())
}

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
