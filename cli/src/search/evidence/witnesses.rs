//! Keeps one witness for each finding, and knows the plainest scenario that shows it, and shows its harm if one does.

use super::Evidence;
use crate::model::{Code, Finding, Scenario};
use crate::search::allow::is_allowed;
use crate::search::{Shown, Standing, Witness};

impl Evidence<'_> {
    /// Takes in the findings of one scenario, and gives whether any of them fails the target.
    pub fn take_findings(&mut self, scenario: &Scenario, findings: Vec<Shown>) -> bool {
        let mut is_unsafe = false;
        for shown in findings {
            let position = match self.witness_of(&shown.finding) {
                Some(known) => Some(self.repeat(known, scenario, shown)),
                None => self.add_witness(scenario, shown),
            };
            is_unsafe |= position.is_some_and(|position| self.conclusion.witnesses[position].is_fatal());
        }
        is_unsafe
    }

    /// Takes in those that are new, from a scenario that has been counted before.
    pub fn take_new_findings(&mut self, scenario: &Scenario, findings: Vec<Shown>) {
        for shown in findings {
            match self.witness_of(&shown.finding).map(|known| &mut self.conclusion.witnesses[known].finding) {
                Some(known) if known.severity <= shown.finding.severity => known.stand_for(shown.finding.stands_for),
                _ => drop(self.take_findings(scenario, vec![shown])),
            }
        }
    }

    pub(super) fn witness_of(&self, finding: &Finding) -> Option<usize> {
        let is_same = |known: &Finding| (known.code, &known.subject) == (finding.code, &finding.subject);
        self.conclusion.witnesses.iter().position(|known| is_same(&known.finding))
    }

    /// Notes that `scenario` too shows the finding of the witness at this position, which it gives.
    fn repeat(&mut self, position: usize, scenario: &Scenario, shown: Shown) -> usize {
        let is_deep = scenario.faults() > self.plan.root.faults() + 1;
        let witness = &mut self.conclusion.witnesses[position];
        // A changed payload is a condition or an error, depending on the run.
        if shown.finding.severity < witness.finding.severity {
            let earlier = self.conclusion.witnesses.remove(position);
            let position = self.add_witness(scenario, shown).unwrap_or(position);
            self.conclusion.witnesses[position].finding.stand_for(earlier.finding.stands_for);
            return position;
        }
        let (is_same_harm, is_borne_out) =
            (shown.finding.severity == witness.finding.severity, shown.finding.is_borne_out);
        witness.finding.stand_for(shown.finding.stands_for);
        // Whether a deeper scenario repeats this experiment depends on when it started, so that must not show.
        if is_deep && witness.finding.code == Code::ProcessMemory {
            return position;
        }
        witness.scenarios += 1;
        let rank = |scenario: &Scenario, is_borne_out: bool| (scenario.faults(), !is_borne_out, scenario.steps.len());
        let (plainest, plainness) = &witness.plainest;
        let is_better =
            (rank(scenario, is_borne_out), &self.plainness) < (rank(plainest, witness.is_borne_out), plainness);
        if is_same_harm && self.plainness.is_some() && is_better {
            (witness.plainest, witness.is_borne_out) = ((scenario.clone(), self.plainness.clone()), is_borne_out);
        }
        position
    }

    /// Gives its position. A run that has sent no trace is stood in for by the baseline's.
    pub(super) fn add_witness(&mut self, scenario: &Scenario, shown: Shown) -> Option<usize> {
        let Shown { finding, recording, output } = shown;
        let recording = recording.or_else(|| self.conclusion.baseline.clone())?;
        if let Some(breach) = &finding.breach {
            self.conclusion.rate(&breach.invariant, &breach.clause, Standing::Fail);
        }
        self.conclusion.witnesses.push(Witness {
            is_allowed: is_allowed(self.options, &finding),
            is_strict: self.plan.is_strict,
            plainest: (scenario.clone(), self.plainness.clone()),
            ..Witness::new(finding, scenario.clone(), recording, output)
        });
        Some(self.conclusion.witnesses.len() - 1)
    }
}
