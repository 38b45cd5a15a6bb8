//! Gathers outcomes into a conclusion, and runs the scenarios that vouch for the others.

mod confirmation;

use std::sync::Arc;
use std::time::Duration;

use super::allow::is_allowed;
use super::baseline::{failing_write, unacknowledged};
use super::conclusion::{Conclusion, Remark, Standing, Witness};
use super::frontier::Plainness;
use super::{Experiment, Outcome, Plan, Request, Runner};
use crate::check::{fresh_effects, without_fresh_payloads};
use crate::model::{
    Code, FaultKind, FaultSet, Finding, Hang, HangCause, Recording, Scenario, Side, Site, SiteKind, Step, Stop,
    Subject, TargetOptions, Variant, WallClock, Work,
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
    is_abandoned: bool,
    /// The effects whose identities are new in every run.
    fresh: Vec<String>,
    has_fresh_payloads: bool,
    /// That of the scenario whose outcome is being taken, if the search made it up.
    pub plainness: Option<Plainness>,
    slowest: Duration,
    /// The last fault of each scenario whose hang took a long time to show.
    slow_hangs: Vec<(FaultKind, String)>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        options: &'a TargetOptions,
        sites: Arc<[Arc<Site>]>,
        plan: &'a Plan,
        runner: &'a mut dyn Runner,
    ) -> Self {
        let conclusion = Conclusion { sites, ..Conclusion::default() };
        Self {
            options,
            plan,
            runner,
            conclusion,
            is_abandoned: false,
            fresh: Vec::new(),
            has_fresh_payloads: false,
            plainness: None,
            slowest: Duration::ZERO,
            slow_hangs: Vec::new(),
        }
    }

    /// Whether something has happened that makes further scenarios pointless.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    /// The fewest faults with which the target is unsafe.
    pub fn first_fatal_level(&self) -> Option<u32> {
        self.conclusion.witnesses.iter().filter(|witness| witness.is_fatal()).map(|it| it.plainest.0.faults()).min()
    }

    pub fn request(&self, work: Work, wanted: FaultSet) -> Request {
        let known = self.conclusion.witnesses.iter().map(|witness| witness.finding.key()).collect();
        let is_first_of_its_kind = matches!(&work, Work::Play(it) if it.faults() <= self.plan.root.faults() + 1);
        Request {
            work,
            order: self.plan.order,
            is_first_of_its_kind,
            wanted,
            given: self.plan.root.steps.len(),
            reduces_schedules: !self.plan.is_exhaustive,
            seed: self.plan.seed,
            variant: Variant::default(),
            known: Some(known),
        }
    }

    fn run_alone(&mut self, work: Work, wanted: FaultSet) -> Outcome {
        self.runner.submit(Request { known: None, is_first_of_its_kind: true, ..self.request(work, wanted) });
        self.runner.collect()
    }

    pub fn prepare(&mut self) -> Option<()> {
        if self.options.has_prepare {
            let outcome = self.run_alone(Work::Prepare, FaultSet::NONE);
            self.goes_on_after(&Scenario::default(), &outcome)?;
        }
        Some(())
    }

    /// Runs the baseline twice, as the other scenarios can be compared with it only if it repeats.
    pub fn run_baseline(&mut self, wanted: FaultSet) -> Option<Outcome> {
        let scenario = Scenario::default();
        let mut first = self.run_alone(Work::Play(scenario.clone()), wanted);
        let (recording, output, ran_to_end) = (first.recording.clone(), first.output.clone(), first.has_ended());
        self.take(&scenario, &mut first)?;
        let recording = recording.filter(|_| !self.is_abandoned)?;
        self.runner.set_baseline(&recording, &[]);
        self.conclusion.baseline = Some(recording.clone());
        if !ran_to_end || !self.conclusion.baseline_succeeded() {
            self.conclusion.witnesses.retain(|witness| witness.finding.is_error());
            self.conclusion.output = output;
            self.conclusion.doubt(unacknowledged(&recording));
            self.conclusion.stopped_early = true;
            return None;
        }

        if let Some(remark) = failing_write(&recording) {
            self.conclusion.doubt(remark);
        }

        let mut second = self.run_alone(Work::Play(scenario.clone()), FaultSet::NONE);
        self.goes_on_after(&scenario, &second)?;
        self.find_fresh(&recording)?;
        // Until now, what is new in every run looked like a difference.
        let is_fresh_payload =
            |it: &Finding| self.has_fresh_payloads && it.code == Code::PayloadChanged && is_relative(it);
        second.findings.retain(|finding| finding.code != Code::IdentityChanged && !is_fresh_payload(finding));
        let again = second.recording.as_ref()?;
        self.compare_runs(&scenario, &recording, again);
        self.has_baseline_held(&second).then_some(())?;
        second.findings.retain(|finding| self.witness_of(finding).is_none());
        self.take_findings(&scenario, &mut second);
        Some(first)
    }

    /// Runs the baseline with other random numbers and at another time, to learn which identities come of those.
    fn find_fresh(&mut self, baseline: &Recording) -> Option<()> {
        let has_identities =
            baseline.operations.iter().any(|call| !call.identities().is_empty() || call.payload.is_some());
        if !has_identities && baseline.state.is_none() {
            return Some(());
        }
        let before_baseline = Duration::from_secs(2 + (self.slowest * 3).as_secs());
        let variant = Variant { wall_clock: WallClock::Behind(before_baseline), ..Variant::default() };
        let request = self.request(Work::Play(Scenario::default()), FaultSet::NONE);
        self.runner.submit(Request { seed: self.plan.seed ^ 1, variant, known: None, ..request });
        let other = self.runner.collect();
        let Some(other) = other.recording.as_ref().filter(|_| other.has_ended()) else { return Some(()) };
        if other.state != baseline.state {
            let help = "leave ids, timestamps and the order of a `HashSet` out of what `state` gives";
            self.conclusion.doubt(Remark::new("the end state differs between two runs with no fault", help));
            return None;
        }
        self.fresh = fresh_effects(baseline, other);
        let comparable = without_fresh_payloads(baseline, other);
        self.has_fresh_payloads = comparable.is_some();
        if !self.fresh.is_empty() || self.has_fresh_payloads {
            self.runner.set_baseline(comparable.as_ref().unwrap_or(baseline), &self.fresh);
        }
        Some(())
    }

    /// Whether a later run with no fault had the baseline's effects. If not, no comparison with it means anything.
    fn has_baseline_held(&mut self, again: &Outcome) -> bool {
        let is_unacknowledged = again.recording.as_ref().is_some_and(|again| again.unacknowledged().next().is_some());
        let has_drifted = again.stop.is_none()
            && (is_unacknowledged || again.findings.iter().any(|finding| is_relative(finding) && finding.is_error()));
        if has_drifted {
            self.conclusion
                .doubt(Remark::new("a later run with no fault had other effects than the first", RESET_STATE));
            self.conclusion.witnesses.retain(|witness| !is_relative(&witness.finding));
        }
        !has_drifted
    }

    /// Whether the verdict still lacks something that any scenario might supply.
    pub fn needs_every_scenario(&self) -> bool {
        self.conclusion.idle_invariants().next().is_some() || !self.conclusion.has_anything_to_check()
    }

    /// Runs a scenario that somebody wrote, all of whose steps must fire.
    pub fn run_pinned(&mut self, scenario: &Scenario, wanted: FaultSet) -> Option<Outcome> {
        let mut outcome = self.run_alone(Work::Play(scenario.clone()), wanted);
        let unfired = std::mem::take(&mut outcome.unfired)
            .first()
            .filter(|_| outcome.stop.is_none())
            .map(|step| &scenario.steps[*step]);
        if let Some(step) = unfired {
            let help = why_unfired(step, outcome.recording.as_ref());
            self.conclusion.doubt(Remark::new(format!("`{step}` never fired"), help));
            self.conclusion.output.clone_from(&outcome.output);
            return None;
        }
        self.take(scenario, &mut outcome).filter(|()| !self.is_abandoned).map(|()| outcome)
    }

    /// Whether to pass over a scenario, because one that ended the same way hung and took long about it.
    pub fn leaves_out(&mut self, scenario: &Scenario) -> bool {
        let is_hopeless = self.slow_hangs.len() >= MAX_SLOW_HANGS
            || last_fault(scenario).is_some_and(|last| self.slow_hangs.contains(&last));
        if is_hopeless {
            self.conclusion.left_out += 1;
            self.conclusion.note(Remark::plain("scenarios like one that hung were not waited for"));
        }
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

    /// Takes in one scenario's outcome, and leaves in it what could follow. None if the search cannot go on.
    pub fn take(&mut self, scenario: &Scenario, outcome: &mut Outcome) -> Option<()> {
        self.goes_on_after(scenario, outcome)?;
        self.runner.sites().into_iter().for_each(|sites| self.conclusion.sites = sites);
        self.conclusion.reached.extend(&outcome.reached);
        outcome.obstacles.drain(..).for_each(|obstacle| self.conclusion.weigh(obstacle, self.plan));
        outcome.caveats.drain(..).for_each(|caveat| self.conclusion.note_caveat(caveat));
        for (position, (name, clauses)) in outcome.invariants.iter().enumerate() {
            self.conclusion.rate_entry(position, name, clauses);
        }
        for (invariant, why) in &outcome.invalid {
            self.conclusion.doubt(Remark::plain(format!("the invariant `{invariant}` cannot be judged: {why}")));
        }
        if let Some(step) = self.misfired(outcome).map(|step| &scenario.steps[step]) {
            let message = format!("`{step}` did not fire, although an earlier run had come to that point");
            if scenario.steps.len() == self.plan.root.steps.len() + 1 && !step.kind.is_preemption() {
                self.conclusion.doubt(Remark::new(message, RESET_STATE));
            } else if let Some(recording) = self.conclusion.baseline.clone() {
                self.add_witness(
                    nondeterministic(message),
                    scenario,
                    &outcome.recording.clone().unwrap_or(recording),
                    "",
                );
            }
            self.conclusion.left_out += 1;
            self.conclusion.note(Remark::plain("scenarios whose faults did not all fire were left out"));
            outcome.findings.retain(|finding| !is_relative(finding));
            outcome.outline = None;
        } else {
            self.count(scenario, outcome);
        }
        self.take_findings(scenario, outcome);
        Some(())
    }

    fn count(&mut self, scenario: &Scenario, outcome: &Outcome) {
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
            _ => self.slowest = self.slowest.max(outcome.took),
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

    fn take_findings(&mut self, scenario: &Scenario, outcome: &mut Outcome) {
        let has_ended = outcome.has_ended();
        let mut shown = std::mem::take(&mut outcome.repeated);
        shown.iter().for_each(|known| self.repeat(*known, scenario));
        if let Some(recording) = &outcome.recording {
            // In this scenario the request led to no site, but it is known to be the way to one.
            let is_served = |it: &Finding| matches!(&it.subject, Subject::Names(names) if self.conclusion.served.contains(&names[0]));
            for finding in outcome.findings.drain(..).filter(|finding| !is_served(finding)).collect::<Vec<_>>() {
                shown.push(self.add_witness(finding, scenario, recording, &outcome.output));
            }
        }
        for Experiment { finding, recording, output } in outcome.experiments.drain(..) {
            // Whether a later scenario repeats the experiment depends on when it started, so those are not counted.
            if self.witness_of(&finding).is_none() {
                let position = self.add_witness(finding, scenario, &recording, &output);
                self.conclusion.witnesses[position].is_experiment = true;
                shown.push(position);
            }
        }
        let is_unsafe = shown.iter().any(|known| self.conclusion.witnesses[*known].is_fatal());
        self.conclusion.unsafe_scenarios += u64::from(is_unsafe);
        self.conclusion.cut_short += u64::from(!is_unsafe && !has_ended);
    }

    fn witness_of(&self, finding: &Finding) -> Option<usize> {
        self.conclusion.witnesses.iter().position(|known| known.finding.key() == finding.key())
    }

    /// Notes that `scenario` too shows the finding of the witness at this position.
    fn repeat(&mut self, position: usize, scenario: &Scenario) {
        let Witness { scenarios, plainest, .. } = &mut self.conclusion.witnesses[position];
        *scenarios += 1;
        let size = |scenario: &Scenario| (scenario.faults(), scenario.steps.len());
        if self.plainness.is_some() && (size(scenario), &self.plainness) < (size(&plainest.0), &plainest.1) {
            *plainest = (scenario.clone(), self.plainness.clone());
        }
    }

    fn add_witness(&mut self, finding: Finding, scenario: &Scenario, recording: &Recording, output: &str) -> usize {
        if let Some(known) = self.witness_of(&finding) {
            self.repeat(known, scenario);
            return known;
        }
        if let Some(breach) = &finding.breach {
            self.conclusion.rate(&breach.invariant, &breach.clause, Standing::Fail);
        }
        self.conclusion.witnesses.push(Witness {
            is_allowed: is_allowed(self.options, &finding),
            is_strict: self.plan.is_strict,
            plainest: (scenario.clone(), self.plainness.clone()),
            ..Witness::new(finding, scenario.clone(), recording.clone(), output.to_owned())
        });
        self.conclusion.witnesses.len() - 1
    }
}

/// Whether a finding rests on a comparison with the baseline.
fn is_relative(finding: &Finding) -> bool {
    finding.baseline.is_some()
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
