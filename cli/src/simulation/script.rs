//! The one seam between a run and whoever decides what happens in it.
//!
//! At every point where something could go wrong, the run asks the script. The search, a replay
//! and a hand-written scenario differ only in the scenario that they hand over.

use std::time::Duration;

use crate::model::{
    BAD_STATUSES, Detail, ErrorClass, FaultKind, FaultSet, Offer, STREAKS, Scenario, Side, Step, find_label,
};

/// A place and moment at which the run can depart from its course.
pub(super) struct Point<'a> {
    pub place: &'a str,
    pub occurrence: u32,
    pub side: Side,
    /// What can happen here.
    pub faults: FaultSet,
    /// Those of them that happen only if a scenario names them.
    pub spared: FaultSet,
    /// The options of a `choose`, or an empty text for each earlier answer of a stale read.
    pub answers: &'a [String],
    /// Whether another schedule is known to be equivalent, so that the search need not hear of it.
    pub redundant: bool,
}

impl<'a> Point<'a> {
    pub fn new(place: &'a str, occurrence: u32, faults: FaultSet) -> Self {
        Self { place, occurrence, side: Side::Before, faults, spared: FaultSet::NONE, answers: &[], redundant: false }
    }
}

/// What is to happen at a point.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub kind: FaultKind,
    pub class: ErrorClass,
    pub delay: Option<Duration>,
    /// An index into the point's answers.
    pub answer: usize,
    /// For `bad_status`.
    pub status: u16,
}

impl Pick {
    pub fn of(kind: FaultKind) -> Self {
        Self { kind, class: ErrorClass::Retryable, delay: None, answer: 0, status: BAD_STATUSES[0] }
    }

    /// Whether the body runs, although the caller is told of a failure.
    pub fn hides_success(&self) -> bool {
        self.kind == FaultKind::LostAcknowledgement
            || (self.kind == FaultKind::BadStatus && BAD_STATUSES[2..].contains(&self.status))
    }
}

/// Plays one scenario, and notes what else could have happened after its last step.
pub(crate) struct Script {
    steps: Vec<(Step, bool)>,
    /// How many of the first steps are a given, and so do not bound where the search may add others.
    given: usize,
    /// The kinds that are worth noting.
    wanted: FaultSet,
    offers: Vec<Offer>,
}

impl Script {
    pub fn new(scenario: &Scenario, given: usize, wanted: FaultSet) -> Self {
        let steps = scenario.steps.iter().map(|step| (step.clone(), false)).collect();
        Self { steps, given, wanted, offers: Vec::new() }
    }

    pub(super) fn pick(&mut self, point: &Point<'_>) -> Option<Pick> {
        for (position, (step, fired)) in self.steps.iter_mut().enumerate() {
            if let Some(pick) = pick_at(step, point) {
                *fired = true;
                if position >= self.given {
                    self.offers.clear();
                }
                return Some(pick);
            }
        }
        let open = point.faults.without(point.spared);
        let mut faults = open.intersection(self.wanted);
        if !faults.is_empty() && !point.redundant && self.steps.iter().skip(self.given).all(|(_, fired)| *fired) {
            for (_, each) in STREAKS {
                faults = faults.with_if(faults.contains(FaultKind::Streak) && open.contains(each), each);
            }
            self.offers.push(Offer(point.place.into(), point.occurrence, point.side, faults, point.answers.into()));
        }
        None
    }

    /// Takes back what one call has offered.
    pub(super) fn retract(&mut self, place: &str, occurrence: u32) {
        self.offers.retain(|offer| offer.1 != occurrence || offer.0 != place);
    }

    /// Whether a crash may yet come.
    pub fn may_crash(&self) -> bool {
        self.steps.iter().any(|(step, fired)| step.kind == FaultKind::Crash && (!fired || step.last > step.first))
    }

    #[cfg(all(feature = "wire", unix))]
    pub fn has_fired(&self) -> bool {
        self.steps.iter().any(|(_, fired)| *fired)
    }

    /// The positions of the steps that have not fired.
    pub fn unfired(&self) -> Vec<usize> {
        (0..self.steps.len()).filter(|position| !self.steps[*position].1).collect()
    }

    pub fn take_offers(&mut self) -> Vec<Offer> {
        std::mem::take(&mut self.offers)
    }
}

fn pick_at(step: &Step, point: &Point<'_>) -> Option<Pick> {
    let in_streak = STREAKS.iter().find(|(side, _)| step.kind == FaultKind::Streak && *side == step.side);
    let (kind, side) = in_streak.map_or((step.kind, step.side), |(_, each)| (*each, Side::Before));
    let applies = (step.first..=step.last).contains(&point.occurrence)
        && point.faults.contains(kind)
        && side == point.side
        && step.place == point.place;
    if !applies {
        return None;
    }
    let mut pick = Pick::of(kind);
    match &step.detail {
        Detail::None => {}
        Detail::Class(class) => pick.class = *class,
        Detail::Status(status) => pick.status = *status,
        Detail::Delay(delay) => pick.delay = Some(*delay),
        Detail::Position(position) => pick.answer = position.checked_sub(1).filter(|at| *at < point.answers.len())?,
        Detail::Label(label) => pick.answer = find_label(point.answers, label)?,
    }
    Some(pick)
}
