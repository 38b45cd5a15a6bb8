//! Looks at each trial on its way to the search, whose conclusion does not say what came together in one run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::builtin::Counted;
use super::case::Parts;
use super::stage::{EXACT, FEWER, invariant_name};
use super::suite::MISFIT;
use crate::model::{Code, Finding, Gap, Key, Obstacle, Recording, Scenario, Subject, Work};
use crate::search::{Request, RightRuns, Runner, Shown, Trial, Witness};

/// What the runs of a case showed, the baseline that it is only compared with aside.
#[derive(Default)]
pub(super) struct Seen {
    /// The run with the pinned faults and nothing else.
    pub plain: Option<Plain>,
    /// The findings about the target. A step that fails is not one.
    pub codes: BTreeSet<Code>,
    /// Whether any run came to its end, where steps are checked.
    pub has_ended: bool,
    /// Whether a driver, a step or one of the world's functions went wrong, in any run.
    pub has_trouble: bool,
    /// For each count of effects that was met, by the name of its invariant: whether that always took a duplicate.
    takes_duplicate: BTreeMap<String, bool>,
}

impl Seen {
    /// A count that describes a duplicate is the worst case. The runs that escape the bug do not refute it.
    pub fn excuses(&self, finding: &Finding) -> bool {
        let takes_duplicate = |invariant: &str| self.takes_duplicate.get(invariant) == Some(&true);
        finding.breach.as_ref().is_some_and(|breach| breach.clause == FEWER && takes_duplicate(&breach.invariant))
    }
}

pub(super) struct Plain {
    pub scenario: Scenario,
    pub recording: Arc<Recording>,
    output: String,
    /// The positions of the pins that never fired.
    pub unfired: Vec<usize>,
}

impl Plain {
    pub fn witness(&self, finding: Finding) -> Witness {
        Witness::new(finding, self.scenario.clone(), self.recording.clone(), self.output.clone())
    }
}

pub(super) struct Observer<'a> {
    runner: &'a mut dyn Runner,
    parts: &'a Parts,
    in_flight: VecDeque<Request>,
    pub seen: Seen,
}

impl<'a> Observer<'a> {
    pub fn new(runner: &'a mut dyn Runner, parts: &'a Parts) -> Self {
        Self { runner, parts, in_flight: VecDeque::new(), seen: Seen::default() }
    }

    fn observe(&mut self, scenario: Scenario, Trial { outcome, findings, .. }: &Trial) {
        let (parts, seen) = (self.parts, &mut self.seen);
        let is_step = |invariant: &str| parts.check_named(invariant).is_some();
        let mut findings: Vec<_> = findings.iter().map(|it| it.finding.key()).collect();
        findings.retain(|(_, subject)| !matches!(subject, Subject::Clause(invariant, _) if is_step(invariant)));
        seen.codes.extend(findings.iter().map(|(code, _)| *code));
        seen.has_ended |=
            outcome.coverage.invariants.iter().any(|(name, clauses)| is_step(name) && !clauses.is_empty());

        for step in parts.effect_counts() {
            let name = invariant_name(step);
            let own = outcome.coverage.invariants.iter().filter(|(invariant, _)| *invariant == name);
            if own.flat_map(|(_, clauses)| clauses).any(|(clause, _)| clause == EXACT) {
                let sites = Counted::Effects.sites(&step.args[0]).unwrap_or_default();
                let is_duplicate = |key: &Key| {
                    sites.iter().any(|site| *key == (Code::DuplicateWrite, Subject::Site(site.path.clone())))
                };
                *seen.takes_duplicate.entry(name).or_insert(true) &= findings.iter().any(is_duplicate);
            }
        }
        if let (None, Some(recording), true) = (&seen.plain, &outcome.recording, outcome.has_run()) {
            let (recording, output, unfired) = (recording.clone(), outcome.output.clone(), outcome.unfired.clone());
            seen.plain = Some(Plain { scenario, recording, output, unfired });
        }
    }
}

/// A `Then` that does not fit its definition has not failed: it could not be judged.
fn set_misfits_aside(trial: &mut Trial) {
    let misfit = |Shown { finding, .. }: &Shown| {
        let breach = finding.breach.as_ref()?;
        Some((breach.invariant.clone(), breach.error.strip_prefix(MISFIT)?.to_owned()))
    };
    trial.outcome.coverage.invalid.extend(trial.findings.iter().filter_map(misfit));
    trial.findings.retain(|shown| misfit(shown).is_none());
}

impl Runner for Observer<'_> {
    fn window(&self) -> usize {
        self.runner.window()
    }

    fn set_right_runs(&mut self, right_runs: Arc<RightRuns>) {
        self.runner.set_right_runs(right_runs);
    }

    fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.runner.set_deadline(deadline);
    }

    fn set_time_limit(&mut self, limit: Duration) {
        self.runner.set_time_limit(limit);
    }

    fn submit(&mut self, request: Request) {
        self.in_flight.push_back(request.clone());
        self.runner.submit(request);
    }

    fn collect(&mut self) -> Option<Trial> {
        let request = self.in_flight.pop_front();
        let mut trial = self.runner.collect()?;
        set_misfits_aside(&mut trial);
        let coverage = &trial.outcome.coverage;
        self.seen.has_trouble |= !coverage.invalid.is_empty()
            || !trial.outcome.has_run()
            || coverage.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::HookFailed(_)));
        let Some(Request { work: Work::Play(scenario), .. }) = request else { return Some(trial) };
        if scenario.steps.is_empty() && !self.parts.pins.is_empty() {
            // This is not the run that the case describes. All that matters is whether it can be compared with.
            trial
                .findings
                .retain(|it| matches!(it.finding.code, Code::Hang | Code::Aborted) || it.finding.is_relative());
        } else if scenario.variant.is_usual() {
            self.observe(scenario, &trial);
        }
        Some(trial)
    }

    fn gap(&self) -> Option<Gap> {
        self.runner.gap()
    }

    fn show_progress(&mut self, done: u64, planned: u64) {
        self.runner.show_progress(done, planned);
    }
}
