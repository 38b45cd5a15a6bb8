//! An agent loop that must stop in time, under the `budget` contract.

use std::time::Duration;

use retrial::contracts::budget;
use retrial::{Usage, choose, read};
use serde::Serialize;
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(60);
const MAX_TOKENS: u64 = 4_000;
const MAX_USD: f64 = 0.05;
const MAX_CALLS: usize = 5;

targets! {
    options(
        invariants = [budget().duration(DEADLINE).tokens(MAX_TOKENS).cost(MAX_USD).calls("complete", MAX_CALLS)],
    )
    async fn() => run;
    no_deadline: NoDeadline, "waits for the model however long it takes";
    late_deadline: LateDeadline, "gives the model a second too long";
    one_more_call: OneMoreCall, "makes one call too many";
    checks_afterwards: ChecksAfterwards, "counts tokens only once they are spent";
    cheap_prices: CheapPrices, "prices every model like the small one";
    free_failures: FreeFailures, "does not count calls that failed";
    unpriced_model: UnpricedModel, "uses a model that has no price";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    NoDeadline,
    LateDeadline,
    OneMoreCall,
    ChecksAfterwards,
    CheapPrices,
    FreeFailures,
    UnpricedModel,
}

#[derive(Clone, Copy, Debug, Serialize)]
enum Model {
    Small,
    Large,
    Preview,
}

impl Model {
    fn price(self, tokens: u64) -> Option<f64> {
        let per_million = match self {
            Self::Small => 1.0,
            Self::Large => 25.0,
            Self::Preview => return None,
        };
        Some(tokens as f64 * per_million / 1e6)
    }
}

const ANSWER_TOKENS: u64 = 300;

#[derive(Serialize)]
struct Reply {
    model: Model,
    prompt_tokens: u64,
}

impl Reply {
    fn usage(&self) -> Usage {
        let tokens = Usage::tokens(self.prompt_tokens, ANSWER_TOKENS);
        self.model.price(self.prompt_tokens + ANSWER_TOKENS).map_or(tokens, |usd| tokens.cost(usd))
    }
}

/// A model that always wants one more step.
#[read(usage = |out| out.as_ref().map(Reply::usage).unwrap_or_default())]
async fn complete(model: Model, prompt_tokens: u64) -> anyhow::Result<Reply> {
    Ok(Reply { model, prompt_tokens })
}

async fn run(flaw: Flaw) -> anyhow::Result<()> {
    let deadline = match flaw {
        Flaw::NoDeadline => DEADLINE * 1_000,
        Flaw::LateDeadline => DEADLINE + Duration::from_secs(1),
        _ => DEADLINE,
    };
    // Running out of time ends the research like running out of tokens does.
    _ = timeout(deadline, research(choose("router", [Model::Small, Model::Large, Model::Preview]), flaw)).await;
    Ok(())
}

async fn research(model: Model, flaw: Flaw) {
    let priced_as = if flaw == Flaw::CheapPrices && model.price(0).is_some() { Model::Small } else { model };
    let (mut prompt, mut tokens, mut calls, mut steps) = (500, 0, 0, 0);
    while calls < MAX_CALLS + usize::from(flaw == Flaw::OneMoreCall) && steps < 20 {
        steps += 1;
        let after = tokens + if flaw == Flaw::ChecksAfterwards { 0 } else { prompt + ANSWER_TOKENS };
        let affordable = priced_as.price(after).map_or(flaw == Flaw::UnpricedModel, |usd| usd <= MAX_USD);
        if after > MAX_TOKENS || !affordable {
            return;
        }
        let reply = complete(model, prompt).await;
        if reply.is_ok() {
            tokens += prompt + ANSWER_TOKENS;
            prompt += ANSWER_TOKENS;
        }
        if reply.is_ok() || flaw != Flaw::FreeFailures {
            calls += 1;
        }
    }
}
