//! What happens to a value after a gate has replaced it.

use super::{Host, decision};
use crate::Value;
use crate::contracts::records::{beside, comparable, comparable_inputs, cut_short, legible};
use crate::contracts::{Judged, Judgement};
use crate::query::{Call, Calls};

pub(super) const TRANSFORM_USED: &str = "transform_used";
const NOT_PUBLISHED: &str = "original_not_published";

#[derive(Clone, Copy)]
pub(super) struct Replacement<'t> {
    pub(super) argument: &'t str,
    pub(super) old: &'t Value,
    pub(super) new: &'t Value,
}

/// Which argument of `gate` its transform replaces.
pub(super) fn replacement<'t>(host: &Host<'t>, gate: Call<'t>) -> Judged<Option<Replacement<'t>>> {
    let Some(new) = gate.verdict().and_then(|verdict| verdict.value.as_ref()) else { return Ok(None) };
    let shape = |value: &Value| {
        (value.as_str().is_some(), value.as_f64().is_some(), value.as_list().is_some(), value.fields().count() > 0)
    };
    let payload = host.payloads.iter().rfind(|(gates, _)| gates.contains(&gate)).map(|(_, argument)| *argument);
    let candidates: Vec<_> = match payload {
        Some(payload) => gate.args().filter(|(name, _)| *name == payload).collect(),
        None => gate.args().filter(|(_, old)| shape(old) == shape(new) && *old != gate.identity()).collect(),
    };
    match (&candidates[..], payload) {
        (&[(argument, old)], _) => {
            let old = comparable(old, format_args!("the argument `{argument}` of `{}`", gate.name()))?;
            Ok(Some(Replacement { argument, old, new }))
        }
        (_, Some(payload)) => {
            let known: Vec<_> = gate.args().map(|(name, _)| name).collect();
            Err(format!("{gate} has no argument `{payload}` for `payload`; its arguments are {known:?}").into())
        }
        _ => Err(format!("it is not clear which argument of {gate} became {new}: name it with `.payload(..)`").into()),
    }
}

pub(super) fn judge(host: &Host<'_>, judgement: &mut Judgement) -> Judged {
    judgement.declare(TRANSFORM_USED);
    judgement.declare(NOT_PUBLISHED);
    for gate in &host.every_gate {
        let Some(replacement) = replacement(host, gate)? else { continue };
        let (tools, published) = (beside(&host.tools, gate).after(gate.ended()), beside(&host.published, gate));
        tools.iter().copied().try_for_each(comparable_inputs)?;
        published.iter().copied().try_for_each(legible)?;
        // Text that is streamed out before the gate sees it is published all the same.
        let outlets: Calls = tools.filter(|tool| tool.args().next().is_some()).into_iter().chain(published).collect();
        for old in texts(replacement.old).filter(|old| !replacement.new.contains(old)) {
            for outlet in &outlets {
                let message = format_args!("{gate} replaced {old}, and {outlet} let it out");
                judgement.require(NOT_PUBLISHED, !outlet.carries(old), [gate, outlet], message);
            }
        }
        if !host.gates.contains(&gate) {
            judge_use(host, gate, replacement, judgement);
        }
    }
    Ok(())
}

/// A filter's new value must go on to a later call or be published. The main gate's is matched with its tool.
fn judge_use<'t>(host: &Host<'t>, gate: Call<'t>, replacement: Replacement<'t>, judgement: &mut Judgement) {
    let Some(delivery) = gate.delivery().filter(|_| !cut_short(gate)) else { return };
    let later = delivery.calls().after(gate.ended());
    let takers = later.filter(|call| call.is_model() || host.tools.contains(&call) || host.published.contains(&call));
    let Replacement { old, new, .. } = replacement;
    let mut replaced = texts(old).filter(|text| !new.contains(text));
    let took_original = replaced.any(|text| !takers.carrying(text).is_empty());
    let refused = |call: &Call| !call.succeeded() || call.is_gate() && !decision(*call).permits();
    if takers.is_empty() || !took_original && later.iter().any(refused) {
        return;
    }
    // A later gate may replace the value once more.
    let takers = later.filter(|call| takers.contains(&call) || call.verdict().is_some_and(|it| it.value.is_some()));
    for text in texts(new).filter(|text| old.parts().all(|part| part != *text)) {
        let is_used = takers.iter().any(|taker| carries_new(*taker, text, old));
        let message = format_args!("{gate} changed the value to {text}, and nothing used that");
        judgement.require(TRANSFORM_USED, is_used, [gate, takers[0]], message);
    }
}

/// Whether `call` carries `new` other than as a part of `old`. A transform that only cuts something
/// out leaves a text that the original holds too.
pub(super) fn carries_new(call: Call<'_>, new: &Value, old: &Value) -> bool {
    if new.as_str().is_none() {
        return call.carries(new);
    }
    let longer: Vec<_> =
        texts(old).filter(|text| *text != new && text.contains(new)).filter_map(Value::as_str).collect();
    call.inputs().flat_map(Value::parts).filter_map(Value::as_str).any(|text| {
        let rest = longer.iter().fold(text.to_owned(), |rest, old| rest.replace(old, ""));
        Value::of(&rest).contains(new)
    })
}

fn texts(value: &Value) -> impl Iterator<Item = &Value> {
    value.parts().filter(|part| part.as_str().is_some_and(|text| !text.is_empty()))
}
