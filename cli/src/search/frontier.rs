//! The scenarios that are known and have not run, and which of them the budget allows.

use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::model::{Scenario, Step};

/// The number of faults and of preemptions that a scenario has beyond the root's. Smaller stages run first.
pub(super) type Stage = (u32, u32);

/// The stage that is searched completely, whatever the budget.
pub(super) const SINGLE_FAULTS: Stage = (1, 0);

/// A scenario, as another one and a step. Twelve bytes, so that large searches stay small.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    /// A seeded hash of its steps. A sample is the nodes with the lowest.
    pub rank: u32,
    /// An index into the parents, or [`ROOT`].
    parent: u32,
    step: u32,
}

const ROOT: u32 = u32::MAX;

pub(super) struct Frontier {
    root: Scenario,
    seed: u64,
    /// No stage needs to keep more nodes than could ever run.
    capacity: u64,
    steps: Vec<Step>,
    step_indices: HashMap<Step, u32>,
    parents: Vec<Node>,
    pools: BTreeMap<Stage, Pool>,
}

#[derive(Default)]
struct Pool {
    nodes: BinaryHeap<Node>,
    /// How many are waiting, those that were let go included.
    waiting: u64,
}

impl Frontier {
    pub fn new(root: Scenario, seed: u64, capacity: u64) -> Self {
        let (steps, step_indices, parents, pools) = Default::default();
        Self { root, seed, capacity, steps, step_indices, parents, pools }
    }

    /// Adds the scenarios that follow `parent`, which is in `stage`, by one of `steps`.
    pub fn extend(&mut self, parent: Option<Node>, stage: Stage, steps: impl Iterator<Item = Step>) {
        let mut steps = steps.peekable();
        if steps.peek().is_none() {
            return;
        }
        let parent_index = parent.map_or(ROOT, |parent| {
            self.parents.push(parent);
            self.parents.len() as u32 - 1
        });
        for step in steps {
            let stage = if step.kind.is_preemption() { (stage.0, stage.1 + 1) } else { (stage.0 + 1, stage.1) };
            let mut hasher = SipHasher13::new_with_keys(self.seed, parent.map_or(0, |parent| parent.rank.into()));
            step.hash(&mut hasher);
            let step = *self.step_indices.entry(step).or_insert_with_key(|step| {
                self.steps.push(step.clone());
                self.steps.len() as u32 - 1
            });
            let pool = self.pools.entry(stage).or_default();
            pool.waiting += 1;
            pool.nodes.push(Node { rank: hasher.finish() as u32, parent: parent_index, step });
            if stage != SINGLE_FAULTS && pool.nodes.len() as u64 > self.capacity {
                pool.nodes.pop();
            }
        }
    }

    /// The first stage after `after` that has something to run, with the number of scenarios waiting in it.
    pub fn next_stage(&self, after: Option<Stage>) -> Option<(Stage, u64)> {
        let mut pools = self.pools.iter().filter(|(stage, pool)| Some(**stage) > after && !pool.nodes.is_empty());
        pools.next().map(|(stage, pool)| (*stage, pool.waiting))
    }

    /// Takes a sample of at most `count` from a stage, in the order in which to run it.
    pub fn take(&mut self, stage: Stage, count: u64) -> Vec<Node> {
        let pool = self.pools.entry(stage).or_default();
        let mut sample = std::mem::take(&mut pool.nodes).into_sorted_vec();
        pool.nodes = sample.split_off(sample.len().min(usize::try_from(count).unwrap_or(usize::MAX))).into();
        pool.waiting -= sample.len() as u64;
        // Plain errors come before crashes and races, so that a finding is told by its plainest story.
        sample.sort_unstable_by_key(|node| (node.parent, self.steps[node.step as usize].kind, node.step));
        sample
    }

    /// How many known scenarios with at most this many faults have not been taken.
    pub fn waiting(&self, faults: u32) -> u64 {
        self.pools.iter().filter(|(stage, _)| stage.0 <= faults).map(|(_, pool)| pool.waiting).sum()
    }

    pub fn scenario(&self, node: Node) -> Scenario {
        let mut scenario =
            if node.parent == ROOT { self.root.clone() } else { self.scenario(self.parents[node.parent as usize]) };
        scenario.steps.push(self.steps[node.step as usize].clone());
        scenario
    }
}
