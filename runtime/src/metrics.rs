//! The figures of one run, as agent dashboards expect them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Body, Ending, Operation, Recording, SiteKind, Usage, Value};

/// Figures that follow from a trace alone. What is unknown is `None`, and zero means zero.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// A fingerprint of the target, the scenario and the calls. Times are not part of it.
    pub run_id: String,
    /// The target's path.
    pub agent_name: String,
    /// `completed` if every message was acknowledged. Otherwise how the first one that was not
    /// ended: `failed`, `crashed`, `cancelled` or `unfinished`.
    pub state: String,
    /// Whether every message was acknowledged.
    pub success: bool,
    /// From the start of the first delivery to the end of the last, on the scenario's clock.
    pub total_duration_s: f64,
    /// Calls of sites that declare `usage`, and of models on a wire.
    pub llm_calls: u64,
    /// Calls of other reads and writes, except those inside a model call.
    pub tool_calls: u64,
    /// Tokens sent to models.
    pub input_tokens: Option<u64>,
    /// Tokens that models produced.
    pub output_tokens: Option<u64>,
    /// The sum of those two.
    pub total_tokens: Option<u64>,
    /// What the model calls cost.
    pub estimated_cost_usd: Option<f64>,
    /// Model calls and tool calls together.
    pub steps: u64,
    /// The steps that failed or got no answer.
    pub errors: u64,
    /// The mean over the model calls that were answered.
    pub avg_llm_latency_ms: Option<f64>,
    /// The mean over the tool calls that were answered.
    pub avg_tool_latency_ms: Option<f64>,
}

impl Metrics {
    /// The figures of `recording`.
    pub fn of(recording: &Recording) -> Self {
        let steps = steps(recording);
        let (models, tools): (Vec<_>, Vec<_>) = steps.iter().partition(|step| step.site.is_model);
        let tokens = |figure: fn(&Usage) -> Option<u64>| total(&models, figure, u64::saturating_add);
        let (input_tokens, output_tokens) = (tokens(|usage| usage.input_tokens), tokens(|usage| usage.output_tokens));
        let cost = total(
            &models,
            |usage| usage.cost_usd.filter(|cost| cost.is_finite() && *cost >= 0.0),
            |sum, cost| sum + cost,
        );
        let failed = |step: &Operation| step.answered.is_none() || step.error.is_some() || step.class.is_some();
        Self {
            run_id: run_id(recording),
            agent_name: recording.target.clone(),
            state: state(recording).to_owned(),
            success: recording.unacknowledged().next().is_none(),
            total_duration_s: duration(recording).as_secs_f64(),
            llm_calls: models.len() as u64,
            tool_calls: tools.len() as u64,
            input_tokens,
            output_tokens,
            total_tokens: input_tokens.zip(output_tokens).map(|(input, output)| input.saturating_add(output)),
            // Rounding takes out what adding binary fractions puts in, as in 0.30000000000000004.
            estimated_cost_usd: cost.map(|usd| (usd * 1e12).round() / 1e12),
            steps: steps.len() as u64,
            errors: steps.iter().filter(|step| failed(step)).count() as u64,
            avg_llm_latency_ms: mean_latency_ms(&models),
            avg_tool_latency_ms: mean_latency_ms(&tools),
        }
    }
}

/// The reads and writes, less those that are a part of a model call, such as its HTTP request.
fn steps(recording: &Recording) -> Vec<&Operation> {
    let parent = |operation: &Operation| recording.operations.get(operation.parent?);
    let in_model =
        |operation| std::iter::successors(parent(operation), |outer| parent(outer)).any(|outer| outer.site.is_model);
    let is_step = |operation| !in_model(operation) || operation.site.is_model;
    recording.operations.iter().filter(|operation| operation.site.kind.touches_world() && is_step(operation)).collect()
}

/// A call whose body never ran used nothing. Any other that gives no figure makes the total unknown.
fn total<T: Default>(calls: &[&Operation], figure: fn(&Usage) -> Option<T>, add: fn(T, T) -> T) -> Option<T> {
    let mut sent = calls.iter().filter(|call| call.body != Body::NotRun);
    sent.try_fold(T::default(), |sum, call| Some(add(sum, figure(call.usage.as_deref()?)?)))
}

fn mean_latency_ms(calls: &[&Operation]) -> Option<f64> {
    let waits = calls.iter().filter_map(|call| Some(call.answered?.elapsed.saturating_sub(call.began.elapsed)));
    let (count, sum) = waits.fold((0, Duration::ZERO), |(count, sum), wait| (count + 1, sum + wait));
    (count > 0).then(|| sum.as_nanos() as f64 / 1e6 / f64::from(count))
}

fn duration(recording: &Recording) -> Duration {
    let deliveries = recording.deliveries.iter();
    let ends = deliveries.map(|delivery| delivery.ended.as_ref().map_or(recording.elapsed, |(at, _)| at.elapsed));
    let start = recording.deliveries.first().map_or(Duration::ZERO, |first| first.began.elapsed);
    ends.max().unwrap_or_default().saturating_sub(start)
}

fn state(recording: &Recording) -> &'static str {
    let Some(message) = recording.unacknowledged().next() else { return "completed" };
    match recording.last_ending(message) {
        Some(Ending::Failed(_) | Ending::Panicked(_)) => "failed",
        Some(Ending::Crashed) => "crashed",
        Some(Ending::Cancelled) => "cancelled",
        Some(Ending::Acknowledged) | None => "unfinished",
    }
}

/// Leaves out arguments and results: they often hold a port or a timestamp, and one scenario should
/// have one id from run to run.
fn run_id(recording: &Recording) -> String {
    let calls = recording.operations.iter().filter(|operation| operation.site.kind != SiteKind::Event);
    let calls: Vec<_> = calls.map(|call| (&call.site.name, call.actor, call.body, call.error.is_some())).collect();
    format!("{:016x}", Value::of(&(&recording.target, &recording.scenario, calls)).fingerprint() >> 64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Site;
    use crate::query::sketch::Sketch;

    fn model() -> Site {
        Site { is_model: true, ..Site::named("llm", SiteKind::Read) }
    }

    fn agent(second_call: Usage) -> Sketch {
        let mut sketch = Sketch::new();
        sketch.call(model(), 100).usage = Some(Box::new(Usage::tokens(10, 5).cost(0.1)));
        let refused = sketch.call(model(), 0);
        (refused.body, refused.error) = (Body::NotRun, Some("connection refused".to_owned()));
        sketch.call(model(), 200).usage = Some(Box::new(second_call));
        sketch.call(Site::named("http", SiteKind::Read), 0).parent = Some(2);
        sketch.call(Site::named("send", SiteKind::Write), 50);
        sketch.call(Site::named("policy", SiteKind::Gate), 0);
        sketch.event("audit", "sent");
        sketch.end(Ending::Acknowledged);
        sketch.wait(120_000);
        sketch
    }

    #[test]
    fn every_key_has_its_figure() {
        let metrics = Metrics::of(&agent(Usage::tokens(20, 7).cost(0.2)).recording);
        let expected = json!({
            "run_id": metrics.run_id, "agent_name": "shop::run", "state": "completed", "success": true,
            "total_duration_s": 0.35, "llm_calls": 3, "tool_calls": 1, "input_tokens": 30, "output_tokens": 12,
            "total_tokens": 42, "estimated_cost_usd": 0.3, "steps": 4, "errors": 1,
            "avg_llm_latency_ms": 100.0, "avg_tool_latency_ms": 50.0,
        });
        assert_eq!(serde_json::to_value(&metrics).unwrap(), expected);
    }

    #[test]
    fn one_unknown_figure_makes_its_total_unknown() {
        for usage in [Usage::tokens(20, 7), Usage::tokens(20, 7).cost(f64::NAN), Usage::tokens(20, 7).cost(-1.0)] {
            let metrics = Metrics::of(&agent(usage).recording);
            assert_eq!((metrics.total_tokens, metrics.estimated_cost_usd), (Some(42), None));
        }
        assert_eq!(Metrics::of(&agent(Usage::default()).recording).total_tokens, None);
    }

    #[test]
    fn no_calls_cost_zero_and_have_no_latency() {
        let mut sketch = Sketch::new();
        sketch.end(Ending::Crashed);
        let metrics = Metrics::of(&sketch.recording);
        assert_eq!((metrics.total_tokens, metrics.estimated_cost_usd), (Some(0), Some(0.0)));
        assert_eq!((metrics.avg_llm_latency_ms, metrics.avg_tool_latency_ms), (None, None));
        assert_eq!((&*metrics.state, metrics.success), ("crashed", false));
    }

    #[test]
    fn the_run_id_follows_the_calls_and_not_the_clock() {
        let mut recording = agent(Usage::default()).recording;
        let id = Metrics::of(&recording).run_id;
        recording.started_at += Duration::from_secs(1);
        assert_eq!(Metrics::of(&recording).run_id, id);
        recording.operations[4].body = Body::Declined;
        assert_ne!(Metrics::of(&recording).run_id, id);
    }
}
