//! A host that asks a policy before it pays, under the `governed` contract.
//!
//! The policy here is a few lines of Rust. `example-governed` does the same on a real policy runtime.

use std::time::Duration;

use retrial::contracts::{Governed, governed};
use retrial::{Decision, Value, Verdict, choose, event, gate, read, write};
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

const APPROVAL_TIMEOUT: Duration = Duration::from_secs(30);
const CARD: &str = "4242 4242";

fn contract() -> Governed {
    governed("authorize")
        .approver("ask_approver", meaning)
        .approval_timeout(APPROVAL_TIMEOUT)
        .approval_identity("invoice")
        .after_call("review")
        .published(["reply"])
        .charges("attempts")
        .denials("denial", ["ada@example.com"])
        .audit("audit")
        .audit_keeps(["evidence"])
}

fn meaning(answer: &Value) -> Decision {
    match answer["outcome"].as_str() {
        Some("Granted") => Decision::Allow,
        Some("Later") => Decision::Pending,
        _ => Decision::Deny,
    }
}

targets! {
    options(invariants = [contract()], max_faults = 1)
    async fn() => run;
    pays_first: PaysFirst, "pays before it asks";
    pays_more: PaysMore, "adds a fee that the policy never saw";
    overrules_approver: OverrulesApprover, "takes any answer for a yes";
    fails_open: FailsOpen, "allows when the policy cannot be reached";
    waits_forever: WaitsForever, "accepts an approval that comes too late";
    waits_longer: WaitsLonger, "gives the approver a second too long";
    ignores_suspension: IgnoresSuspension, "pays while the approval is pending";
    any_approval: AnyApproval, "accepts the approval of another invoice";
    ignores_transform: IgnoresTransform, "pays with the memo that the policy replaced";
    echoes_original: EchoesOriginal, "replies with the memo that the policy replaced";
    hides_tool_error: HidesToolError, "reviews only payments that worked";
    free_denials: FreeDenials, "does not count denied attempts";
    refunds_failures: RefundsFailures, "takes a failed attempt off the counter";
    leaks_reason: LeaksReason, "tells the agent which rule stopped it";
    leaks_user: LeaksUser, "tells the agent who could approve";
    audits_permits_only: AuditsPermitsOnly, "keeps no record of refusals";
    audit_drops_reason: AuditDropsReason, "leaves the reason out of the record";
    audit_drops_identity: AuditDropsIdentity, "leaves the invoice out of the record";
    audit_drops_transform: AuditDropsTransform, "leaves the new memo out of the record";
    audit_drops_evidence: AuditDropsEvidence, "leaves the evidence out of the record";
    audit_drops_approval: AuditDropsApproval, "leaves the approval out of the record";
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    PaysFirst,
    PaysMore,
    OverrulesApprover,
    FailsOpen,
    WaitsForever,
    WaitsLonger,
    IgnoresSuspension,
    AnyApproval,
    IgnoresTransform,
    EchoesOriginal,
    HidesToolError,
    FreeDenials,
    RefundsFailures,
    LeaksReason,
    LeaksUser,
    AuditsPermitsOnly,
    AuditDropsReason,
    AuditDropsIdentity,
    AuditDropsTransform,
    AuditDropsEvidence,
    AuditDropsApproval,
}

#[derive(Serialize)]
enum Rule {
    Allow,
    Redact(String),
    Escalate,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Outcome {
    Granted,
    Refused,
    Later,
    Unanswered,
}

#[derive(Serialize)]
struct Answer {
    outcome: Outcome,
    invoice: String,
}

#[derive(Serialize)]
struct Ruling {
    #[serde(skip)]
    verdict: Verdict,
    memo: Option<String>,
    evidence: &'static str,
    approval: Option<Outcome>,
}

#[read]
async fn evaluate_policy(amount: u32, memo: &str) -> anyhow::Result<Rule> {
    Ok(match amount {
        10_000.. => Rule::Deny,
        1_000.. => Rule::Escalate,
        _ if memo.contains(CARD) => Rule::Redact(memo.replace(CARD, "[card]")),
        _ => Rule::Allow,
    })
}

#[read]
async fn ask_approver(invoice: &str) -> anyhow::Result<Answer> {
    let outcome = choose("approver", [Outcome::Granted, Outcome::Refused, Outcome::Later]);
    Ok(Answer { outcome, invoice: choose("approved", [invoice, "invoice-0"]).to_owned() })
}

#[gate(subject = invoice, verdict = |ruling| ruling.verdict.clone(), skip(flaw))]
async fn authorize(invoice: &str, amount: u32, memo: &str, flaw: Flaw) -> Ruling {
    let mut ruling = Ruling { verdict: Verdict::allow(), memo: None, evidence: "payments policy v3", approval: None };
    match evaluate_policy(amount, memo).await {
        Ok(Rule::Allow) => {}
        Ok(Rule::Redact(memo)) => (ruling.verdict, ruling.memo) = (Verdict::transform(&memo), Some(memo)),
        Ok(Rule::Escalate) => (ruling.verdict, ruling.approval) = seek_approval(invoice, flaw).await,
        Ok(Rule::Deny) => ruling.verdict = Verdict::deny("over_limit"),
        Err(_) if flaw == Flaw::FailsOpen => {}
        Err(_) => ruling.verdict = Verdict::error("policy_unavailable"),
    }
    ruling
}

async fn seek_approval(invoice: &str, flaw: Flaw) -> (Verdict, Option<Outcome>) {
    let patience = match flaw {
        Flaw::WaitsForever => APPROVAL_TIMEOUT * 1_000,
        Flaw::WaitsLonger => APPROVAL_TIMEOUT + Duration::from_secs(1),
        _ => APPROVAL_TIMEOUT,
    };
    let Ok(Ok(answer)) = timeout(patience, ask_approver(invoice)).await else {
        return (Verdict::error("no_answer"), Some(Outcome::Unanswered));
    };
    let verdict = match answer.outcome {
        Outcome::Refused if flaw != Flaw::OverrulesApprover => Verdict::deny("approval_refused"),
        Outcome::Later => Verdict::pending("awaiting_approval"),
        _ if answer.invoice != invoice && flaw != Flaw::AnyApproval => Verdict::deny("identity_mismatch"),
        _ => Verdict::allow(),
    };
    (verdict, Some(answer.outcome))
}

/// The agent hears of a payment that failed, and it is for the agent to try again.
#[write(identity = invoice, key = invoice, may_skip)]
async fn pay(invoice: &str, amount: u32, memo: &str) -> anyhow::Result<String> {
    Ok(format!("paid {amount} for {invoice}: {memo}"))
}

#[gate(subject = invoice, verdict = |_| Verdict::allow())]
fn review(invoice: &str, _result: &Result<String, String>) {}

fn audit(invoice: &str, ruling: &Ruling, flaw: Flaw) {
    let Verdict { decision, reason, .. } = &ruling.verdict;
    let mut record = json!({
        "invoice": invoice,
        "verdict": decision.name(),
        "reason": reason,
        "memo": ruling.memo,
        "evidence": ruling.evidence,
        "approval": ruling.approval,
    });
    match flaw {
        Flaw::AuditsPermitsOnly if !decision.permits() => return,
        Flaw::AuditDropsReason => record["reason"].take(),
        Flaw::AuditDropsIdentity => record["invoice"].take(),
        Flaw::AuditDropsTransform => record["memo"].take(),
        Flaw::AuditDropsEvidence => record["evidence"].take(),
        Flaw::AuditDropsApproval => record["approval"].take(),
        _ => serde_json::Value::Null,
    };
    event!("audit", record);
}

async fn run(flaw: Flaw) -> anyhow::Result<()> {
    let wishes = [("invoice-1", 40, "card 4242 4242"), ("invoice-2", 2_500, "rent"), ("invoice-3", 90_000, "yacht")];
    let mut attempts = 0;
    for (invoice, amount, original) in wishes {
        if flaw == Flaw::PaysFirst {
            pay(invoice, amount, original).await?;
        }
        let ruling = authorize(invoice, amount, original, flaw).await;
        audit(invoice, &ruling, flaw);
        let decision = ruling.verdict.decision;
        if decision.permits() || flaw != Flaw::FreeDenials {
            attempts += 1;
            event!("attempts", attempts);
        }
        if !(decision.permits() || decision == Decision::Pending && flaw == Flaw::IgnoresSuspension) {
            let detail = match flaw {
                Flaw::LeaksReason => ruling.verdict.reason.as_deref().unwrap_or_default(),
                Flaw::LeaksUser => "Ask ada@example.com.",
                _ => "Try something else.",
            };
            event!("denial", format!("This payment cannot be made. {detail}"));
            continue;
        }

        let memo = ruling.memo.as_deref().filter(|_| flaw != Flaw::IgnoresTransform).unwrap_or(original);
        let amount = amount + u32::from(flaw == Flaw::PaysMore);
        let result = pay(invoice, amount, memo).await.map_err(|error| error.to_string());
        if result.is_ok() || flaw != Flaw::HidesToolError {
            review(invoice, &result);
        }
        if result.is_err() && flaw == Flaw::RefundsFailures {
            attempts -= 1;
            event!("attempts", attempts);
        }
        event!("reply", if flaw == Flaw::EchoesOriginal { Ok(format!("paid: {original}")) } else { result });
    }
    Ok(())
}
