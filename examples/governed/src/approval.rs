//! Asking a person, for the verdicts that the policy escalates.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_hooks::{ApprovalOutcome, ApprovalRequest, ApprovalResolution, ApprovalResolver, Verdict};
use retrial::{choose, read};
use serde::Serialize;

use crate::flaw::Flaw;

/// The reason for a refusal when the approver could not be reached in time.
pub const NO_ANSWER: &str = "approver_did_not_answer";

/// What the approver said, and about which action.
#[derive(Clone, Serialize)]
pub struct Answer {
    outcome: ApprovalOutcome,
    identity: Option<String>,
}

/// One request for approval, for the audit trail.
#[derive(Serialize)]
pub struct Approval {
    asked_because: Option<String>,
    answer: Option<Answer>,
}

#[derive(Clone, Copy, Debug)]
enum Reply {
    Grant,
    Deny,
    Suspend,
    GrantAnother,
}

/// Stands for a person. The search tries each reply, and stalls and fails the call.
#[read]
async fn ask_approver(identity: Option<&str>) -> anyhow::Result<Answer> {
    let (outcome, identity) = match choose("approver", [Reply::Grant, Reply::Deny, Reply::Suspend, Reply::GrantAnother])
    {
        Reply::Grant => (ApprovalOutcome::Approve, identity),
        Reply::Deny => (ApprovalOutcome::Reject, identity),
        Reply::Suspend => (ApprovalOutcome::Unresolved, identity),
        Reply::GrantAnother => (ApprovalOutcome::Approve, Some("sha256:another-action")),
    };
    Ok(Answer { outcome, identity: identity.map(str::to_owned) })
}

/// The host's side of an approval. The runtime enforces no timeout, and keeps no record of it.
pub struct Resolver {
    pub timeout: Duration,
    pub latest: Arc<Mutex<Option<Approval>>>,
    pub flaw: Flaw,
}

#[async_trait::async_trait]
impl ApprovalResolver for Resolver {
    async fn resolve(&self, request: ApprovalRequest<'_>) -> ApprovalResolution {
        let asking = ask_approver(request.context_identity.as_deref());
        let answer = match self.flaw {
            Flaw::TrustsManifestTimeout => asking.await.ok(),
            _ => tokio::time::timeout(self.timeout, asking).await.ok().and_then(Result::ok),
        };
        let approval = Approval { asked_because: request.verdict.reason.clone(), answer: answer.clone() };
        *self.latest.lock().unwrap() = Some(approval);

        let refusal = |reason: &str| Some(Verdict::deny(Some(reason.to_owned()), None));
        let Some(Answer { outcome, identity }) = answer else {
            let context_identity = request.context_identity;
            return ApprovalResolution {
                outcome: ApprovalOutcome::Reject,
                context_identity,
                verdict: refusal(NO_ANSWER),
            };
        };
        let verdict = match outcome {
            ApprovalOutcome::Approve => Some(Verdict::allow()),
            ApprovalOutcome::Reject => refusal("approval_refused"),
            ApprovalOutcome::Unresolved => None,
        };
        let context_identity = if self.flaw == Flaw::EchoesIdentity { request.context_identity } else { identity };
        ApprovalResolution { outcome, context_identity, verdict }
    }
}
