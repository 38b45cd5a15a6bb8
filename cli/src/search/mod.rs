//! The search: breadth first by number of faults, over the calls that really happened.
//!
//! Each run reports where else something could have gone wrong after its last step. Adding one of
//! those steps gives a scenario of the next stage, so every scenario is met exactly once. Outcomes
//! are taken in the order of their requests, which keeps the result independent of `--jobs`.

mod allow;
mod baseline;
mod conclusion;
mod evidence;
mod experiments;
mod frontier;
mod order;
mod recheck;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use conclusion::{Conclusion, Remark, Safety, Standing, Witness};
pub use trial::{Experiment, Outcome, Request, Runner};

use self::evidence::Evidence;
use self::frontier::{Frontier, Node, SINGLE_FAULTS, Stage};
use crate::model::{FaultKind, FaultSet, Order, Scenario, Site, Static, TargetOptions, Work};

/// How often the turn is taken from a worker that could have gone on, in one concurrent delivery.
pub const MAX_PREEMPTIONS: usize = 2;
const PREEMPTIONS: FaultSet = FaultSet::of(&[FaultKind::Switch, FaultKind::Race]);

/// What to search, with the target's options and the flags already merged.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What happens in every scenario. The search adds to this, which is usually nothing.
    pub root: Scenario,
    /// Whether to try the schedules of a concurrent delivery.
    pub interleaves: bool,
    /// Whether to try the races between the tasks and threads of one worker.
    pub races: bool,
    /// The kinds of fault to add.
    pub faults: FaultSet,
    /// The most faults to add.
    pub max_faults: u32,
    /// The budget. Single faults are searched even beyond it.
    pub max_scenarios: u64,
    /// Hand-written scenarios to run as well.
    pub pinned: Vec<Scenario>,
    /// What is known about the order of messages.
    pub order: Order,
    /// Whether conditions are errors.
    pub is_strict: bool,
    /// Whether to go deeper after a level with an error.
    pub keep_going: bool,
    /// Decides the random numbers, and picks the sample when the budget does not suffice.
    pub seed: u64,
    /// The real time that a scenario's deliveries get.
    pub time_limit: Duration,
    /// Which part of the search to run, from 0, and how many parts there are.
    pub shard: (u32, u32),
    /// Whether to leave out schedules that are equivalent to others.
    pub reduces_schedules: bool,
}

/// Searches the target with these options, which can call these sites.
pub fn search(options: &TargetOptions, sites: Arc<[Arc<Site>]>, plan: &Plan, runner: &mut dyn Runner) -> Conclusion {
    runner.set_time_limit(plan.time_limit);
    let frontier = Frontier::new(plan.root.clone(), plan.seed, plan.max_scenarios);
    let mut search = Search {
        plan,
        evidence: Evidence::new(options, sites, plan, runner),
        frontier,
        taken: 1,
        planned: 1,
        outages: BTreeMap::new(),
    };
    if search.begin().is_some() {
        search.explore();
    }
    search.evidence.conclude()
}

/// Has `run` carry out `request`, and the further runs that it takes to judge what came of it.
pub fn carry_out(
    options: &TargetOptions,
    statics: &[Static],
    request: &Request,
    mut run: impl FnMut(&Request) -> Outcome,
) -> Outcome {
    let mut judged = |request: &Request| {
        let is_memory = |position| !allow::is_allowed(options, &experiments::process_memory(statics, &[position]));
        let mut outcome = recheck::run_and_recheck(request, is_memory, &mut run);
        order::excuse_state(request, &mut outcome, &mut run);
        outcome
    };
    let outcome = judged(request);
    Outcome { experiments: experiments::experiment(options, statics, request, &outcome, judged), ..outcome }
}

struct Search<'a> {
    plan: &'a Plan,
    evidence: Evidence<'a>,
    frontier: Frontier,
    /// How much of the budget is spent. Every shard counts the scenarios of all.
    taken: u64,
    /// How many scenarios this shard has set out to run.
    planned: u64,
    /// For each site that has had an outage as a single fault: whether that never was more than a refusal.
    outages: BTreeMap<String, bool>,
}

impl Search<'_> {
    /// Runs `prepare`, the baseline and the root. None if there is no point in going on.
    fn begin(&mut self) -> Option<()> {
        self.evidence.prepare()?;
        let root = &self.plan.root;
        let wanted = self.wanted(root, (0, 0));
        let is_baseline = root.steps.is_empty();
        let mut offers = self.evidence.run_baseline(if is_baseline { wanted } else { FaultSet::NONE })?;
        if !is_baseline {
            offers = self.evidence.run_pinned(root, wanted)?;
        }
        self.frontier.extend(None, (0, 0), offers.iter().flat_map(|offer| offer.steps(wanted)));
        Some(())
    }

    fn explore(&mut self) {
        let mut deepest = self.plan.max_faults;
        let mut last: Option<Stage> = None;
        while !self.evidence.is_abandoned() {
            if let Some(level) = self.evidence.first_fatal_level().filter(|_| !self.plan.keep_going) {
                deepest = deepest.min(level.saturating_sub(self.plan.root.faults()));
            }
            // When the last stage leaves some of the budget, the sampled stages get another share.
            let within_bounds = |after| self.frontier.next_stage(after).filter(|(stage, _)| stage.0 <= deepest);
            let Some((stage, waiting)) = within_bounds(last).or_else(|| within_bounds(None)) else { break };
            let budget = self.plan.max_scenarios.saturating_sub(self.taken);
            let has_later = stage.0 < deepest || within_bounds(Some(stage)).is_some() || self.could_race();
            let precedes_single_faults = stage < SINGLE_FAULTS && last < Some(stage);
            let count = if stage == SINGLE_FAULTS || waiting <= budget {
                waiting
            } else if budget == 0 && !precedes_single_faults {
                break;
            } else if has_later {
                budget.div_ceil(2)
            } else {
                budget
            };
            let nodes = self.frontier.take(stage, count);
            self.taken += nodes.len() as u64;
            self.run_stage(stage, nodes);
            last = Some(stage);
        }
        let conclusion = &mut self.evidence.conclusion;
        let over_budget = self.frontier.waiting(deepest);
        conclusion.left_out += over_budget;
        conclusion.is_sampled = over_budget > 0;
        conclusion.stopped_early = deepest < self.plan.max_faults;
        for scenario in &self.plan.pinned {
            if !self.evidence.is_abandoned() {
                self.evidence.run_pinned(scenario, FaultSet::NONE);
            }
        }
    }

    /// The site of the outage that `scenario` ends in, if a refusal there is searched too.
    fn outage_site<'s>(&self, scenario: &'s Scenario) -> Option<&'s String> {
        let last = scenario.steps.last().filter(|step| step.kind == FaultKind::Outage)?;
        self.plan.faults.contains(FaultKind::Refusal).then_some(&last.place)
    }

    /// Whether `scenario` has ended in an outage that was no more than a refusal, whose sequels are searched already.
    fn note_outage(&mut self, stage: Stage, scenario: &Scenario, outcome: &Outcome) -> bool {
        let Some(site) = self.outage_site(scenario) else { return false };
        if stage == SINGLE_FAULTS {
            *self.outages.entry(site.clone()).or_insert(true) &= outcome.is_outage_idle;
        }
        outcome.is_outage_idle
    }

    /// Whether `scenario` ends in an outage of a site that is not called again after a refusal.
    fn is_idle_outage(&self, scenario: &Scenario) -> bool {
        self.outage_site(scenario).is_some_and(|site| self.outages.get(site) == Some(&true))
    }

    fn could_race(&self) -> bool {
        self.plan.faults.iter().any(FaultKind::brings_rival)
    }

    /// The kinds of step that may follow a scenario of this stage.
    fn wanted(&self, scenario: &Scenario, stage: Stage) -> FaultSet {
        let has_rival = self.plan.interleaves && scenario.steps.iter().any(|step| step.kind.brings_rival());
        // A race within a worker can come at any call, so it takes the place of a fault, or the search would not end.
        let spent = stage.0 + scenario.races() - self.plan.root.races();
        let faults = if spent < self.plan.max_faults { self.plan.faults.without(PREEMPTIONS) } else { FaultSet::NONE };
        faults
            .with_if(has_rival && scenario.preemptions() < MAX_PREEMPTIONS, FaultKind::Switch)
            .with_if(self.plan.races && spent < self.plan.max_faults.max(1), FaultKind::Race)
    }

    fn run_stage(&mut self, stage: Stage, nodes: Vec<Node>) {
        let (shard, shards) = self.plan.shard;
        self.planned += nodes.len() as u64;
        let mut queue = nodes.into_iter();
        let mut second_tries = VecDeque::new();
        let mut in_flight = VecDeque::new();
        loop {
            while in_flight.len() < self.evidence.runner.window() && !self.evidence.is_abandoned() {
                let first_try = queue.next().map(|node| (node, true));
                let Some((node, is_first_try)) =
                    first_try.or_else(|| second_tries.pop_front().map(|node| (node, false)))
                else {
                    break;
                };
                let scenario = self.frontier.scenario(node);
                let wanted = self.wanted(&scenario, stage);
                // Every shard runs the scenarios that lead to others, so that all know the same ones.
                if stage > SINGLE_FAULTS && self.is_idle_outage(&scenario) {
                    (self.planned, self.taken) = (self.planned - 1, self.taken - 1);
                } else if wanted.is_empty() && node.rank % shards != shard && !self.evidence.needs_every_scenario() {
                    self.planned -= 1;
                } else if !self.evidence.leaves_out(&scenario) {
                    let request = self.evidence.request(Work::Play(scenario.clone()), wanted);
                    self.evidence.runner.submit(request);
                    in_flight.push_back((node, scenario, wanted, is_first_try));
                }
            }
            let Some((node, scenario, wanted, is_first_try)) = in_flight.pop_front() else { return };
            let outcome = self.evidence.runner.collect();
            if self.evidence.leaves_out(&scenario) {
                continue;
            }
            // On a busy machine, real I/O can make a schedule miss once.
            if is_first_try
                && outcome.findings.iter().all(|finding| !finding.is_error())
                && self.evidence.misfired(&outcome).is_some()
            {
                second_tries.push_back(node);
                continue;
            }
            let is_idle_outage = self.note_outage(stage, &scenario, &outcome);
            let offers = self.evidence.take(&scenario, outcome);
            let offers = if is_idle_outage { Vec::new() } else { offers };
            self.frontier.extend(Some(node), stage, offers.iter().flat_map(|offer| offer.steps(wanted)));
            self.evidence.runner.show_progress(self.evidence.conclusion.scenarios, self.planned);
        }
    }
}
