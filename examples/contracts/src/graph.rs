//! A graph of sub-agents on tokio, under the `delegation` contract.
//!
//! The search stalls each model call in turn, so the tasks finish in different orders.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use retrial::contracts::{Delegation, delegation};
use retrial::{event, read, task};
use tokio::task::JoinSet;
use tokio::time::sleep;

const MAX_RUNNING: usize = 2;
const MAX_WAITING: usize = 2;

/// Each sub-agent with its parents, in the order of the report.
const PLAN: [(&str, &[&str]); 5] = [
    ("news", &[]),
    ("filings", &[]),
    ("prices", &[]),
    ("summary", &["news", "filings"]),
    ("advice", &["summary", "prices"]),
];

fn contract() -> Delegation {
    delegation("sub_agent")
        .needs("summary", ["news", "filings"])
        .needs("advice", ["summary", "prices"])
        .max_concurrency(2)
        .max_queue_depth("waiting", 2)
        .output_order("report", ["news", "filings", "prices", "summary", "advice"])
}

targets! {
    options(invariants = [contract()])
    async fn() => run;
    starts_early: StartsEarly, "starts a task once any one parent is done";
    drops_outputs: DropsOutputs, "passes on only the first parent's output";
    ignores_failure: IgnoresFailure, "takes a failed parent for a finished one";
    one_more_running: OneMoreRunning, "runs one task too many at once";
    one_more_waiting: OneMoreWaiting, "queues one task too many";
    finish_order: FinishOrder, "reports outputs as they arrive";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    StartsEarly,
    DropsOutputs,
    IgnoresFailure,
    OneMoreRunning,
    OneMoreWaiting,
    FinishOrder,
}

#[read]
async fn think(topic: &str, sources: usize) -> anyhow::Result<String> {
    Ok(format!("notes on {topic}, from {sources} sources"))
}

#[task(id = name)]
async fn sub_agent(name: &str, inputs: Vec<String>) -> anyhow::Result<String> {
    // Tasks that take no time never overlap.
    sleep(Duration::from_secs(name.len() as u64)).await;
    think(name, inputs.len()).await
}

async fn run(flaw: Flaw) -> anyhow::Result<()> {
    let max_running = MAX_RUNNING + usize::from(flaw == Flaw::OneMoreRunning);
    let max_waiting = MAX_WAITING + usize::from(flaw == Flaw::OneMoreWaiting);
    let (mut planned, mut waiting, mut running) = (PLAN.to_vec(), VecDeque::new(), JoinSet::new());
    let (mut outputs, mut arrivals) = (BTreeMap::<&str, String>::new(), Vec::new());
    loop {
        let done = |parent: &&str| outputs.contains_key(parent);
        let ready =
            |parents: &[&str]| parents.iter().all(done) || flaw == Flaw::StartsEarly && parents.iter().any(done);
        while waiting.len() < max_waiting
            && let Some(position) = planned.iter().position(|(_, parents)| ready(parents))
        {
            waiting.push_back(planned.remove(position));
            event!("waiting", waiting.len());
        }
        if running.len() < max_running
            && let Some((name, parents)) = waiting.pop_front()
        {
            let inputs = parents.iter().filter_map(|parent| outputs.get(parent).cloned());
            let inputs = inputs.take(if flaw == Flaw::DropsOutputs { 1 } else { usize::MAX }).collect();
            running.spawn(async move { (name, sub_agent(name, inputs).await) });
            continue;
        }
        // What is still planned when nothing runs is below a task that failed.
        let Some(finished) = running.join_next().await else { break };
        let (name, output) = match finished? {
            (name, Ok(output)) => (name, output),
            (name, Err(_)) if flaw == Flaw::IgnoresFailure => (name, String::new()),
            (_, Err(_)) => continue,
        };
        arrivals.push(output.clone());
        outputs.insert(name, output);
    }
    let in_plan_order = PLAN.iter().filter_map(|(name, _)| outputs.get(name).cloned()).collect();
    event!("report", if flaw == Flaw::FinishOrder { arrivals } else { in_plan_order });
    Ok(())
}
