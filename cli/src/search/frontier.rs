//! The scenarios that are known and have not run, and the order in which they do.
//!
//! That order does not depend on the budget, which only says where to stop. So a search that was stopped by the clock
//! is repeated by a number of scenarios.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::outline::hash;
use crate::model::{FaultKind, Scenario, Step};

/// How many scenarios of a stage run before another stage may have its turn: at first, and at most.
const FIRST_BATCH: usize = 8;
const BATCH: usize = 256;
/// How many scenarios a stage with no preemption gets before those with one more fault begin.
const HEAD_START: u64 = 2_048;

/// What a scenario has beyond the root's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stage {
    pub faults: u32,
    /// Its other steps, which mostly say who goes first.
    pub preemptions: u32,
    /// Whether it is a single fault in a message that behaves like many others.
    is_untypical: bool,
}

impl Stage {
    pub const ROOT: Self = Self { faults: 0, preemptions: 0, is_untypical: false };
    /// The stage that is searched completely, whatever the number of scenarios in the budget.
    pub const SINGLE_FAULTS: Self = Self { faults: 1, ..Self::ROOT };
}

/// What is known of a step before it has been tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lead {
    /// Which of its parent's offers it comes from.
    pub position: u32,
    /// How far it is from what is interesting.
    pub distance: u8,
    /// What pruning knows it by, or 0.
    pub mark: u64,
    /// Whether it is a switch in a schedule that an earlier one stands in for.
    pub is_covered: bool,
}

/// A scenario, as another one and a step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    /// The lowest run first. Beyond the two nearest distances, it is drawn from a range that grows with the distance.
    rank: u32,
    /// A seeded hash of its steps.
    pub hash: u32,
    /// An index into the parents, or [`ROOT`].
    pub parent: u32,
    step: u32,
    pub lead: Lead,
}

/// The kind of each step, and how early it comes.
pub(super) type Plainness = Vec<(FaultKind, u32)>;

const ROOT: u32 = u32::MAX;

pub(super) struct Frontier {
    root: Scenario,
    seed: u64,
    /// No stage needs to keep more nodes than could ever be taken.
    capacity: u64,
    steps: Vec<Step>,
    step_indices: HashMap<Step, u32>,
    parents: Vec<Node>,
    pools: BTreeMap<Stage, Pool>,
}

#[derive(Default)]
struct Pool {
    nodes: BTreeSet<Node>,
    /// How many are waiting, those that were let go included.
    waiting: u64,
    taken: u64,
}

impl Frontier {
    /// A frontier for a search that runs at most `budget` scenarios beyond the single faults.
    pub fn new(root: Scenario, seed: u64, budget: u64) -> Self {
        let (steps, step_indices, parents, pools) = Default::default();
        // Up to three of four nodes turn out to be pruned when they are taken.
        let capacity = budget.saturating_add(BATCH as u64).saturating_mul(4);
        Self { root, seed, capacity, steps, step_indices, parents, pools }
    }

    /// Adds the scenarios that follow `parent` by one of these steps.
    pub fn extend(&mut self, parent: Option<(Stage, &Node)>, leads: Vec<(Step, Lead)>) {
        let (stage, parent) = (parent.map_or(Stage::ROOT, |(stage, _)| stage), parent.map(|(_, node)| *node));
        self.parents.extend(parent.filter(|_| !leads.is_empty()));
        let parent_index = parent.map_or(ROOT, |_| self.parents.len().saturating_sub(1) as u32);
        for (step, lead) in leads {
            let is_counted = step.kind.is_counted();
            let stage = Stage {
                faults: stage.faults + u32::from(is_counted),
                preemptions: stage.preemptions + u32::from(!is_counted),
                is_untypical: parent.is_none() && is_counted && lead.distance > 0,
            };
            let distance = lead.distance.saturating_add(parent.map_or(0, |parent| parent.lead.distance));
            let hash = hash((self.seed, parent.map(|parent| parent.hash), &step)) as u32;
            // The switches of one parent stay together, as the earlier ones may stand in for the later.
            let draw = parent.filter(|_| step.kind == FaultKind::Switch).map_or(hash, |parent| parent.hash) >> 24;
            let rank = u32::from(distance.min(2)) * 256 + u32::from(distance.saturating_sub(1).max(1)).pow(3) * draw;
            let pool = self.pools.entry(stage).or_default();
            pool.waiting += 1;
            if stage != Stage::SINGLE_FAULTS && pool.nodes.len() as u64 >= self.capacity {
                if pool.nodes.last().is_some_and(|last| (last.rank, last.hash) < (rank, hash)) {
                    continue;
                }
                pool.nodes.pop_last();
            }
            let step = *self.step_indices.entry(step).or_insert_with_key(|step| {
                self.steps.push(step.clone());
                self.steps.len() as u32 - 1
            });
            pool.nodes.insert(Node { rank, hash, parent: parent_index, step, lead: Lead { distance, ..lead } });
        }
    }

    /// The stage whose turn it is, among those that `is_open` picks.
    ///
    /// A stage that is small is finished before the next begins. The large ones share what is left.
    pub fn next_stage(&self, is_open: impl Fn(Stage) -> bool) -> Option<Stage> {
        let waiting = self.pools.iter().filter(|(stage, pool)| !pool.nodes.is_empty() && is_open(**stage));
        let turn = |(stage, pool): &(&Stage, &Pool)| {
            u64::from(stage.faults) * HEAD_START + pool.taken * u64::from(stage.preemptions + 1)
        };
        waiting.min_by_key(turn).map(|(stage, _)| *stage)
    }

    /// Takes the next batch of a stage, in the order in which to run it.
    pub fn take(&mut self, stage: Stage) -> Vec<Node> {
        let pool = self.pools.entry(stage).or_default();
        let count = match stage {
            Stage::SINGLE_FAULTS => usize::MAX,
            // A small budget ends inside a batch, and must not go to a few parents alone.
            Stage { preemptions: 0, .. } => (pool.taken as usize).clamp(FIRST_BATCH, BATCH),
            _ => BATCH,
        };
        let mut batch: Vec<Node> = std::iter::from_fn(|| pool.nodes.pop_first()).take(count).collect();
        (pool.waiting, pool.taken) = (pool.waiting - batch.len() as u64, pool.taken + batch.len() as u64);
        // Plain errors come before crashes and races, so that a finding is told by its plainest story.
        batch.sort_unstable_by_key(|it| (it.parent, self.steps[it.step as usize].kind, it.lead.position, it.step));
        if stage == Stage::SINGLE_FAULTS { self.spread(batch) } else { batch }
    }

    /// Orders single faults so that, however soon the time runs out, as many sites and kinds as can be have had one.
    fn spread(&self, batch: Vec<Node>) -> Vec<Node> {
        let mut groups = BTreeMap::<(FaultKind, &str), VecDeque<Node>>::new();
        for node in &batch {
            let step = self.last_step(node);
            groups.entry((step.kind, &step.place)).or_default().push_back(*node);
        }
        // First each pair of a kind and a site gets one, from those whose kind and site have had the fewest.
        let (mut kinds, mut places) = (HashMap::<FaultKind, u32>::new(), HashMap::<&str, u32>::new());
        let mut ordered = Vec::with_capacity(groups.len());
        while let Some((kind, place)) = groups
            .keys()
            .copied()
            .min_by_key(|(kind, place)| kinds.get(kind).copied().unwrap_or(0) + places.get(place).copied().unwrap_or(0))
        {
            *kinds.entry(kind).or_default() += 1;
            *places.entry(place).or_default() += 1;
            ordered.extend(groups.remove(&(kind, place)));
        }
        let mut spread = Vec::with_capacity(batch.len());
        while !ordered.is_empty() {
            ordered.retain_mut(|group| group.pop_front().map(|node| spread.push(node)).is_some());
        }
        spread
    }

    /// How many known scenarios with at most this many faults have not been taken.
    pub fn waiting(&self, faults: u32) -> u64 {
        self.pools.iter().filter(|(stage, _)| stage.faults <= faults).map(|(_, pool)| pool.waiting).sum()
    }

    /// Orders the scenarios that have equally many faults and preemptions, from the plainest on.
    pub fn plainness(&self, node: &Node) -> Plainness {
        let mut steps =
            if node.parent == ROOT { Vec::new() } else { self.plainness(&self.parents[node.parent as usize]) };
        steps.push((self.last_step(node).kind, node.lead.position));
        steps
    }

    pub fn last_step(&self, node: &Node) -> &Step {
        &self.steps[node.step as usize]
    }

    pub fn scenario(&self, node: &Node) -> Scenario {
        let mut scenario =
            if node.parent == ROOT { self.root.clone() } else { self.scenario(&self.parents[node.parent as usize]) };
        scenario.steps.push(self.last_step(node).clone());
        scenario
    }
}
