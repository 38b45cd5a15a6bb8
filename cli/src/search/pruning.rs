//! Leaves out the scenarios that are equivalent to others which do run.
//!
//! No scenario with a single fault is ever pruned: those are what the rules learn from. They learn only from runs that
//! every shard makes, and in the order of the requests, so all shards and any number of jobs prune the same ones.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::Plan;
use super::frontier::{Lead, Node, Stage};
use super::outcome::Outlook;
use super::outline::{CallHashes, Outline, hash};
use crate::model::{FaultKind, FaultSet, Scenario, Step, TargetOptions};

/// A reason for which a scenario need not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// A stall changes nothing in a run that never looks at the time, unless another worker goes on meanwhile.
    IdleStall,
    /// An outage of a site that is not called again is a refusal.
    IdleOutage,
    /// A streak in which the same follows each failure leads to nothing that one failure does not.
    UniformStreak,
    /// Crashes and cancellations that leave the same calls, answers and deliveries have the same sequels.
    SameCut,
    /// So have two schedules in which each worker sees the same, and each identity gets the same writes in order.
    SameSchedule,
}

impl Rule {
    /// What it leaves out, for the verdict.
    pub fn subject(self) -> &'static str {
        match self {
            Self::IdleStall => "stalls that nothing times",
            Self::IdleOutage => "outages of one call",
            Self::UniformStreak => "streaks that nothing counts",
            Self::SameCut => "equivalent crashes",
            Self::SameSchedule => "equivalent schedules",
        }
    }

    /// What must be true of the target for that to be right.
    pub fn assumption(self) -> Option<&'static str> {
        match self {
            Self::IdleStall | Self::UniformStreak => None,
            Self::IdleOutage | Self::SameCut => Some("the world changes only in sites"),
            Self::SameSchedule => Some("writes to different identities commute"),
        }
    }
}

/// The faults that a worker may meet by making no further call.
const ENDS_DELIVERY: FaultSet = FaultSet::of(&[
    FaultKind::Refusal,
    FaultKind::Timeout,
    FaultKind::LostAcknowledgement,
    FaultKind::Crash,
    FaultKind::Cancellation,
    FaultKind::Outage,
    FaultKind::BadStatus,
    FaultKind::ErrorReply,
]);

/// What the runs so far have shown. A *point* is a fault at a call, with all that the worker had seen by then.
#[derive(Default)]
pub(super) struct Pruning {
    /// The rules that are on, and those that have left something out.
    enabled: BTreeSet<Rule>,
    pub used: BTreeSet<Rule>,
    /// For each question of the first run: its answer, until another has been seen.
    answers: HashMap<u64, Option<u64>>,
    /// For each point: whether the worker never made a call after it.
    is_final: HashMap<u64, bool>,
    /// For each point that cuts a delivery short as a single fault: the course of that run.
    cuts: HashMap<u64, u64>,
    /// The courses that are searched on from, and for each parent those of the cuts that it has been given.
    courses: HashSet<u64>,
    given_cuts: HashSet<(u32, u64)>,
    /// For each kind of schedule: the earliest of its parent's offers that has led to it.
    schedules: HashMap<u64, u32>,
}

impl Pruning {
    pub fn new(options: &TargetOptions, plan: &Plan) -> Self {
        let rules = [
            (Rule::IdleStall, true),
            (Rule::IdleOutage, plan.faults.contains(FaultKind::Refusal)),
            (Rule::UniformStreak, true),
            (Rule::SameCut, true),
            // It takes a redelivery after a crash at every write to show which answers depend on unfinished work.
            (Rule::SameSchedule, plan.faults.contains(FaultKind::Crash) && options.redeliveries != Some(0)),
        ];
        let enabled = rules.into_iter().filter(|(_, applies)| *applies && !plan.is_exhaustive).map(|(rule, _)| rule);
        Self { enabled: enabled.collect(), ..Self::default() }
    }

    fn prunes(&mut self, rule: Rule, applies: bool) -> bool {
        let prunes = applies && self.enabled.contains(&rule);
        self.used.extend(prunes.then_some(rule));
        prunes
    }

    /// Whether a scenario that ends in `step` has turned out, since it was offered, to repeat another.
    pub fn skips(&mut self, stage: Stage, node: &Node, step: &Step) -> bool {
        if stage.faults < 2 {
            return false;
        }
        let is_idle_outage = step.kind == FaultKind::Outage && self.is_final.get(&node.lead.mark) == Some(&true);
        let course = self.cuts.get(&node.lead.mark).filter(|_| !step.kind.is_preemption());
        let is_same_cut = course.is_some_and(|course| !self.given_cuts.insert((node.parent, *course)));
        self.prunes(Rule::IdleOutage, is_idle_outage) || self.prunes(Rule::SameCut, is_same_cut)
    }

    /// Learns from the `outlook` of a scenario's run, and gives the steps that are worth adding to it.
    ///
    /// The root of the search has no `node`.
    pub fn follow(
        &mut self,
        node: Option<(Stage, &Node)>,
        scenario: &Scenario,
        wanted: FaultSet,
        outlook: &Outlook,
    ) -> Vec<(Step, Lead)> {
        let last = node.and(scenario.steps.last());
        let (stage, outline) = (node.map_or(Stage::ROOT, |(stage, _)| stage), outlook.outline.as_ref());
        outline.inspect(|outline| self.learn(stage, last, outline));
        if wanted.is_empty() || last.is_some_and(|last| self.is_dead_end(last, outlook)) {
            return Vec::new();
        }
        let is_covered = node.zip(last).is_some_and(|((_, node), last)| self.is_covered(node, last, outlook));
        let is_timeless = outline.is_some_and(|outline| outline.is_timeless);
        let has_one_worker = outline.is_some_and(|outline| !outline.is_contended);
        let has_faults_to_come = wanted.iter().any(|kind| !kind.is_preemption());
        let stretches = outline.map(|outline| self.stretches(outline)).unwrap_or_default();

        let mut leads = Vec::new();
        for ((offer, distance), position) in outlook.offers.iter().zip(&outlook.distances).zip(0..) {
            let call = outline.and_then(|outline| outline.offers[position as usize]);
            for step in offer.steps(wanted) {
                let mark = outline.zip(call).map_or(0, |(outline, call)| match step.kind {
                    FaultKind::Switch => stretches[call],
                    _ => point(outline.calls[call], &step),
                });
                let is_idle_stall = step.kind == FaultKind::Latency && is_timeless && stage.faults > 0;
                let is_repeat = match step.kind {
                    FaultKind::Switch => !has_faults_to_come && stage.faults > 1,
                    _ => is_idle_stall || self.is_final.get(&mark) == Some(&true),
                };
                if !self.prunes(Rule::IdleStall, is_idle_stall && has_one_worker)
                    && !self.prunes(Rule::SameSchedule, is_covered && is_repeat)
                {
                    let is_switch = step.kind == FaultKind::Switch;
                    let is_cut = matches!(step.kind, FaultKind::Crash | FaultKind::Cancellation);
                    // Beside a second worker, it matters where exactly the first is cut short.
                    let (mark, is_covered) =
                        (if has_one_worker || !is_cut { mark } else { 0 }, is_covered && is_switch);
                    leads.push((step, Lead { position, distance: *distance, mark, is_covered }));
                }
            }
        }
        leads
    }

    fn learn(&mut self, stage: Stage, last: Option<&Step>, outline: &Outline) {
        for CallHashes(question, answer, _) in outline.calls.iter().filter(|call| call.1.is_some()) {
            match self.answers.get_mut(question) {
                Some(usual) => *usual = usual.filter(|_| usual == answer),
                None if last.is_none() => drop(self.answers.insert(*question, *answer)),
                None => {}
            }
        }
        if let Some((step, (call, is_final))) = last.filter(|it| ENDS_DELIVERY.contains(it.kind)).zip(outline.latest) {
            let point = point(outline.calls[call], step);
            *self.is_final.entry(point).or_insert(true) &= is_final;
            self.cuts.extend(outline.course.filter(|_| stage.faults == 1).map(|course| (point, course)));
        }
    }

    /// Whether all that could follow this run, which ends in the step `last`, also follows another.
    fn is_dead_end(&mut self, last: &Step, outlook: &Outlook) -> bool {
        let is_outage = last.kind == FaultKind::Outage;
        let outline = outlook.outline.as_ref();
        let is_idle_stall =
            last.kind == FaultKind::Latency && outline.is_some_and(|it| it.is_timeless && it.is_undisturbed);
        let is_same_cut = outline.and_then(|outline| outline.course).is_some_and(|course| !self.courses.insert(course));
        self.prunes(Rule::IdleOutage, is_outage && outlook.is_outage_idle)
            || self.prunes(
                Rule::UniformStreak,
                last.kind == FaultKind::Streak && outlook.streak.is_some_and(|it| it.is_uniform),
            )
            || self.prunes(Rule::IdleStall, is_idle_stall)
            || self.prunes(Rule::SameCut, is_same_cut)
    }

    /// Whether this run ends in a switch, and one at an earlier call has led to the same.
    fn is_covered(&mut self, node: &Node, last: &Step, outlook: &Outlook) -> bool {
        let Some(outline) = outlook.outline.as_ref().filter(|_| last.kind == FaultKind::Switch) else { return false };
        // The earlier schedule must also offer the same switches, as it stands in for what follows those.
        let offers =
            outlook.offers.iter().zip(&outline.offers).filter(|(offer, _)| offer.3.contains(FaultKind::Switch));
        let switches: Vec<_> = offers.map(|(_, call)| call.map(|call| outline.calls[call].2)).collect();
        let kind = hash((node.parent, node.lead.mark, outline.views, switches));
        let earliest = self.schedules.entry(kind).or_insert(node.lead.position);
        *earliest = node.lead.position.min(*earliest);
        node.lead.is_covered || (node.lead.mark != 0 && *earliest < node.lead.position)
    }

    /// For each call, a number from 1 that changes after every call whose answer has been seen to vary.
    fn stretches(&self, outline: &Outline) -> Vec<u64> {
        let mut stretch = 1;
        let number = |CallHashes(question, answer, _): &CallHashes| {
            let is_steady = answer.is_some() && self.answers.get(question) == Some(answer);
            stretch += u64::from(!is_steady);
            stretch - u64::from(!is_steady)
        };
        outline.calls.iter().map(number).collect()
    }
}

fn point(CallHashes(.., history): CallHashes, step: &Step) -> u64 {
    hash((history, step.kind, step.side, &step.detail))
}
