//! Matching each tool call with the verdict that it rests on.

use super::obstacles::{self, FOLLOWS_GATE, MISMATCH, POLICY_ERROR, SUSPENSION, TIMEOUT};
use super::transforms::{self, Replacement, TRANSFORM_USED};
use super::{Host, concerns, is_same_request};
use crate::Value;
use crate::contracts::records::{beside, comparable_inputs, cut_short, fields_in};
use crate::contracts::{Judged, Judgement};
use crate::query::Call;

const ERROR_REACHES_GATE: &str = "tool_error_reaches_gate";
const NO_TOOL: &str = " (a write that needs none belongs in `.ignores(..)`)";

pub(super) fn judge(host: &Host<'_>, judgement: &mut Judgement) -> Judged {
    let contract = host.contract;
    let clauses = [
        (FOLLOWS_GATE, true),
        (POLICY_ERROR, true),
        (TIMEOUT, contract.approval_timeout.is_some()),
        (SUSPENSION, true),
        (MISMATCH, contract.approval_identity.is_some() || !contract.mismatch_reasons.is_empty()),
    ];
    clauses.into_iter().filter(|(_, in_force)| *in_force).for_each(|(clause, _)| judgement.declare(clause));
    for gate in host.gates.filter(|gate| !cut_short(gate)) {
        if let Some(obstacle) = obstacles::find(host, gate)? {
            judgement.pass(obstacle.clause);
        }
    }
    // An injected fault may keep a call from running. The same call runs in the scenario without it.
    host.tools.filter(Call::ran).into_iter().try_for_each(|tool| judge_tool(host, tool, judgement))?;
    contract.after_call.as_ref().map_or(Ok(()), |gate| judge_errors(host, gate, judgement))
}

fn judge_tool<'t>(host: &Host<'t>, tool: Call<'t>, judgement: &mut Judgement) -> Judged {
    comparable_inputs(tool)?;
    let earlier = host.gates.before(tool.began()).sorted_by(|gate| (gate.delivery() == tool.delivery(), gate.ended()));
    // The latest gate that had the tool's subject, with an argument that it did not see.
    let mut near_miss = None;
    for gate in earlier.iter().rev().copied() {
        let replacement = transforms::replacement(host, gate)?;
        let asked = Request::asked(gate);
        let permitted = replacement.map_or_else(|| asked.clone(), |replacement| asked.with(replacement));
        if !asked.covers(tool) && !permitted.covers(tool) {
            let stray = asked.stray_argument(tool).filter(|_| concerns(asked.subject, tool));
            near_miss = near_miss.or(stray.map(|stray| (gate, stray)));
            continue;
        }
        if let Some(obstacle) = obstacles::find(host, gate)? {
            let message = format_args!("{tool} ran, though {} {}", obstacle.call, obstacle.what);
            judgement.fail(obstacle.clause, [gate, obstacle.call, tool], message);
            return Ok(());
        }
        judgement.pass(FOLLOWS_GATE);
        // A tool that fits the request both before and after the transform does not show which it got.
        if let Some(replacement) = replacement.filter(|_| asked.covers(tool) != permitted.covers(tool)) {
            let message = format_args!("{gate} changed the value to {}, and {tool} got the original", replacement.new);
            judgement.require(TRANSFORM_USED, permitted.covers(tool), [gate, tool], message);
        }
        return Ok(());
    }
    let (nearest, why) = match (near_miss, earlier.last()) {
        (Some((gate, (name, value))), _) => {
            comparable_inputs(gate)?;
            (Some(gate), format!("{gate} was not shown its `{name}`, {value}"))
        }
        (None, Some(gate)) => (Some(*gate), format!("{gate} was about another subject{NO_TOOL}")),
        (None, None) => (None, format!("`{}` had given no verdict{NO_TOOL}", host.contract.gate)),
    };
    judgement.fail(FOLLOWS_GATE, nearest.into_iter().chain([tool]), format_args!("{tool} ran with no permit: {why}"));
    Ok(())
}

/// What a gate was asked about, or what its transform made of that.
#[derive(Clone)]
struct Request<'t> {
    subject: &'t Value,
    args: Vec<(&'t str, &'t Value)>,
}

impl<'t> Request<'t> {
    fn asked(gate: Call<'t>) -> Self {
        Self { subject: gate.identity(), args: gate.args().collect() }
    }

    fn with(&self, Replacement { argument, old, new }: Replacement<'t>) -> Self {
        let args = self.args.iter().map(|&(name, value)| (name, if name == argument { new } else { value }));
        let is_subject = self.subject == old && !old.is_null();
        Self { subject: if is_subject { new } else { self.subject }, args: args.collect() }
    }

    fn covers(&self, tool: Call<'t>) -> bool {
        concerns(self.subject, tool) && self.stray_argument(tool).is_none()
    }

    fn stray_argument(&self, tool: Call<'t>) -> Option<(&'t str, &'t Value)> {
        tool.args().find(|(name, value)| !self.shows(name, value))
    }

    /// Where the request has something under the same name, that is what counts, so that swapping
    /// two arguments does not pass.
    fn shows(&self, name: &str, value: &Value) -> bool {
        let values = || self.args.iter().map(|(_, value)| *value);
        let arguments = self.args.iter().filter(|(known, _)| *known == name).map(|(_, value)| *value);
        let namesakes: Vec<_> = arguments.chain(values().flat_map(|value| fields_in(value, name))).collect();
        if !namesakes.is_empty() {
            return namesakes.contains(&value);
        }
        // The tool may take as one struct what the gate took as several arguments.
        values().chain([self.subject]).flat_map(Value::parts).any(|part| part == value)
            || value.fields().count() > 0 && value.fields().all(|(name, field)| self.shows(name, field))
    }
}

fn judge_errors(host: &Host<'_>, after_call: &str, judgement: &mut Judgement) -> Judged {
    judgement.declare(ERROR_REACHES_GATE);
    let reviews = host.trace.try_calls(after_call)?;
    for tool in host.tools.filter(|tool| !tool.succeeded() && !cut_short(tool)) {
        let later = beside(&host.tools, tool).after(tool.ended());
        let next_gate = beside(&host.gates, tool).after(tool.ended()).first().map(|gate| gate.began());
        // A retry under the same permit is the same tool call, and only its last outcome is reviewed.
        let retried = |again: &Call| is_same_request(tool, *again) && next_gate.is_none_or(|at| again.began() < at);
        if later.iter().any(retried) {
            continue;
        }
        let reviews = beside(&reviews, tool).after(tool.ended()).filter(|review| concerns(review.identity(), tool));
        let told = |review: &Call| match (host.contract.shows_error, tool.error()) {
            (Some(shows_error), _) => shows_error(*review),
            // A fault that is built as an `Ok` has that value's text for its error.
            (None, Some(error)) => {
                review.carries(&Value::of(error))
                    || review.inputs().flat_map(Value::parts).map(Value::to_string).any(|text| text == error)
            }
            (None, None) => tool.unanswered() || tool.value().is_null() || review.carries(tool.value()),
        };
        if !reviews.iter().any(told) {
            reviews.iter().copied().try_for_each(comparable_inputs)?;
        }
        let what = reviews
            .first()
            .map_or(format!("`{after_call}` never heard of it"), |review| format!("{review} was not told"));
        let calls = reviews.first().copied().into_iter().chain([tool]);
        judgement.require(
            ERROR_REACHES_GATE,
            reviews.iter().any(told),
            calls,
            format_args!("{tool} failed, and {what}"),
        );
    }
    Ok(())
}
