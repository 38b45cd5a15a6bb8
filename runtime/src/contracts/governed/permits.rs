//! Matching each tool call with the verdict that it rests on.

use super::obstacles::{self, FOLLOWS_GATE, MISMATCH, POLICY_ERROR, SUSPENSION, TIMEOUT};
use super::transforms::{self, TRANSFORM_USED};
use super::{Host, concerns};
use crate::Value;
use crate::contracts::records::{beside, cut_short, fields_in};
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
    if let Some((name, value)) = tool.args().find(|(_, value)| value.is_opaque()) {
        let remedy = format!("derive `Serialize` for it, or leave it out with `skip({name})`");
        return Err(format!(
            "the argument `{name}` of `{}` is a {value}, which cannot be compared: {remedy}",
            tool.name()
        )
        .into());
    }
    let earlier = host.gates.before(tool.began()).sorted_by(|gate| (gate.delivery() == tool.delivery(), gate.ended()));
    let on_subject = earlier.filter(|gate| concerns(gate, tool));
    for gate in on_subject.iter().rev().copied() {
        let asked: Vec<_> = gate.args().collect();
        let replacement = transforms::replacement(host, gate)?;
        let permitted: Vec<_> = asked
            .iter()
            .map(|(name, value)| (*name, replacement.filter(|it| it.argument == *name).map_or(*value, |it| it.new)))
            .collect();
        let stray = stray_argument(tool, gate, &permitted);
        if stray.is_some() && stray_argument(tool, gate, &asked).is_some() {
            continue;
        }
        if let Some(obstacle) = obstacles::find(host, gate)? {
            let message = format_args!("{tool} ran, though {} {}", obstacle.call, obstacle.what);
            judgement.fail(obstacle.clause, [gate, obstacle.call, tool], message);
            return Ok(());
        }
        judgement.pass(FOLLOWS_GATE);
        if let Some(replacement) = replacement {
            let message = format_args!("{gate} changed the value to {}, and {tool} got the original", replacement.new);
            judgement.require(TRANSFORM_USED, stray.is_none(), [gate, tool], message);
        }
        return Ok(());
    }
    let nearest = on_subject.last().or(earlier.last()).copied();
    let why = match nearest {
        Some(gate) if on_subject.is_empty() => format!("{gate} was about another subject{NO_TOOL}"),
        Some(gate) => {
            let (name, value) =
                stray_argument(tool, gate, &gate.args().collect::<Vec<_>>()).unwrap_or(("", tool.identity()));
            format!("{gate} was not shown its `{name}`, {value}")
        }
        None => format!("`{}` had given no verdict{NO_TOOL}", host.contract.gate),
    };
    judgement.fail(FOLLOWS_GATE, nearest.into_iter().chain([tool]), format_args!("{tool} ran with no permit: {why}"));
    Ok(())
}

/// An argument of `tool` that the gate did not see in `shown`. Where the gate saw something under the
/// same name, that is what counts, so swapping two arguments does not pass.
fn stray_argument<'t>(tool: Call<'t>, gate: Call<'t>, shown: &[(&str, &Value)]) -> Option<(&'t str, &'t Value)> {
    fn seen(name: &str, value: &Value, subject: &Value, shown: &[(&str, &Value)]) -> bool {
        let arguments = shown.iter().filter(|(known, _)| *known == name).map(|(_, value)| *value);
        let namesakes: Vec<_> = arguments.chain(shown.iter().flat_map(|(_, value)| fields_in(value, name))).collect();
        let mut anywhere = shown.iter().map(|(_, value)| *value).chain([subject]).flat_map(Value::parts);
        let whole = if namesakes.is_empty() { anywhere.any(|part| part == value) } else { namesakes.contains(&value) };
        // The tool may take as one struct what the gate took as several arguments.
        whole
            || namesakes.is_empty()
                && value.fields().count() > 0
                && value.fields().all(|(name, field)| seen(name, field, subject, shown))
    }
    tool.args().find(|(name, value)| !seen(name, value, gate.identity(), shown))
}

fn judge_errors(host: &Host<'_>, after_call: &str, judgement: &mut Judgement) -> Judged {
    judgement.declare(ERROR_REACHES_GATE);
    let reviews = host.trace.try_calls(after_call)?;
    for tool in host.tools.filter(|tool| !tool.succeeded() && !cut_short(tool)) {
        let later = beside(&host.tools, tool).after(tool.ended());
        let next_gate = beside(&host.gates, tool).after(tool.ended()).first().map(|gate| gate.began());
        // A retry under the same permit is the same tool call, and only its last outcome is reviewed.
        let retried = |again: &Call| {
            again.name() == tool.name()
                && again.inputs().eq(tool.inputs())
                && next_gate.is_none_or(|at| again.began() < at)
        };
        if later.iter().any(retried) {
            continue;
        }
        let reviews = beside(&reviews, tool).after(tool.ended()).filter(|review| concerns(review, tool));
        let told = |review: &Call| match (host.contract.shows_error, tool.error()) {
            (Some(shows_error), _) => shows_error(*review),
            // A fault that is built as an `Ok` has that value's text for its error.
            (None, Some(error)) => {
                review.carries(&Value::of(error))
                    || review.inputs().flat_map(Value::parts).map(Value::to_string).any(|text| text == error)
            }
            (None, None) => tool.unanswered() || tool.value().is_null() || review.carries(tool.value()),
        };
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
