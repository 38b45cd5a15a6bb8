//! A small random handler, and a judge of it that owes nothing to retrial.
//!
//! ```sh
//! HANDLER_SEED=7 cargo run --bin random_handler -- judge 2   # the program, and the harm that two faults can do
//! HANDLER_SEED=7 cargo run --bin random_handler -- test fifo # the target that the judge names
//! ```

mod books;
mod delivery;
mod judge;
mod program;
mod service;

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::{LazyLock, Mutex};
use std::time::UNIX_EPOCH;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use retrial::{Trace, Value, agent_target};
use serde_json::json;
use uuid::Uuid;

use delivery::{Delivery, Memory, Next, Process, Reply};
use program::{Order, Program};
use service::Service;

/// The seed's first program that works with no fault, and does something.
static PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    let seed = std::env::var("HANDLER_SEED").map_or(0, |seed| seed.parse().expect("HANDLER_SEED must be a number"));
    let rng = &mut Rng::with_seed(seed);
    let works = |program: &Program| judge::baseline(program).is_some_and(|books| books.has_effects());
    std::iter::repeat_with(|| Program::draw(rng)).find(works).expect("the draws do not end")
});

static MEMORY: Mutex<Memory> = Mutex::new(Memory::EMPTY);

struct ThisProcess;

impl Process for ThisProcess {
    fn memory<R>(&mut self, access: impl FnOnce(&mut Memory) -> R) -> R {
        access(&mut MEMORY.lock().unwrap())
    }

    fn now(&self) -> u64 {
        UNIX_EPOCH.elapsed().unwrap().as_secs()
    }

    fn random(&mut self) -> u64 {
        Uuid::new_v4().as_u64_pair().0
    }
}

async fn handle(service: &Service, message: u8) -> Result<()> {
    let mut delivery = Delivery::of(message);
    let mut next = delivery.begin(&PROGRAM, &mut ThisProcess);
    while let Next::Call(call) = next {
        let reply = match service.call(call, PROGRAM.declares_payload).await {
            Ok(answer) => Reply::Answer(answer),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => Reply::Refused,
            Err(_) => Reply::TimedOut,
        };
        next = delivery.resume(reply, &PROGRAM, &mut ThisProcess);
    }
    if next == Next::Fail {
        bail!("the program gives up");
    }
    Ok(())
}

#[agent_target(setup = Service::default, messages = 0..PROGRAM.messages)]
async fn unknown_order(service: &Service, message: &u8) -> Result<()> {
    handle(service, *message).await
}

#[agent_target(setup = Service::default, messages = 0..PROGRAM.messages, order = "any")]
async fn any_order(service: &Service, message: &u8) -> Result<()> {
    handle(service, *message).await
}

#[agent_target(setup = Service::default, messages = 0..PROGRAM.messages, order = "fifo")]
async fn fifo(service: &Service, message: &u8) -> Result<()> {
    handle(service, *message).await
}

/// Holds the ledger against the books in each scenario.
#[agent_target(setup = Service::default, messages = 0..PROGRAM.messages, order = "any", invariants = [ledger_agrees])]
async fn audited(service: &Service, message: &u8) -> Result<()> {
    handle(service, *message).await
}

fn ledger_agrees(service: &Service, trace: &Trace) -> Result<()> {
    let books = service.books();
    let charge = if PROGRAM.declares_payload { "charge_declared" } else { "charge" };
    for (site, counts) in [(charge, books.charges), ("insert", books.inserts), ("notify", books.notices)] {
        let booked = [0, 1, 2, 3].map(|item| trace.effects(site).with_identity(&Value::of(&item)).len() as u8);
        ensure!(booked == counts, "{site}: the ledger has {booked:?}, and the books have {counts:?}");
    }
    Ok(())
}

fn print_judgement(faults: u8) {
    let program = &*PROGRAM;
    let usual = judge::baseline(program).expect("the program works with no fault");
    let (target, is_mix_declared) = match program.order {
        Order::Unknown => ("unknown_order", false),
        Order::Any => ("any_order", true),
        Order::Fifo => ("fifo", false),
    };
    let declared = judge::harms(program, &usual, faults, is_mix_declared);
    let may_mix = program.order == Order::Unknown && program.messages > 1;
    let possible = if may_mix { judge::harms(program, &usual, faults, true) } else { declared.clone() };
    let program = format!("{program:?}");
    println!("{}", json!({ "program": program, "target": target, "declared": declared, "possible": possible }));
}

fn main() -> ExitCode {
    let calls = PROGRAM.steps.len() * usize::from(PROGRAM.messages);
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [command] if command == "size" => println!("{calls}"),
        [command, faults] if command == "judge" => print_judgement(faults.parse().expect("a number of faults")),
        _ => return retrial_cli::main(),
    }
    ExitCode::SUCCESS
}
