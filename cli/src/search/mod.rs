//! The search: breadth first by number of faults, over the calls that really happened.
//!
//! Each run reports where else something could have gone wrong after its last step. Adding one of
//! those steps gives a scenario of the next stage, so every scenario is met exactly once. Outcomes
//! are taken in the order of their requests, which keeps the result independent of `--jobs`.

mod allow;
mod assumptions;
mod conclusion;
mod evidence;
mod frontier;
mod novelty;
mod outcome;
mod outline;
mod places;
mod pruning;
mod request;
mod streak;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use allow::Syntax;
#[cfg(feature = "behave")]
pub use assumptions::GIVING_UP;
pub use assumptions::{RightRuns, carry_out};
pub use conclusion::{Conclusion, Remark, Safety, Standing, Witness};
pub use outcome::Outcome;
pub use pruning::Rule;
pub use request::{Request, Runner};
pub use trial::{Shown, Trial, Withdrawal};

use self::evidence::Evidence;
use self::frontier::{Frontier, Node, Stage};
use self::pruning::Pruning;
use crate::model::{FaultKind, FaultSet, Order, Scenario, Sign, Site, TargetOptions, Work};

/// How often the turn is taken from a worker that could have gone on, in one concurrent delivery.
pub const MAX_PREEMPTIONS: usize = 2;
/// The steps that have bounds of their own.
const SPECIAL: FaultSet = FaultSet::of(&[FaultKind::Switch, FaultKind::Race, FaultKind::Streak, FaultKind::Reworded]);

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
    /// The budget in real time, which holds for single faults too.
    pub max_time: Option<Duration>,
    /// Hand-written scenarios to run as well.
    pub pinned: Vec<Scenario>,
    /// What is known about the order of messages.
    pub order: Order,
    /// Whether a condition fails the target.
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
    /// How the target's options are written, for the lines that a verdict offers.
    pub syntax: Syntax,
}

impl Plan {
    /// Whether it is the target's own search, and not one scenario that somebody picked.
    pub fn is_whole(&self) -> bool {
        self.interleaves && self.root.steps.is_empty()
    }
}

/// Searches the target with these options, which can call these sites.
pub fn search(options: &TargetOptions, sites: Arc<[Arc<Site>]>, plan: &Plan, runner: &mut dyn Runner) -> Conclusion {
    let deadline = plan.max_time.map(|limit| Instant::now() + limit);
    let mut earlier = None;
    loop {
        runner.set_time_limit(plan.time_limit);
        let mut search = Search {
            plan,
            evidence: Evidence::new(options, sites.clone(), plan, runner, deadline),
            frontier: Frontier::new(plan.root.clone(), plan.seed, plan.max_scenarios),
            pruning: Pruning::new(options, plan),
            taken: 1,
            is_spent: false,
            planned: 1,
        };
        if (earlier.is_some() || search.evidence.prepare().is_some()) && search.begin().is_some() {
            search.explore();
        }
        let Some(refutations) = search.evidence.refutations.take() else {
            for (scenario, errors) in earlier.into_iter().flatten() {
                search.evidence.take_new_findings(&scenario, errors);
            }
            return search.evidence.conclude();
        };
        // A reused process has misled it. What a fresh one has shown still counts, as it may have come by chance.
        earlier = Some(refutations);
        runner.start_afresh();
    }
}

struct Search<'a> {
    plan: &'a Plan,
    evidence: Evidence<'a>,
    frontier: Frontier,
    pruning: Pruning,
    /// How much of the budget is spent, and whether that is all. Every shard counts the scenarios of all.
    taken: u64,
    is_spent: bool,
    /// How many scenarios this shard has set out to run.
    planned: u64,
}

impl Search<'_> {
    /// Runs the baseline and the root. None if there is no point in going on.
    fn begin(&mut self) -> Option<()> {
        let root = &self.plan.root;
        let wanted = self.wanted(root, Stage::ROOT);
        let is_baseline = *root == Scenario::default();
        let mut outcome = self.evidence.run_baseline(if is_baseline { wanted } else { FaultSet::NONE })?;
        if !is_baseline {
            outcome = self.evidence.run_pinned(root, wanted)?;
        }
        self.frontier.extend(None, self.pruning.follow(None, root, wanted, &outcome.outlook));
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
        // No number of scenarios leaves single faults out.
        conclusion.timed_out_at = conclusion.timed_out_at.filter(|_| self.evidence.single_faults_left == 0);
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
        self.evidence.run_edges();
    }

    /// The kinds of step that may follow a scenario of this stage.
    fn wanted(&self, scenario: &Scenario, stage: Stage) -> FaultSet {
        let has_rival = self.plan.interleaves && scenario.steps.iter().any(|step| step.kind.brings_rival());
        // A race within a worker can come at any call, so it takes the place of a fault, or the search would not end.
        let spent = stage.faults + scenario.races() - self.plan.root.races();
        let faults = if spent < self.plan.max_faults { self.plan.faults.without(SPECIAL) } else { FaultSet::NONE };
        let has = |kind| self.plan.faults.contains(kind) && self.plan.max_faults > 0;
        let may_reword =
            stage.faults == 1 && !scenario.has(FaultKind::Reworded) && self.evidence.has_sign(Sign::Worded, "");
        faults
            .with_if(has(FaultKind::Streak) && stage == Stage::ROOT, FaultKind::Streak)
            .with_if(has(FaultKind::Reworded) && may_reword, FaultKind::Reworded)
            .with_if(has_rival && scenario.preemptions() < MAX_PREEMPTIONS, FaultKind::Switch)
            .with_if(self.plan.races && spent < self.plan.max_faults.max(1), FaultKind::Race)
    }

    /// Whether the budget pays for one more scenario of this stage.
    fn affords(&mut self, stage: Stage) -> bool {
        let would_run = !self.is_spent || stage == Stage::SINGLE_FAULTS;
        if would_run && !self.evidence.conclusion.has_timed_out && self.evidence.is_late() {
            self.time_out(self.taken);
        }
        self.is_spent |= stage != Stage::SINGLE_FAULTS && self.taken >= self.plan.max_scenarios;
        let affords = !self.evidence.conclusion.has_timed_out && (stage == Stage::SINGLE_FAULTS || !self.is_spent);
        self.taken += u64::from(affords);
        affords
    }

    /// Notes that the time has run out, when the budget had paid for this many scenarios.
    fn time_out(&mut self, taken: u64) {
        let conclusion = &mut self.evidence.conclusion;
        (self.is_spent, conclusion.has_timed_out) = (true, true);
        conclusion.timed_out_at = Some(conclusion.timed_out_at.map_or(taken, |earlier| earlier.min(taken)));
    }

    fn leave_out(&mut self, stage: Stage) {
        self.planned -= 1;
        self.evidence.conclusion.left_out += 1;
        self.evidence.conclusion.is_sampled = true;
        self.evidence.single_faults_left += u64::from(stage == Stage::SINGLE_FAULTS);
    }

    fn run_batch(&mut self, stage: Stage, mut batch: Vec<Node>) {
        let (shard, shards) = self.plan.shard;
        batch.retain(|node| !self.pruning.skips(stage, node, self.frontier.last_step(node)));
        self.planned += batch.len() as u64;
        self.evidence.runner.set_deadline(self.evidence.deadline);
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
                let (scenario, taken_before) = (self.frontier.scenario(&node), self.taken);
                let wanted = self.wanted(&scenario, stage);
                if is_first_try && !self.affords(stage) {
                    self.leave_out(stage);
                } else if wanted.is_empty() && node.hash % shards != shard && !self.evidence.needs_every_scenario() {
                    // Every shard runs the scenarios that lead to others, so that all know the same ones.
                    self.planned -= 1;
                } else if !self.evidence.leaves_out(&scenario) {
                    let request = self.evidence.request(Work::Play(scenario.clone()), wanted);
                    self.evidence.runner.submit(request);
                    in_flight.push_back((node, scenario, wanted, is_first_try, taken_before));
                }
            }
            let Some((node, scenario, wanted, is_first_try, taken_before)) = in_flight.pop_front() else { return };
            let Some(trial) = self.evidence.collect() else {
                self.time_out(taken_before);
                self.leave_out(stage);
                continue;
            };
            if trial.refutes_reuse {
                let errors = trial.findings.iter().filter(|it| it.finding.is_error() && it.recording.is_some());
                self.evidence.refutations.get_or_insert_default().push((scenario.clone(), errors.cloned().collect()));
            }
            if self.evidence.leaves_out(&scenario) {
                continue;
            }
            self.evidence.plainness = Some(self.frontier.plainness(&node));
            // On a busy machine, real I/O can make a schedule miss once.
            if is_first_try && trial.findings.is_empty() && self.evidence.misfired(&trial.outcome).is_some() {
                second_tries.push_back(node);
            } else if let Some(outcome) = self.evidence.take(&scenario, trial) {
                let leads = self.pruning.follow(Some((stage, &node)), &scenario, wanted, &outcome.outlook);
                self.frontier.extend(Some((stage, &node)), leads);
            }
            self.evidence.plainness = None;
            self.evidence.runner.show_progress(self.evidence.conclusion.scenarios, self.planned);
        }
    }
}
