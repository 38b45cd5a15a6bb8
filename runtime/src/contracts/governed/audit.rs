//! Matching each verdict with its audit record.

use super::transforms::{self, Replacement, carries_new};
use super::{Host, decision, reason};
use crate::contracts::records::{self, beside, cut_short, field, fields_in};
use crate::contracts::{Judged, Judgement};
use crate::query::Call;
use crate::{Decision, Value};

const APPROVAL: &str = "approval";

/// Something that a verdict's record must hold.
struct Fact<'a> {
    /// The end of its clause's name.
    name: &'a str,
    description: String,
    is_in: Box<dyn Fn(Call<'_>) -> bool + 'a>,
}

fn clause(fact: &str) -> String {
    format!("audit_keeps_{fact}")
}

pub(super) fn judge(host: &Host<'_>, judgement: &mut Judgement) -> Judged {
    let contract = host.contract;
    let Some(name) = &contract.audit else { return Ok(()) };
    let approval = contract.approver.as_ref().map(|_| APPROVAL);
    let fields = contract.audit_fields.iter().map(String::as_str);
    for fact in ["verdict", "reason", "identity", "transform"].into_iter().chain(approval).chain(fields) {
        judgement.declare(&clause(fact));
    }
    // A record whose write failed was still made by the host. If it stays lost, the ledger says so.
    let mut unclaimed = records::attempted(host.trace, name)?;
    unclaimed.iter().copied().try_for_each(records::legible)?;
    // Many hosts record the other gates only when they step in. Those that they do record must
    // not stand in for a record that is missing, so they claim theirs too.
    for gate in host.every_gate.filter(|gate| !cut_short(gate)).sorted_by(Call::ended) {
        let facts = facts(host, gate)?;
        let missing = |record: Call| facts.iter().filter(|fact| !(fact.is_in)(record)).count();
        let next_gate = beside(&host.every_gate, gate).after(gate.ended()).first().map(|next| next.began());
        let later = beside(&unclaimed, gate).after(gate.began());
        let prompt = later.filter(|record| next_gate.is_none_or(|next| record.began() < next));
        let required = host.gates.contains(&gate) || decision(gate) != Decision::Allow;
        let candidates = if prompt.is_empty() && required { later } else { prompt };
        let record = candidates.into_iter().min_by_key(|record| missing(*record));
        if let Some(record) = record.filter(|record| required || missing(*record) == 0) {
            unclaimed = unclaimed.filter(|other| other != record);
            for Fact { name, description, is_in } in &facts {
                let message = format_args!("{record}, the record of {gate}, lacks {description}");
                judgement.require(&clause(name), is_in(record), [gate, record], message);
            }
        } else if required {
            judgement.fail(&clause("verdict"), [gate], format_args!("{gate} has no record in `{name}`"));
        }
    }
    Ok(())
}

fn facts<'a>(host: &Host<'a>, gate: Call<'a>) -> Judged<Vec<Fact<'a>>> {
    let holding = |name: &'a str, value: Value| Fact {
        name,
        description: format!("its {name}, {value}"),
        is_in: Box::new(move |record| record.carries(&value)),
    };
    let decision = decision(gate);
    let words = match host.contract.audit_word {
        Some(word) => vec![word(decision)],
        None if decision.permits() => vec![decision.name()],
        None => vec![decision.name(), Decision::Deny.name()],
    };
    let mut facts = vec![Fact {
        name: "verdict",
        description: format!("its verdict, {:?}", words[0]),
        is_in: Box::new(move |record| {
            let mut texts = record.inputs().flat_map(Value::parts).filter_map(Value::as_str);
            texts.any(|text| words.iter().any(|word| text.eq_ignore_ascii_case(word)))
        }),
    }];
    facts.extend(reason(gate).map(|reason| holding("reason", Value::of(reason))));
    facts.extend(Some(gate.identity()).filter(|it| !it.is_null()).map(|it| holding("identity", it.clone())));
    facts.extend(transforms::replacement(host, gate)?.map(|Replacement { old, new, .. }| Fact {
        name: "transform",
        description: format!("its transform, {new}"),
        is_in: Box::new(move |record| carries_new(record, new, old)),
    }));
    facts.extend(host.approvals_of(gate).last().map(|ask| Fact {
        name: APPROVAL,
        description: format!("a field `{APPROVAL}`, though {ask} was asked"),
        is_in: Box::new(|record| field(record, APPROVAL).is_some_and(|approval| !approval.is_null())),
    }));
    for name in &host.contract.audit_fields {
        let kept = fields_in(gate.value(), name).find(|value| !value.is_null());
        facts.extend(kept.map(|value| holding(name, value.clone())));
    }
    Ok(facts)
}
