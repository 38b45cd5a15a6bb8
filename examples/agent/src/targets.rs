//! Ways to handle a ticket: five that look right, and two that are.
//!
//! Each wrong one is limited to the faults of the story that it is here to tell. The right ones face every fault.

use anyhow::{Result, ensure};
use retrial::{Trace, agent_target};
use retrial_cli::wire::Model;

use crate::assistant::{Assistant, Ticket, confirm_refund};
use crate::checkpoints::Checkpoints;
use crate::keys::KeyFrom;
use crate::payments::Payments;

const TICKET: Ticket = Ticket { id: "ticket-1", order: "order-7" };

const SCRIPT: &str = r#"turns = [
    { tool = "track", arguments = { order = "{prompt}" } },
    { tool = "refund", arguments = { order = "{prompt}", reason = "It arrived broken" } },
    { text = "Refunded." },
]"#;

/// What outlives a crash of the agent.
struct World {
    model: Model,
    payments: Payments,
    checkpoints: Checkpoints,
}

fn setup() -> Result<World> {
    Ok(World { model: Model::start(SCRIPT)?, payments: Payments::default(), checkpoints: Checkpoints::default() })
}

async fn boot(world: &World) -> Result<Assistant> {
    Assistant::start(&world.model.url(), world.payments.clone()).await
}

/// Checks retrial's own count against the provider's books.
fn refunded_once(world: &World, _: &Trace) -> Result<()> {
    let refunds = world.payments.refunds_of(TICKET.order);
    ensure!(refunds == 1, "the provider made {refunds} refunds for {}", TICKET.order);
    Ok(())
}

#[agent_target(
    setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once],
    faults = [lost_acknowledgement, choose],
    xfail = "the model retries under a new call id",
)]
async fn key_from_call_id(world: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    assistant.agent.prompt(ticket.order).add_hook(KeyFrom::CallId).await?;
    confirm_refund(&world.payments, ticket.order)
}

#[agent_target(
    setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once],
    faults = [crash, reworded],
    xfail = "after a crash the model gives its reason in other words",
)]
async fn key_from_arguments(world: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    assistant.agent.prompt(ticket.order).add_hook(KeyFrom::Arguments).await?;
    confirm_refund(&world.payments, ticket.order)
}

#[agent_target(
    setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once],
    faults = [before_operation_failure],
    xfail = "the model claims a refund that failed",
)]
async fn trusts_the_answer(_: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    assistant.agent.prompt(ticket.order).add_hook(KeyFrom::Ticket(ticket.id)).await?;
    Ok(())
}

#[agent_target(setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once])]
async fn key_from_ticket(world: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    assistant.agent.prompt(ticket.order).add_hook(KeyFrom::Ticket(ticket.id)).await?;
    confirm_refund(&world.payments, ticket.order)
}

#[agent_target(
    setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once],
    faults = [crash],
    xfail = "a crash between the refund and the next checkpoint repeats the refund",
)]
async fn resumes_without_key(world: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    world.checkpoints.resume(&assistant.agent, ticket)?.await?;
    confirm_refund(&world.payments, ticket.order)
}

#[agent_target(
    setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once],
    faults = [before_operation_failure],
    xfail = "every delivery resumes a run in which the refund has failed",
)]
async fn resumes_a_failed_run(world: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    world.checkpoints.resume(&assistant.agent, ticket)?.add_hook(KeyFrom::Ticket(ticket.id)).await?;
    confirm_refund(&world.payments, ticket.order)
}

// Every single fault, and a sample of the pairs. `--max-scenarios all` runs the rest.
#[agent_target(
    setup = setup, boot = boot, messages = [TICKET], invariants = [refunded_once],
    max_scenarios = 1_000,
)]
async fn resumes_with_key(world: &World, assistant: &Assistant, ticket: &Ticket) -> Result<()> {
    world.checkpoints.resume(&assistant.agent, ticket)?.add_hook(KeyFrom::Ticket(ticket.id)).await?;
    confirm_refund(&world.payments, ticket.order).or_else(|error| world.checkpoints.discard(ticket.id).and(Err(error)))
}
