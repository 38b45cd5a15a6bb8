//! What a refusal or a failure costs the agent, and what it tells it.

use super::{Host, decision, reason};
use crate::contracts::records::{self, beside, level};
use crate::contracts::{Judged, Judgement};
use crate::query::{Call, Calls, Delivery};
use crate::{Decision, Value};

const CHARGED: &str = "attempts_charged";
const NEVER_FALL: &str = "counters_never_fall";
const DENIAL: &str = "denial_reveals_nothing";

pub(super) fn judge(host: &Host<'_>, judgement: &mut Judgement) -> Judged {
    let contract = host.contract;
    if let Some(counter) = &contract.charges {
        judgement.declare(CHARGED);
        let records = records::attempted(host.trace, counter)?;
        for delivery in host.trace.deliveries().filter(|delivery| !delivery.interrupted()) {
            judge_charges(host, delivery, counter, &records.during(delivery), judgement)?;
        }
    }
    for counter in contract.charges.iter().chain(&contract.counters) {
        judgement.declare(NEVER_FALL);
        judge_counter(host, &records::attempted(host.trace, counter)?.filter(Call::succeeded), judgement)?;
    }
    contract.denials.as_ref().map_or(Ok(()), |records| judge_denials(host, records, judgement))
}

fn judge_charges<'t>(
    host: &Host<'t>,
    delivery: Delivery<'t>,
    counter: &str,
    records: &Calls<'t>,
    judgement: &mut Judgement,
) -> Judged {
    let attempts =
        host.gates.during(delivery).filter(|gate| gate.verdict().is_some() && decision(gate) != Decision::Pending);
    let denied = attempts.filter(|gate| !decision(gate).permits());
    let failed = host.tools.during(delivery).filter(|tool| !tool.succeeded());
    // When the counter's own store fails, nobody knows what was charged.
    if denied.len() + failed.len() == 0 || !records.iter().all(|record| record.succeeded()) {
        return Ok(());
    }
    let levels = records.iter().map(|record| level(*record)).collect::<Judged<Vec<_>>>()?;
    // The level before the first record is unknown, so that record stands for one charge, unless it is the total.
    let first = levels.first().map_or(0.0, |first| if levels.len() == 1 { *first } else { first.min(1.0) });
    let charged = first + levels.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).sum::<f64>();
    let (count, denials, failures) = (attempts.len(), denied.len(), failed.len());
    let message = format_args!(
        "`{counter}` rose by {charged} over {count} attempts, with {denials} denied and {failures} failed"
    );
    judgement.require(
        CHARGED,
        charged >= count as f64,
        denied.into_iter().chain(failed).chain(records.last().copied()),
        message,
    );
    Ok(())
}

fn judge_counter(host: &Host<'_>, records: &Calls<'_>, judgement: &mut Judgement) -> Judged {
    let records = records.sorted_by(Call::landed);
    for (position, later) in records.iter().copied().enumerate() {
        // Workers that run side by side may report what they counted in either order.
        let settled = |earlier: &&Call| {
            earlier.delivery() == later.delivery()
                || host.contract.counters_last && later.delivery().is_some_and(|own| earlier.ended() < own.began())
        };
        if let Some(earlier) = records[..position].iter().rfind(settled) {
            let (from, to) = (level(*earlier)?, level(later)?);
            let message = format_args!("`{}` fell from {from} to {to}", later.name());
            judgement.require(NEVER_FALL, from <= to, [*earlier, later], message);
        }
    }
    Ok(())
}

fn judge_denials(host: &Host<'_>, name: &str, judgement: &mut Judgement) -> Judged {
    judgement.declare(DENIAL);
    let refusals = host.every_gate.filter(|gate| !decision(gate).permits());
    for record in records::attempted(host.trace, name)? {
        for gate in beside(&refusals, record).filter(|gate| gate.began() < record.began()) {
            records::legible(record)?;
            let mut details = reason(gate).into_iter().chain(host.contract.private.iter().map(String::as_str));
            let leak = details.find(|detail| record.carries(&Value::of(detail)));
            let message = format_args!("{gate} refused, and {record} reveals {:?}", leak.unwrap_or_default());
            judgement.require(DENIAL, leak.is_none(), [gate, record], message);
        }
    }
    Ok(())
}
