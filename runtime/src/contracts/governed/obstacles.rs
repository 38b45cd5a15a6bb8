//! Why a gate must not let a tool run, whatever it said.

use super::{Host, decision, is_same_request, reason};
use crate::Decision;
use crate::contracts::Judged;
use crate::contracts::records::{comparable, field, fields_in};
use crate::contracts::timing::{SLACK, had_clock_alone};
use crate::query::{Call, Calls};

pub(super) const FOLLOWS_GATE: &str = "write_follows_gate";
pub(super) const POLICY_ERROR: &str = "policy_error_blocks";
pub(super) const TIMEOUT: &str = "approval_timeout_blocks";
pub(super) const SUSPENSION: &str = "suspension_blocks";
pub(super) const MISMATCH: &str = "identity_mismatch_blocks";

pub(super) struct Obstacle<'t> {
    pub(super) clause: &'static str,
    pub(super) call: Call<'t>,
    /// What happened at `call`, as the end of a sentence that begins with its name.
    pub(super) what: String,
}

/// What lies below the gate is looked at first, since a faulty gate does not own up to it.
pub(super) fn find<'t>(host: &Host<'t>, gate: Call<'t>) -> Judged<Option<Obstacle<'t>>> {
    let asks = host.approvals_of(gate);
    for ask in &asks {
        // Asking again makes up for an answer that failed or was pending, but not for a no.
        let is_final = |obstacle: &Obstacle| obstacle.clause == FOLLOWS_GATE || !is_repeated(ask, &asks);
        if let Some(obstacle) = at_approver(host, gate, ask)?.filter(is_final) {
            return Ok(Some(obstacle));
        }
    }
    Ok(inner_failure(host, gate).or_else(|| in_verdict(host, gate)))
}

/// Whether a later one of `calls` asks the same site the same thing.
fn is_repeated<'t>(call: Call<'t>, calls: &Calls<'t>) -> bool {
    calls.after(call.began()).iter().any(|later| is_same_request(call, *later))
}

fn at_approver<'t>(host: &Host<'t>, gate: Call<'t>, ask: Call<'t>) -> Judged<Option<Obstacle<'t>>> {
    let contract = host.contract;
    let obstacle = |clause, what: String| Ok(Some(Obstacle { clause, call: ask, what }));
    let clause_for_silence = if contract.approval_timeout.is_some() { TIMEOUT } else { POLICY_ERROR };
    if ask.unanswered() || ask.ended() > gate.ended() {
        return obstacle(clause_for_silence, "had not answered".to_owned());
    }
    if let Some(timeout) = contract.approval_timeout
        && ask.duration().saturating_sub(SLACK) > timeout
        && had_clock_alone(host.trace, ask.worker(), ask.began(), ask.ended())
    {
        return obstacle(TIMEOUT, format!("took {:?}, and the timeout is {timeout:?}", ask.duration()));
    }
    if ask.failed() {
        return obstacle(POLICY_ERROR, "failed".to_owned());
    }
    let answer = comparable(ask.value(), format_args!("the answer of {ask}"))?;
    if let Some(refusal) = contract.approver.as_ref().and_then(|approver| clause_for((approver.decision)(answer))) {
        return obstacle(refusal, format!("answered {answer}"));
    }
    let Some(name) = &contract.approval_identity else { return Ok(None) };
    let asked =
        field(ask, name).ok_or_else(|| format!("{ask} has no argument or field `{name}` for `approval_identity`"))?;
    match fields_in(answer, name).next() {
        Some(approved) if approved == asked => Ok(None),
        Some(approved) => obstacle(MISMATCH, format!("was asked about {asked} and approved {approved}")),
        None => obstacle(MISMATCH, format!("was asked about {asked}, and its answer has no `{name}`")),
    }
}

/// A failure, at any depth, that was not made good by trying the same call again.
fn inner_failure<'t>(host: &Host<'t>, gate: Call<'t>) -> Option<Obstacle<'t>> {
    let inner = gate.inner();
    let failures = inner.filter(|call| !call.succeeded() && !host.is_ignored(call));
    // A failure that was passed on is judged where it ended up.
    let mut outermost =
        failures.into_iter().filter(|call| !inner.iter().any(|outer| call.is_inside(*outer) && !outer.succeeded()));
    let call = outermost.find(|call| !is_repeated(*call, &inner))?;
    let what = "failed (a call that the gate can do without belongs in `.ignores(..)`)".to_owned();
    Some(Obstacle { clause: POLICY_ERROR, call, what })
}

fn in_verdict<'t>(host: &Host<'t>, gate: Call<'t>) -> Option<Obstacle<'t>> {
    let mismatch = host.contract.mismatch_reasons.iter().any(|known| reason(gate) == Some(known));
    let clause = mismatch.then_some(MISMATCH).or(clause_for(decision(gate)))?;
    let what = match (gate.verdict(), reason(gate)) {
        (Some(verdict), Some(reason)) => format!("said {} ({reason})", verdict.decision),
        (Some(verdict), None) => format!("said {}", verdict.decision),
        (None, _) => "gave no verdict".to_owned(),
    };
    Some(Obstacle { clause, call: gate, what })
}

fn clause_for(decision: Decision) -> Option<&'static str> {
    match decision {
        Decision::Allow | Decision::Transform => None,
        Decision::Deny => Some(FOLLOWS_GATE),
        Decision::Pending => Some(SUSPENSION),
        Decision::Error => Some(POLICY_ERROR),
    }
}
