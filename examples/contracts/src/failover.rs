//! A model client with three providers, under a contract that is written with the trace's queries.

use retrial::contracts::{Contract, Judgement};
use retrial::{ErrorClass, Fault, Trace, Usage, event, read};

/// In the order in which they are to be tried.
const PROVIDERS: [&str; 3] = ["primary", "secondary", "local"];

targets! {
    options(
        invariants = [Failover { site: "ask_provider", order: &["primary", "secondary", "local"] }],
        // The search injects only retryable errors.
        scenarios = [
            "before_operation_failure@ask_provider#*",
            "before_operation_failure@ask_provider#1:terminal",
            "before_operation_failure@ask_provider#1,before_operation_failure@ask_provider#2:terminal",
        ],
    )
    async fn() => run;
    on_any_error: OnAnyError, "sends a prompt that was rejected for good to the next provider";
    asks_all: AsksAll, "asks the next provider although it has an answer";
    gives_up_early: GivesUpEarly, "never tries the last provider";
    sorts_by_name: SortsByName, "keeps its providers in a sorted map";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    OnAnyError,
    AsksAll,
    GivesUpEarly,
    SortsByName,
}

#[read(usage = |_| Usage::tokens(20, 5))]
async fn ask_provider(provider: &str, prompt: &str) -> Result<String, Fault> {
    Ok(format!("{provider}'s answer to {prompt}"))
}

async fn run(flaw: Flaw) -> anyhow::Result<()> {
    let mut providers = PROVIDERS.to_vec();
    match flaw {
        Flaw::SortsByName => providers.sort_unstable(),
        Flaw::GivesUpEarly => providers.truncate(2),
        _ => {}
    }
    let mut answer = None;
    for provider in providers {
        match ask_provider(provider, "hello").await {
            Ok(text) => answer = answer.or(Some(text)),
            Err(error) if error.class() == ErrorClass::Retryable || flaw == Flaw::OnAnyError => continue,
            Err(_) => break,
        }
        if flaw != Flaw::AsksAll {
            break;
        }
    }
    event!("answer", answer);
    Ok(())
}

/// Each delivery makes one request, whose calls of `site` name their provider in the argument `provider`.
struct Failover {
    site: &'static str,
    order: &'static [&'static str],
}

impl Contract for Failover {
    fn name(&self) -> &str {
        "failover"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| {
            ["stated_order", "only_after_retryable", "retryable_fails_over"]
                .iter()
                .for_each(|it| judgement.declare(it));
            for delivery in trace.deliveries() {
                let calls = trace.try_calls(self.site)?.during(delivery);
                for (position, call) in calls.iter().copied().enumerate() {
                    let is_due = self.order.get(position).is_some_and(|due| call.arg("provider") == due);
                    judgement.require("stated_order", is_due, [call], format_args!("{call} is out of turn"));
                }
                for (first, next) in calls.pairs() {
                    let may_go_on = first.class() == Some(ErrorClass::Retryable) && first.ended() < next.began();
                    let message = format_args!("{next} follows {first}, which had no retryable failure");
                    judgement.require("only_after_retryable", may_go_on, [first, next], message);
                }
                let others_remain = calls.iter().copied().enumerate().take(self.order.len() - 1);
                for (position, call) in others_remain.filter(|(_, call)| call.class() == Some(ErrorClass::Retryable)) {
                    let went_on = position + 1 < calls.len() || delivery.interrupted();
                    judgement.require("retryable_fails_over", went_on, [call], format_args!("nothing follows {call}"));
                }
            }
            Ok(())
        })
    }
}
