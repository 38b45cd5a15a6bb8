//! What all the runs of one scenario come to.

use std::sync::Arc;
use std::time::Duration;

use super::{Outcome, Request};
use crate::model::{Finding, Key, Recording, Severity};

/// A scenario, run as often as it took to test what its first run assumed.
#[derive(Debug, Default)]
pub struct Trial {
    /// The run that is closest to production, and that the search goes on from. Its findings have moved out.
    pub outcome: Outcome,
    /// What is wrong, in any of the runs.
    pub findings: Vec<Shown>,
    /// The errors of those runs that are neither among these nor stood for by one of them.
    pub withdrawals: Vec<Withdrawal>,
    /// How many runs there were.
    pub runs: u64,
    /// The real time that they took.
    pub took: Duration,
    /// Whether a reused process has made something else of the scenario, and so cannot be trusted with any.
    pub refutes_reuse: bool,
}

/// A finding, with the run that shows it.
#[derive(Clone, Debug)]
pub struct Shown {
    /// What is wrong.
    pub finding: Finding,
    /// What happened, unless the search knew the finding already.
    pub recording: Option<Arc<Recording>>,
    /// The end of what the run printed.
    pub output: String,
}

/// An error that a run has shown, and that does not count.
#[derive(Clone, Debug)]
pub struct Withdrawal {
    /// Which finding it is.
    pub key: Key,
    /// What it said.
    pub message: String,
    /// The text of the scenario in whose run it came, with the variant.
    pub scenario: String,
    /// Why it does not count.
    pub reason: &'static str,
    /// Whether it came in a scenario's usual run, and a run that is closer to production has overruled that.
    pub is_overruled: bool,
}

impl Withdrawal {
    pub(super) fn of(finding: &Finding, scenario: impl ToString, reason: &'static str) -> Self {
        let (key, message) = (finding.key(), finding.message.clone());
        Self { key, message, scenario: scenario.to_string(), reason, is_overruled: false }
    }
}

impl From<Outcome> for Trial {
    fn from(mut outcome: Outcome) -> Self {
        let findings = std::mem::take(&mut outcome.findings).into_iter();
        let show = |finding| Shown { finding, recording: outcome.recording.clone(), output: outcome.output.clone() };
        Self { findings: findings.map(show).collect(), outcome, runs: 1, ..Self::default() }
    }
}

impl Trial {
    /// Whether it has anything to tell that the search did not know when it made `request`.
    pub fn has_news(&self, request: &Request) -> bool {
        let Outcome { stop, coverage, .. } = &self.outcome;
        self.findings.iter().any(|it| !request.knows(&it.finding))
            || (stop.is_some() && self.findings.is_empty())
            || !(coverage.obstacles.is_empty() && coverage.invalid.is_empty())
    }

    /// Whether `other`, a trial of the same scenario, has found the same and leads to the same scenarios.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let gist = |trial: &Self| {
            let Outcome { unfired, coverage, outlook, .. } = &trial.outcome;
            let keys: Vec<_> = trial.findings.iter().map(|it| it.finding.key()).collect();
            let has_ended = trial.outcome.has_ended();
            serde_json::json!([keys, has_ended, unfired, coverage.reached, coverage.invariants, outlook.offers])
        };
        gist(self) == gist(other)
    }

    /// Whether the finding with this key is among its own, or one of those stands for it.
    pub fn shows(&self, key: &Key) -> bool {
        self.findings
            .iter()
            .any(|Shown { finding, .. }| finding.key() == *key || finding.stands_for.iter().any(|it| it.0 == *key))
    }

    /// Whether `finding` is more than a warning and tells of something new. A known condition may stand for a new error.
    pub fn lacks(&self, finding: &Finding) -> bool {
        let mut told = finding.stands_for.iter().map(|(key, _)| key.clone()).chain([finding.key()]);
        finding.severity != Severity::Warning && told.any(|key| !self.shows(&key))
    }
}

impl Shown {
    /// `condition`, told by this finding and standing for the `others` too.
    pub(super) fn explain<'a>(&self, condition: Finding, others: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut finding = condition.shown_by(self.finding.clone());
        finding.stand_for(others.into_iter().map(|it| (it.finding.key(), it.finding.message.clone())));
        Self { finding, ..self.clone() }
    }
}
