//! Gathers trials into a conclusion, and runs the scenarios that vouch for the others.

mod baseline;
mod closing;
mod confirmation;
mod edges;
mod witnesses;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::conclusion::{Conclusion, Remark};
use super::frontier::Plainness;
use super::{Outcome, Plan, Request, Runner, Shown, Trial};
use crate::check::Fresh;
use crate::model::{
    Caveat, Code, FaultKind, FaultSet, Finding, Gap, Hang, HangCause, Obstacle, Premise, Recording, Scenario, Side,
    Sign, Site, SiteKind, Step, Stop, TargetOptions, Work,
};

/// Once one scenario has hung, the others get this many times the slowest that did not, or this long.
const SHORT_LIMIT_FACTOR: u32 = 20;
const SHORTEST_LIMIT: Duration = Duration::from_secs(1);
/// After this many slow hangs, the search ends: the target is unsafe in any case.
const MAX_SLOW_HANGS: usize = 12;
const RESET_STATE: &str = "state leaks between scenarios: reset files, databases and servers in `setup` or `teardown`";

pub(super) struct Evidence<'a> {
    options: &'a TargetOptions,
    plan: &'a Plan,
    pub runner: &'a mut dyn Runner,
    pub conclusion: Conclusion,
    /// When the budget of real time is spent.
    pub deadline: Option<Instant>,
    /// How many scenarios that has left out which no number of scenarios would have.
    pub single_faults_left: u64,
    is_abandoned: bool,
    /// If a fresh process has contradicted a reused one, none of this counts but these scenarios and their errors.
    pub refutations: Option<Vec<(Scenario, Vec<Shown>)>>,
    /// What is new in every run.
    fresh: Fresh,
    /// That of the scenario whose trial is being taken, if the search made it up.
    pub plainness: Option<Plainness>,
    slowest: Duration,
    /// The last fault of each scenario whose hang took a long time to show.
    slow_hangs: Vec<(FaultKind, String)>,
    /// How many scenarios had a step that did not fire.
    misfires: u64,
    /// The gaps that some other run may yet close, and what has been seen that closes one.
    gaps: Vec<Gap>,
    signs: BTreeSet<(Sign, String)>,
    /// The scenarios that contracts have offered, and those that have been run for them.
    offered: Vec<Scenario>,
    edges: Vec<Scenario>,
    /// The sites that some run with no fault calls, by their position in the table.
    expected: BTreeSet<usize>,
    /// The statics that have changed, which an `allow` may name without any finding to show for it.
    statics: BTreeSet<String>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        options: &'a TargetOptions,
        sites: Arc<[Arc<Site>]>,
        plan: &'a Plan,
        runner: &'a mut dyn Runner,
        deadline: Option<Instant>,
    ) -> Self {
        Self {
            gaps: runner.gap().into_iter().collect(),
            options,
            plan,
            runner,
            conclusion: Conclusion { sites, ..Conclusion::default() },
            deadline,
            single_faults_left: 0,
            is_abandoned: false,
            refutations: None,
            fresh: Fresh::default(),
            plainness: None,
            slowest: Duration::ZERO,
            slow_hangs: Vec::new(),
            misfires: 0,
            signs: BTreeSet::new(),
            offered: Vec::new(),
            edges: Vec::new(),
            expected: BTreeSet::new(),
            statics: BTreeSet::new(),
        }
    }

    /// Whether something has happened that makes further scenarios pointless.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned || self.refutations.is_some()
    }

    /// Whether the budget of real time is spent.
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The fewest faults with which the target has an error. A condition ends no search, as an error may lie behind it.
    pub fn first_fatal_level(&self) -> Option<u32> {
        self.conclusion.witnesses.iter().filter(|witness| witness.is_bug()).map(|it| it.plainest.0.faults()).min()
    }

    pub fn request(&self, work: Work, wanted: FaultSet) -> Request {
        let known = self.conclusion.witnesses.iter().map(|witness| witness.finding.key()).collect();
        let is_thorough = matches!(&work, Work::Play(it) if it.faults() <= self.plan.root.faults() + 1);
        Request {
            is_edge: matches!(&work, Work::Play(it) if self.edges.contains(it)),
            work,
            order: self.plan.order,
            is_thorough,
            wanted,
            given: self.plan.root.steps.len(),
            reduces_schedules: !self.plan.is_exhaustive,
            seed: self.plan.seed,
            known: Some(known),
        }
    }

    /// Waits for the trial of the oldest request. None if the time ran out before it began.
    pub fn collect(&mut self) -> Option<Trial> {
        let mut trial = self.runner.collect()?;
        self.conclusion.runs += trial.runs;
        trial.withdrawals.drain(..).for_each(|withdrawal| self.conclusion.withdraw(withdrawal));
        Some(trial)
    }

    /// Runs `work` while nothing else does, whatever the time.
    fn run_alone(&mut self, work: Work, wanted: FaultSet, seed: u64) -> Trial {
        self.runner.set_deadline(None);
        self.runner.submit(Request { known: None, is_thorough: true, seed, ..self.request(work, wanted) });
        self.collect().expect("with no deadline, every request runs")
    }

    fn play_alone(&mut self, scenario: &Scenario, wanted: FaultSet) -> Trial {
        self.run_alone(Work::Play(scenario.clone()), wanted, self.plan.seed)
    }

    pub fn prepare(&mut self) -> Option<()> {
        if self.options.has_prepare {
            let trial = self.run_alone(Work::Prepare, FaultSet::NONE, self.plan.seed);
            self.goes_on_after(&Scenario::default(), &trial.outcome)?;
        }
        Some(())
    }

    /// Whether the verdict still lacks something that any scenario might supply.
    pub fn needs_every_scenario(&self) -> bool {
        self.conclusion.idle_invariants().next().is_some()
            || !self.conclusion.has_anything_to_check()
            || self.open_gaps().next().is_some()
    }

    /// Runs a scenario that somebody wrote, all of whose steps must fire.
    pub fn run_pinned(&mut self, scenario: &Scenario, wanted: FaultSet) -> Option<Outcome> {
        let mut trial = self.play_alone(scenario, wanted);
        let unfired = std::mem::take(&mut trial.outcome.unfired);
        if let Some(step) = unfired.first().filter(|_| trial.outcome.stop.is_none()).map(|step| &scenario.steps[*step])
        {
            let help = why_unfired(step, trial.outcome.recording.as_deref());
            self.conclusion.doubt(Remark::new(format!("`{step}` never fired"), help));
            self.conclusion.output.clone_from(&trial.outcome.output);
            self.take_findings(scenario, trial.findings);
            return None;
        }
        self.take(scenario, trial).filter(|_| !self.is_abandoned)
    }

    /// Whether to pass over a scenario, because one that ended the same way hung and took long about it.
    pub fn leaves_out(&mut self, scenario: &Scenario) -> bool {
        let is_hopeless = self.slow_hangs.len() >= MAX_SLOW_HANGS
            || last_fault(scenario).is_some_and(|last| self.slow_hangs.contains(&last));
        self.conclusion.left_out += u64::from(is_hopeless);
        is_hopeless
    }

    /// The position of a step that the search added and that did not fire, in a run that ended by itself.
    pub fn misfired(&self, outcome: &Outcome) -> Option<usize> {
        outcome
            .unfired
            .iter()
            .copied()
            .find(|step| *step >= self.plan.root.steps.len())
            .filter(|_| outcome.stop.is_none())
    }

    /// Takes in one scenario's trial, and gives the run to go on from. None if the search cannot go on.
    pub fn take(&mut self, scenario: &Scenario, trial: Trial) -> Option<Outcome> {
        let Trial { mut outcome, mut findings, took, .. } = trial;
        if self.goes_on_after(scenario, &outcome).is_none() {
            self.take_findings(scenario, findings);
            return None;
        }
        self.take_coverage(scenario, &mut outcome);
        if let Some(step) = self.misfired(&outcome).map(|step| &scenario.steps[step]) {
            let message = format!("`{step}` did not fire, although an earlier run had come to that point");
            if self.is_unsteady(&step.place) {
                // That is to be expected, and `assumes:` says so.
            } else if scenario.steps.len() == self.plan.root.steps.len() + 1 && !step.kind.is_preemption() {
                self.conclusion.doubt(Remark::new(message, RESET_STATE));
            } else {
                let (finding, recording) = (nondeterministic(message), outcome.recording.clone());
                findings.push(Shown { finding, recording, output: String::new() });
            }
            (self.conclusion.left_out, self.misfires) = (self.conclusion.left_out + 1, self.misfires + 1);
            outcome.outlook.outline = None;
        } else {
            self.count(scenario, &outcome, took);
        }
        let is_unsafe = self.take_findings(scenario, findings);
        self.conclusion.unsafe_scenarios += u64::from(is_unsafe);
        self.conclusion.cut_short += u64::from(!is_unsafe && !outcome.has_ended());
        Some(outcome)
    }

    fn take_coverage(&mut self, scenario: &Scenario, outcome: &mut Outcome) {
        let coverage = std::mem::take(&mut outcome.coverage);
        self.runner.sites().into_iter().for_each(|sites| self.conclusion.sites = sites);
        if scenario.steps.iter().all(|step| step.kind == FaultKind::Choose) {
            self.expected.extend(&coverage.reached);
        }
        self.conclusion.reached.extend(coverage.reached);
        self.offered.extend(coverage.edges);
        self.statics
            .extend(outcome.reliance.on_statics.drain(..).chain(outcome.reliance.on_doubtful_statics.drain(..)));
        coverage.obstacles.into_iter().for_each(|obstacle| self.weigh(obstacle));
        for caveat in coverage.caveats {
            match caveat {
                Caveat::Gap(gap) if self.gaps.contains(&gap) => {}
                Caveat::Gap(gap) => self.gaps.push(gap),
                Caveat::Premise(premise, name) => drop(self.conclusion.premises.insert((premise, name))),
                Caveat::Sign(sign, name) => drop(self.signs.insert((sign, name))),
            }
        }
        for (position, (name, clauses)) in coverage.invariants.iter().enumerate() {
            self.conclusion.rate_entry(position, name, clauses);
        }
        for (invariant, why) in &coverage.invalid {
            self.conclusion.doubt(Remark::plain(format!("the invariant `{invariant}` cannot be judged: {why}")));
        }
    }

    /// Whether the calls of the site with this name are at no fixed place, as those of a poll or of a store's library.
    fn is_unsteady(&self, name: &str) -> bool {
        self.conclusion.premises.contains(&(Premise::Poll, name.to_owned()))
            || self.conclusion.sites.iter().any(|site| site.is_of_store && site.name == name)
    }

    /// Whether the plan has any of these faults.
    fn searches(&self, kinds: &[FaultKind]) -> bool {
        self.plan.max_faults > 0 && kinds.iter().any(|kind| self.plan.faults.contains(*kind))
    }

    fn weigh(&mut self, obstacle: Obstacle) {
        let doubt = match obstacle {
            Obstacle::UnbuildableError { site, error_type } => {
                if !self.searches(&[FaultKind::Refusal, FaultKind::Timeout, FaultKind::LostAcknowledgement]) {
                    return;
                }
                let message = format!("no error can be injected at `{site}`: `{error_type}` cannot be built");
                Remark::new(message, Gap::BUILD_THE_ERROR)
            }
            Obstacle::OpaqueIdentity(site) => Remark::new(
                format!("the identity, key or payload of `{site}` could not be serialized"),
                "use a value that JSON can hold, such as a string",
            ),
            Obstacle::Unregistered(place) => Remark::new(
                format!("the site at {place} was called, but did not register when the harness started"),
                "link its crate into the harness, rather than loading it later",
            ),
            Obstacle::CannotRestart(worker, failure) => Remark::new(
                format!("worker {worker} could not start again after a crash: `boot` failed with `{failure}`"),
                "a crash leaves its files behind, so `boot` must cope with them, and it must work more than once",
            ),
            Obstacle::HookFailed(failure) => Remark::plain(failure),
        };
        self.conclusion.doubt(doubt);
    }

    fn count(&mut self, scenario: &Scenario, outcome: &Outcome, took: Duration) {
        self.conclusion.scenarios += 1;
        self.conclusion.depth = self.conclusion.depth.max(scenario.faults());
        for (_, step) in scenario.steps.iter().enumerate().filter(|(position, _)| !outcome.unfired.contains(position)) {
            *self.conclusion.fired.entry((step.place.clone(), step.kind)).or_default() += 1;
        }
        match &outcome.stop {
            Some(Stop::Hang(Hang { cause: HangCause::TimeLimit | HangCause::CallLimit, .. })) => {
                // With hangs allowed the target may still be called safe, so nothing may be left out.
                if self.options.allow.iter().all(|(code, _)| *code != Code::Hang) {
                    self.slow_hangs.extend(last_fault(scenario));
                    self.runner.set_time_limit(self.short_limit());
                }
            }
            _ => self.slowest = self.slowest.max(took),
        }
    }

    fn short_limit(&self) -> Duration {
        (self.slowest * SHORT_LIMIT_FACTOR).max(SHORTEST_LIMIT).min(self.plan.time_limit)
    }

    /// None if the run shows that the search cannot go on.
    fn goes_on_after(&mut self, scenario: &Scenario, outcome: &Outcome) -> Option<()> {
        match &outcome.stop {
            None | Some(Stop::Hang(_)) => return Some(()),
            Some(Stop::Skipped(reason)) if self.conclusion.scenarios == 0 => {
                self.conclusion.skipped = Some(Remark::plain(reason))
            }
            Some(Stop::Interrupted) => self.conclusion.doubt(Remark::plain("the search was interrupted")),
            _ if self.is_abandoned => {}
            Some(Stop::Failed(reason) | Stop::Skipped(reason)) => {
                let place = if scenario.steps.is_empty() { String::new() } else { format!(" (in `{scenario}`)") };
                self.conclusion.doubt(Remark::plain(format!("{reason}{place}")));
                self.conclusion.output.clone_from(&outcome.output);
            }
        }
        self.is_abandoned = true;
        None
    }
}

/// What to do about a step that never fired in `recording`.
fn why_unfired(step: &Step, recording: Option<&Recording>) -> &'static str {
    let calls = || recording.iter().flat_map(|it| &it.operations).filter(|call| call.site.name == step.place);
    let call = calls().find(|call| (step.first..=step.last).contains(&call.occurrence));
    match (call.map(|call| call.site.kind), step.kind, step.side) {
        (_, kind, _) if kind.is_about_message() => {
            "check that the target has this message, and that the fault applies to it"
        }
        (None, ..) if calls().next().is_none() => "this run never calls that site: check its name",
        (None, ..) => "this run calls that site less often: check the number of the call",
        (Some(SiteKind::Write), FaultKind::Crash, Side::During(_)) => "that body makes fewer changes to files",
        (Some(SiteKind::Write), FaultKind::Crash, Side::Before) => {
            "a server or pool that `setup` started does not die with a worker: start it in `boot`, or write `:after`"
        }
        _ => "the call came, but this fault does not apply to it",
    }
}

fn last_fault(scenario: &Scenario) -> Option<(FaultKind, String)> {
    scenario.steps.iter().rfind(|step| !step.kind.is_preemption()).map(|step| (step.kind, step.place.clone()))
}

fn nondeterministic(message: String) -> Finding {
    Finding::warning(Code::Nondeterministic, message).help(
        "look for what the seed does not decide: outside state, the time of day, or ids that `setup` makes at random",
    )
}
