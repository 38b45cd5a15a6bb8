//! The functions and options of a target. Nothing here is called in a production build, yet none of it is dead code.

use std::future::Future;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use retrial::contracts::budget;
use retrial::{Trace, agent_target, event, write};

#[derive(Default)]
struct World {
    sent: Mutex<Vec<String>>,
}

impl World {
    #[write(identity = text, may_repeat)]
    fn send(&self, text: &str) {
        self.sent.lock().unwrap().push(text.to_owned());
    }

    fn count(&self) -> usize {
        self.sent.lock().unwrap().len()
    }
}

async fn shared_world() -> anyhow::Result<Arc<World>> {
    tokio::task::yield_now().await;
    Ok(Arc::default())
}

fn unsendable_worker(world: &World) -> impl Future<Output = Rc<str>> {
    let count = world.count();
    async move { format!("w{count}").into() }
}

async fn relay(world: &World) -> Result<(), String> {
    world.send("settled");
    Ok(())
}

#[agent_target(
    setup = shared_world,
    boot = unsendable_worker,
    messages = ["a", "b"].map(str::to_owned),
    settle = relay,
    max_faults = 0
)]
async fn functions(world: &World, worker: &str, message: &str) {
    world.send(&format!("{worker}{message}"));
}

#[agent_target(
    prepare = || (),
    setup = || async { Arc::new(World::default()) },
    boot = |world| world.count() + 5,
    messages = 1..3,
    settle = async |world: &World| world.send("settled"),
    teardown = |world| async move { assert_eq!(world.count(), 3) },
    max_faults = 0
)]
fn closures(world: &World, worker: &usize, message: &u64) {
    world.send(&format!("{worker}{message}"));
}

#[agent_target(boot = || 7, settle = || event!("worldless", "settled"), teardown = || (), invariants = [|_| true])]
fn worldless(worker: &u8) {
    event!("worldless", worker);
}

fn of_trace(_: &Trace) {}

fn of_world(world: &World, _: &Trace) -> bool {
    world.count() == 1
}

async fn of_world_async(world: &World, trace: &Trace) -> anyhow::Result<bool> {
    Ok(of_world(world, trace))
}

fn sends_exactly(count: usize) -> impl Fn(&World, &Trace) -> bool {
    move |world, _| world.count() == count
}

#[agent_target(
    setup = shared_world,
    invariants = [of_trace, of_world, of_world_async, sends_exactly(1), |_| (), |world, _| world.count() == 1],
    max_faults = 0
)]
fn invariants_hold(world: &World) {
    world.send("a");
}

fn panics(_: &Trace) {
    panic!("by a panic")
}

async fn errs(_: &Trace) -> anyhow::Result<()> {
    Err(anyhow::anyhow!("the cause").context("by an error"))
}

#[agent_target(
    setup = World::default,
    invariants = [panics, errs, of_world, self::of_world_async, sends_exactly(1), |_| false],
    max_faults = 0
)]
fn invariants_fail(_: &World) {}

#[agent_target(setup = World::default, invariants = [budget().calls("send", 1)], max_faults = 0)]
fn contract_fails(world: &World) {
    world.send("a");
    world.send("b");
}

#[derive(Debug)]
struct OnlyDebug;

struct Nothing;

#[agent_target(setup = || Err::<World, _>(OnlyDebug))]
fn setup_fails(_: &World) {}

#[agent_target(redeliveries = 0)]
fn fails_wordlessly() -> Result<(), Nothing> {
    Err(Nothing)
}

#[agent_target(redeliveries = 0, invariants = [|_| unreachable!()])]
fn never_returns() -> ! {
    panic!("at once")
}

#[agent_target(messages = 0_u64..)]
fn endless(_: &u64) {}

/// Sets many options at once.
#[agent_target(
    faults = [
        before_operation_failure, timeout, lost_acknowledgement, crash, cancellation, latency, "duplicate_delivery",
        concurrent_delivery, late_redelivery, late_write, stale_read,
    ],
    skip_faults = [choose],
    allow = [
        duplicate_write(World::send), lost_write(send), key_reused, invariant_violated("name"), hang, aborted,
        extra_write, never_acknowledged, panic, nondeterministic,
    ],
    max_faults = 1,
    max_scenarios = 1_000,
    jobs = 1,
    shards = 2,
    redeliveries = 1,
    redeliver_after = "10ms",
    latency = "5ms",
    clock = "real",
    xfail = "it only shows the options",
    scenarios = ["duplicate_delivery@message1"]
)]
fn every_setting() {
    World::default().send("a");
}
