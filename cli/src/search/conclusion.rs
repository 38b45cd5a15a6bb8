//! What a search found, and the verdict that follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::frontier::Plainness;
use super::{Rule, Withdrawal};
use crate::model::{Code, FaultKind, Finding, Premise, Recording, Scenario, Severity, Site, SiteKind};

/// What a search says about its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Safety {
    /// Nothing that was searched goes wrong.
    Safe,
    /// There is an error, or under `strict` a condition.
    Unsafe,
    /// The search could not do its job.
    NoVerdict,
    /// There was nothing to check.
    Skipped,
}

/// How one clause of an invariant fared over the whole search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// No scenario put it to the test.
    NotExercised,
    /// It held wherever it applied.
    Pass,
    /// A scenario broke it.
    Fail,
}

/// A finding with the smallest scenario that shows it.
#[derive(Debug)]
pub struct Witness {
    /// What is wrong.
    pub finding: Finding,
    /// The scenario that the search set out to run.
    pub scenario: Scenario,
    /// The run of it that shows the finding, which may be in another variant.
    pub recording: Arc<Recording>,
    /// What that printed.
    pub output: String,
    /// How many scenarios show the same finding.
    pub scenarios: u64,
    /// The plainest of those, which need not be the first to have run.
    pub(super) plainest: (Scenario, Option<Plainness>),
    /// Whether that one's run shows the harm itself.
    pub(super) is_borne_out: bool,
    /// Whether it came back when the scenario was run again. None if that was not tried.
    pub is_confirmed: Option<bool>,
    /// Whether the target's `allow` accepts it.
    pub is_allowed: bool,
    /// Whether a condition fails the target.
    pub is_strict: bool,
    /// Whether it is about what no scenario did, so that only the whole search shows it again.
    pub is_of_whole_search: bool,
}

impl Witness {
    /// The witness of a finding that one scenario has shown.
    pub fn new(finding: Finding, scenario: Scenario, recording: Arc<Recording>, output: String) -> Self {
        let (is_confirmed, is_allowed, is_strict, is_of_whole_search) = Default::default();
        let plainest = (scenario.clone(), None);
        Self {
            is_borne_out: finding.is_borne_out,
            finding,
            scenario,
            recording,
            output,
            scenarios: 1,
            plainest,
            is_confirmed,
            is_allowed,
            is_strict,
            is_of_whole_search,
        }
    }

    /// Whether it fails its target.
    pub fn is_fatal(&self) -> bool {
        self.severity() == Severity::Error && !self.is_allowed
    }

    /// Whether it does so whatever the facts that only the user knows.
    pub fn is_bug(&self) -> bool {
        self.finding.is_error() && !self.is_allowed
    }

    /// How grave it is in this search.
    pub fn severity(&self) -> Severity {
        if self.is_strict && self.finding.severity == Severity::Condition {
            Severity::Error
        } else {
            self.finding.severity
        }
    }

    /// What decided the random numbers of its run, if that was not the search's own seed.
    pub fn seed(&self) -> Option<u64> {
        (!self.scenario.variant.is_usual()).then_some(self.recording.seed)
    }

    /// The text of the scenario that shows it again, with its variant.
    pub fn scenario_text(&self) -> Option<String> {
        match self.finding.code {
            _ if self.is_of_whole_search => None,
            // Its recording may be that of another scenario, as one that has shown nothing new sends none.
            Code::NotSearched | Code::Nondeterministic => Some(self.scenario.to_string()),
            // A stall whose length is spelt out would show the error itself.
            Code::LongDelay if self.scenario.has(FaultKind::Latency) => Some(self.scenario.to_string()),
            _ => Some(self.recording.scenario.clone()),
        }
    }
}

/// Why a target has no verdict or is skipped, or something else that its user should know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// What is the matter.
    pub message: String,
    /// What to do about it.
    pub help: Option<&'static str>,
}

impl Remark {
    /// A remark with a remedy.
    pub fn new(message: impl Into<String>, help: &'static str) -> Self {
        Self { message: message.into(), help: Some(help) }
    }

    /// A remark that needs none.
    pub fn plain(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }
}

/// Everything that a search learned about one target.
#[derive(Debug, Default)]
pub struct Conclusion {
    /// The findings, in the order in which they were met.
    pub witnesses: Vec<Witness>,
    /// What stands in the way of a verdict.
    pub doubts: Vec<Remark>,
    /// Why the target is skipped, if it is.
    pub skipped: Option<Remark>,
    /// The errors that some run has shown, and that do not count.
    pub withdrawals: Vec<Withdrawal>,
    /// What the search took on trust, each with the name of what that is about.
    pub premises: BTreeSet<(Premise, String)>,
    /// What is amiss with the target's options, and changes nothing about its verdict.
    pub notes: Vec<Remark>,
    /// The baseline, if it ran.
    pub baseline: Option<Arc<Recording>>,
    /// What was printed by the run that a doubt is about.
    pub output: String,
    /// How many scenarios ran, the baseline included.
    pub scenarios: u64,
    /// How many runs they took.
    pub runs: u64,
    /// How many known scenarios within the bounds did not run. Each may have had more behind it.
    pub left_out: u64,
    /// Whether some of those were left out for the budget.
    pub is_sampled: bool,
    /// Whether the time ran out.
    pub has_timed_out: bool,
    /// If so: the number of scenarios that is the same budget, unless it ended among the single faults.
    pub timed_out_at: Option<u64>,
    /// The rules by which scenarios were found equivalent to others, and did not run.
    pub pruned: BTreeSet<Rule>,
    /// How many scenarios hung or died in a way that is allowed, and so were not checked to their end.
    pub cut_short: u64,
    /// The most faults that a scenario had.
    pub depth: u32,
    /// Whether the search ended before its bound, because of an error.
    pub stopped_early: bool,
    /// How many scenarios show an error that is not allowed.
    pub unsafe_scenarios: u64,
    /// In how many scenarios each fault fired at each place.
    pub fired: BTreeMap<(String, FaultKind), u64>,
    /// Every site that the target could call.
    pub sites: Arc<[Arc<Site>]>,
    /// The sites that were called, by their position among those.
    pub reached: BTreeSet<usize>,
    /// Each invariant's clauses. A plain function has one, with an empty name.
    pub invariants: BTreeMap<String, BTreeMap<String, Standing>>,
    /// Each entry of `invariants = [..]` by itself, as two may share a name, and whether it has been exercised.
    pub entries: Vec<(String, bool)>,
}

impl Conclusion {
    /// The verdict.
    pub fn safety(&self) -> Safety {
        if self.has_bug() {
            Safety::Unsafe
        } else if !self.doubts.is_empty() {
            Safety::NoVerdict
        } else if self.witnesses.iter().any(Witness::is_fatal) {
            Safety::Unsafe
        } else if self.skipped.is_some() {
            Safety::Skipped
        } else {
            Safety::Safe
        }
    }

    /// Whether there is an error that the target has not accepted.
    pub fn has_bug(&self) -> bool {
        self.witnesses.iter().any(Witness::is_bug)
    }

    /// What the verdict rests on, a clause for each line.
    pub fn assumes(&self) -> Vec<String> {
        let premises = self.premises.iter().filter(|(premise, _)| !self.has_bug() || premise.bears_on_errors());
        let premises: Vec<_> = premises.map(|(premise, name)| (*premise, name.as_str())).collect();
        let clauses = |alike: &[(Premise, &str)]| alike[0].0.clauses(&alike.iter().map(|it| it.1).collect::<Vec<_>>());
        premises.chunk_by(|a, b| a.0 == b.0).flat_map(clauses).collect()
    }

    /// The conditions that the target has not accepted.
    pub fn conditions(&self) -> impl Iterator<Item = &Witness> {
        self.witnesses.iter().filter(|witness| witness.finding.severity == Severity::Condition && !witness.is_allowed)
    }

    /// Whether the baseline ran to its end and acknowledged every message.
    pub fn baseline_succeeded(&self) -> bool {
        self.baseline
            .as_ref()
            .is_some_and(|baseline| !baseline.deliveries.is_empty() && baseline.unacknowledged().next().is_none())
    }

    pub(super) fn doubt(&mut self, remark: Remark) {
        if !self.doubts.contains(&remark) {
            self.doubts.push(remark);
        }
    }

    /// Keeps one withdrawal for each finding: the first that overrules a usual run, or else the first.
    pub(super) fn withdraw(&mut self, withdrawal: Withdrawal) {
        match self.withdrawals.iter_mut().find(|known| known.key == withdrawal.key) {
            Some(known) if withdrawal.is_overruled && !known.is_overruled => *known = withdrawal,
            Some(_) => {}
            None => self.withdrawals.push(withdrawal),
        }
    }

    pub(super) fn rate(&mut self, invariant: &str, clause: &str, standing: Standing) {
        let known = self.invariants.entry(invariant.to_owned()).or_default().entry(clause.to_owned());
        known.and_modify(|known| *known = standing.max(*known)).or_insert(standing);
    }

    /// Takes in which clauses of the invariant at this position a run has exercised.
    pub(super) fn rate_entry(&mut self, position: usize, name: &str, clauses: &[(String, bool)]) {
        if position == self.entries.len() {
            self.entries.push((name.to_owned(), false));
            self.invariants.entry(name.to_owned()).or_default();
        }
        for (clause, is_exercised) in clauses {
            self.entries[position].1 |= is_exercised;
            // Beside others, the one with no name only says that a clause has held short of its threshold.
            if !clause.is_empty() || clauses.len() == 1 {
                self.rate(name, clause, if *is_exercised { Standing::Pass } else { Standing::NotExercised });
            }
        }
    }

    /// The invariants of which no scenario has exercised a clause, as a message names them.
    pub(super) fn idle_invariants(&self) -> impl Iterator<Item = String> {
        let idle = self.entries.iter().enumerate().filter(|(_, (_, is_exercised))| !is_exercised);
        idle.map(|(position, (name, _))| match self.entries.iter().filter(|(other, _)| other == name).count() {
            1 => format!("`{name}`"),
            _ => format!("`{name}` that is entry {} of `invariants`", position + 1),
        })
    }

    pub(super) fn has_anything_to_check(&self) -> bool {
        let is_checked = |baseline: &Arc<Recording>| {
            baseline.state.is_some() || baseline.operations.iter().any(|call| call.site.kind == SiteKind::Write)
        };
        self.baseline.as_ref().is_some_and(is_checked)
            || !self.invariants.is_empty()
            || self.reached.iter().any(|site| self.sites[*site].kind == SiteKind::Write)
    }
}
