//! The `budget` contract.

use std::time::Duration;

use super::edges::Series;
use super::records::gave_value;
use super::timing::{SLACK, had_clock_alone};
use super::{Contract, Judged, Judgement};
use crate::query::{Call, Calls, Delivery};
use crate::{Trace, Usage};

const DURATION: &str = "duration";
const TOKENS: &str = "tokens";
const COST: &str = "cost";
const CALLS: &str = "calls";
const KNOWN: &str = "usage_known";

/// Promises about what one delivery may spend. Each limit is a clause of the same name.
///
/// Tokens and cost come from the sites that declare `usage`. With a limit on either, clause
/// `usage_known` fails for a model call that answers and leaves that figure unknown. A call that
/// fails, or that the caller gives up on, counts with whatever figures it has.
pub fn budget() -> Budget {
    Budget { duration: None, tokens: None, cost: None, calls: Vec::new(), per_message: false }
}

/// The contract that [`budget`] starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Budget {
    duration: Option<Duration>,
    tokens: Option<u64>,
    cost: Option<f64>,
    calls: Vec<(String, usize)>,
    per_message: bool,
}

/// Something that model calls use up.
struct Resource {
    clause: &'static str,
    unit: &'static str,
    limit: f64,
    figures: fn(Usage) -> [Option<f64>; 2],
}

impl Budget {
    /// The time from a message's arrival until the target returns.
    pub fn duration(self, limit: Duration) -> Self {
        Self { duration: Some(limit), ..self }
    }

    /// Input and output tokens together.
    pub fn tokens(self, limit: u64) -> Self {
        Self { tokens: Some(limit), ..self }
    }

    /// US dollars.
    pub fn cost(self, usd: f64) -> Self {
        Self { cost: Some(usd), ..self }
    }

    /// Calls of `site`, failed ones too. It can be given for several sites.
    pub fn calls(mut self, site: impl Into<String>, limit: usize) -> Self {
        self.calls.push((site.into(), limit));
        self
    }

    /// The limits hold for all deliveries of a message together, so a crash does not renew them.
    pub fn per_message(self) -> Self {
        Self { per_message: true, ..self }
    }

    fn resources(&self) -> Vec<Resource> {
        let tokens = self.tokens.map(|limit| Resource {
            clause: TOKENS,
            unit: "tokens",
            limit: limit as f64,
            figures: |usage| [usage.input_tokens, usage.output_tokens].map(|tokens| tokens.map(|count| count as f64)),
        });
        let cost = self.cost.map(|limit| Resource {
            clause: COST,
            unit: "USD",
            limit,
            figures: |usage| [usage.cost_usd.filter(|usd| *usd >= 0.0), Some(0.0)],
        });
        tokens.into_iter().chain(cost).collect()
    }

    fn judge(&self, trace: &Trace, judgement: &mut Judgement) -> Judged {
        let (resources, models) = (self.resources(), trace.all().filter(Call::is_model));
        if self.duration.is_none() && self.calls.is_empty() && resources.is_empty() {
            return Err("`budget` needs a limit: `.duration(..)`, `.tokens(..)`, `.cost(..)` or `.calls(..)`".into());
        }
        if let Some(usd) = self.cost.filter(|usd| !usd.is_finite() || *usd < 0.0) {
            return Err(format!("the cost limit must be a number of dollars, and it is {usd}").into());
        }
        if !resources.is_empty() && models.is_empty() && trace.is_baseline() {
            return Err(
                "tokens and cost are unknown, as no call has `usage`: declare it on the model's `#[read]`".into()
            );
        }
        if let Some(limit) = self.duration {
            self.judge_duration(trace, limit, judgement);
        }
        for resource in &resources {
            judgement.declare(resource.clause);
            judgement.declare(KNOWN);
            self.accounts(&models).for_each(|calls| resource.judge(&calls, judgement));
        }
        for (site, limit) in &self.calls {
            judgement.declare(CALLS);
            let calls = trace.try_calls(site)?;
            // "Never" has no premise but that the target ran.
            if *limit == 0 {
                judgement.pass(CALLS);
            }
            for calls in self.accounts(&calls) {
                let message = format_args!("`{site}` was called {} times, and the limit is {limit}", calls.len());
                judgement.require_at_edge(CALLS, (calls.len() <= *limit, calls.len() == *limit), &calls, message);
            }
        }
        Ok(())
    }

    fn shares_budget<'t>(&self, one: Delivery<'t>, other: Delivery<'t>) -> bool {
        one == other || self.per_message && one.message() == other.message()
    }

    /// Splits calls by the budget that they draw on.
    fn accounts<'t>(&self, calls: &Calls<'t>) -> impl Iterator<Item = Calls<'t>> + use<'t> {
        let account = |delivery: Delivery<'t>| (delivery.message(), (!self.per_message).then_some(delivery));
        calls.group_by(|call| call.delivery().map(account)).into_iter().map(|(_, calls)| calls)
    }

    fn judge_duration(&self, trace: &Trace, limit: Duration, judgement: &mut Judgement) {
        judgement.declare(DURATION);
        let timed = |delivery: &Delivery| had_clock_alone(trace, delivery.worker(), delivery.began(), delivery.ended());
        for delivery in trace.deliveries().filter(timed) {
            let shared = || trace.deliveries().filter(timed).filter(|other| self.shares_budget(delivery, *other));
            let spent: Duration = shared().map(|other| other.ended() - other.began()).sum();
            let steps = shared().flat_map(Delivery::calls).filter(|call| call.is_step());
            let what = if self.per_message { format!("message {}", delivery.message()) } else { delivery.to_string() };
            let message = format_args!("{what} took {spent:?}, and the limit is {limit:?}");
            let slowest = steps.max_by_key(|call| call.duration());
            let is_at_edge = spent * 2 >= limit || slowest.is_some_and(Call::unanswered);
            judgement.require_at_edge(DURATION, (spent.saturating_sub(SLACK) <= limit, is_at_edge), slowest, message);
        }
    }
}

impl Resource {
    fn judge(&self, calls: &Calls<'_>, judgement: &mut Judgement) {
        let Self { clause, unit, limit, .. } = *self;
        let figures = |call: Call| (self.figures)(call.usage().unwrap_or_default());
        for call in calls.filter(|call| call.ran() && gave_value(call)) {
            let message = format_args!("{call} does not say how many {unit} it used, so the limit cannot be checked");
            judgement.require(KNOWN, figures(call).iter().all(Option::is_some), [call], message);
        }
        let known: Vec<f64> = calls.into_iter().flat_map(figures).flatten().collect();
        // Rounded, so that ten calls at 0.1 do not overrun a limit of 1.
        let spent = (known.iter().sum::<f64>() * 1e9).round() / 1e9;
        if spent > limit || calls.into_iter().any(|call| figures(call).iter().all(Option::is_some)) {
            let message = format_args!("{} model calls used {spent} {unit}, and the limit is {limit}", calls.len());
            // One more call, twice as large as any so far, would have been too much.
            let largest = calls.into_iter().map(|call| figures(call).into_iter().flatten().sum()).fold(0.0, f64::max);
            judgement.require_at_edge(clause, (spent <= limit, spent + 2.0 * largest > limit), calls, message);
        }
    }
}

impl Contract for Budget {
    fn name(&self) -> &str {
        "budget"
    }

    fn check(&self, trace: &Trace) -> Judgement {
        Judgement::of(|judgement| self.judge(trace, judgement))
    }

    fn scenarios(&self, baseline: &Trace) -> Vec<String> {
        let failing = |(site, limit): &(String, usize)| {
            let limit = *limit;
            Series::under(baseline, site).into_iter().map(move |calls| calls.fail(0..limit + 1))
        };
        let steps = baseline.all().filter(Call::is_step);
        let slow = |(call, limit): (&Call, Duration)| {
            let calls = Series::starting_at(*call);
            // One call outlasts the limit, or several do together.
            [calls.stall(0..1, limit + SLACK * 5), calls.stall(0..steps.len().max(3), limit * 2 / 5)]
        };
        let ends = [steps.first(), steps.last()].into_iter().filter_map(|call| call.zip(self.duration));
        self.calls.iter().flat_map(failing).chain(ends.flat_map(slow)).collect()
    }
}
