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
mod midnight;
mod novelty;
mod order;
mod outline;
mod overtime;
mod places;
mod pruning;
mod recheck;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use conclusion::{Conclusion, Remark, Safety, Standing, Witness};
pub use pruning::Rule;
pub use trial::{Experiment, Outcome, Request, Runner};

use self::evidence::Evidence;
use self::frontier::{Frontier, Node, Stage};
use self::pruning::Pruning;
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
    /// The same in real time.
    pub max_time: Option<Duration>,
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
    /// Whether to run even the scenarios that are equivalent to others.
    pub is_exhaustive: bool,
}

/// Searches the target with these options, which can call these sites.
pub fn search(options: &TargetOptions, sites: Arc<[Arc<Site>]>, plan: &Plan, runner: &mut dyn Runner) -> Conclusion {
    runner.set_time_limit(plan.time_limit);
    let frontier = Frontier::new(plan.root.clone(), plan.seed, plan.max_scenarios);
    let mut search = Search {
        plan,
        evidence: Evidence::new(options, sites, plan, runner),
        frontier,
        pruning: Pruning::new(options, plan),
        started: Instant::now(),
        taken: 1,
        is_spent: false,
        planned: 1,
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
    let mut outcome = judged(request);
    outcome.experiments = experiments::experiment(options, statics, request, &outcome, &mut judged);
    if request.is_first_of_its_kind && outcome.has_ended() {
        midnight::cross(options, request, &mut outcome, &mut judged);
        overtime::find_late_write(options, request, &mut outcome, judged);
    }
    outcome
}

struct Search<'a> {
    plan: &'a Plan,
    evidence: Evidence<'a>,
    frontier: Frontier,
    pruning: Pruning,
    started: Instant,
    /// How much of the budget is spent, and whether that is all. Every shard counts the scenarios of all.
    taken: u64,
    is_spent: bool,
    /// How many scenarios this shard has set out to run.
    planned: u64,
}

impl Search<'_> {
    /// Runs `prepare`, the baseline and the root. None if there is no point in going on.
    fn begin(&mut self) -> Option<()> {
        self.evidence.prepare()?;
        let root = &self.plan.root;
        let wanted = self.wanted(root, Stage::ROOT);
        let is_baseline = root.steps.is_empty();
        let mut outcome = self.evidence.run_baseline(if is_baseline { wanted } else { FaultSet::NONE })?;
        if !is_baseline {
            outcome = self.evidence.run_pinned(root, wanted)?;
        }
        self.frontier.extend(None, self.pruning.follow(None, root, wanted, &outcome));
        Some(())
    }

    fn explore(&mut self) {
        let mut deepest = self.plan.max_faults;
        while !self.evidence.is_abandoned() {
            if let Some(level) = self.evidence.first_fatal_level().filter(|_| !self.plan.keep_going) {
                deepest = deepest.min(level.saturating_sub(self.plan.root.faults()));
            }
            let is_open = |stage: Stage| stage.faults <= deepest && (!self.is_spent || stage == Stage::SINGLE_FAULTS);
            let Some(stage) = self.frontier.next_stage(is_open) else { break };
            let batch = self.frontier.take(stage);
            self.run_batch(stage, batch);
        }
        let conclusion = &mut self.evidence.conclusion;
        let over_budget = self.frontier.waiting(deepest);
        conclusion.left_out += over_budget;
        conclusion.is_sampled |= over_budget > 0;
        conclusion.stopped_early = deepest < self.plan.max_faults;
        conclusion.pruned = std::mem::take(&mut self.pruning.used);
        for scenario in &self.plan.pinned {
            if !self.evidence.is_abandoned() {
                self.evidence.run_pinned(scenario, FaultSet::NONE);
            }
        }
    }

    /// The kinds of step that may follow a scenario of this stage.
    fn wanted(&self, scenario: &Scenario, stage: Stage) -> FaultSet {
        let has_rival = self.plan.interleaves && scenario.steps.iter().any(|step| step.kind.brings_rival());
        // A race within a worker can come at any call, so it takes the place of a fault, or the search would not end.
        let spent = stage.faults + scenario.races() - self.plan.root.races();
        let faults = if spent < self.plan.max_faults { self.plan.faults.without(PREEMPTIONS) } else { FaultSet::NONE };
        faults
            .with_if(has_rival && scenario.preemptions() < MAX_PREEMPTIONS, FaultKind::Switch)
            .with_if(self.plan.races && spent < self.plan.max_faults.max(1), FaultKind::Race)
    }

    /// Whether the budget pays for one more scenario of this stage.
    fn affords(&mut self, stage: Stage) -> bool {
        if stage != Stage::SINGLE_FAULTS && !self.is_spent {
            let is_late = self.plan.max_time.is_some_and(|limit| self.started.elapsed() >= limit);
            self.evidence.conclusion.timed_out_at = is_late.then_some(self.taken);
            self.is_spent = is_late || self.taken >= self.plan.max_scenarios;
        }
        let affords = stage == Stage::SINGLE_FAULTS || !self.is_spent;
        self.taken += u64::from(affords);
        affords
    }

    fn run_batch(&mut self, stage: Stage, mut batch: Vec<Node>) {
        let (shard, shards) = self.plan.shard;
        batch.retain(|node| !self.pruning.skips(stage, node, self.frontier.last_step(node)));
        self.planned += batch.len() as u64;
        let mut queue = batch.into_iter();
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
                let scenario = self.frontier.scenario(&node);
                let wanted = self.wanted(&scenario, stage);
                if is_first_try && !self.affords(stage) {
                    self.planned -= 1;
                    self.evidence.conclusion.left_out += 1;
                    self.evidence.conclusion.is_sampled = true;
                } else if wanted.is_empty() && node.hash % shards != shard && !self.evidence.needs_every_scenario() {
                    // Every shard runs the scenarios that lead to others, so that all know the same ones.
                    self.planned -= 1;
                } else if !self.evidence.leaves_out(&scenario) {
                    let request = self.evidence.request(Work::Play(scenario.clone()), wanted);
                    self.evidence.runner.submit(request);
                    in_flight.push_back((node, scenario, wanted, is_first_try));
                }
            }
            let Some((node, scenario, wanted, is_first_try)) = in_flight.pop_front() else { return };
            let mut outcome = self.evidence.runner.collect();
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
            self.evidence.plainness = Some(self.frontier.plainness(&node));
            let is_taken = self.evidence.take(&scenario, &mut outcome).is_some();
            self.evidence.plainness = None;
            if is_taken {
                let leads = self.pruning.follow(Some((stage, &node)), &scenario, wanted, &outcome);
                self.frontier.extend(Some((stage, &node)), leads);
            }
            self.evidence.runner.show_progress(self.evidence.conclusion.scenarios, self.planned);
        }
    }
}
