//! The one seam between a run and whoever decides what happens in it.
//!
//! At every point where something could go wrong, the run asks the script. The search, a replay
//! and a hand-written scenario differ only in the scenario that they hand over.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Detail, Scenario, Step};
use crate::model::{ErrorClass, FaultKind, FaultSet};

/// A place and moment at which the run can depart from its course.
pub(crate) struct Point<'a> {
    pub place: &'a str,
    pub occurrence: u32,
    pub after: bool,
    /// What can happen here.
    pub faults: FaultSet,
    /// The options of a `choose`, or an empty text for each earlier answer of a stale read.
    pub answers: &'a [String],
    /// Whether another schedule is known to be equivalent, so that the search need not hear of it.
    pub redundant: bool,
}

impl<'a> Point<'a> {
    pub fn new(place: &'a str, occurrence: u32, faults: FaultSet) -> Self {
        Self { place, occurrence, after: false, faults, answers: &[], redundant: false }
    }
}

/// What is to happen at a point.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub kind: FaultKind,
    pub class: ErrorClass,
    pub delay: Option<Duration>,
    /// An index into the point's answers.
    pub answer: usize,
}

/// A point that came after the scenario's last step, where the search may add another.
///
/// It holds the first five fields of a [`Point`]. They have no names, as a run sends hundreds of these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer(String, u32, bool, FaultSet, Vec<String>);

impl Offer {
    /// The steps that could be taken here, among these kinds.
    pub fn steps(&self, kinds: FaultSet) -> impl Iterator<Item = Step> {
        let Self(place, occurrence, after, faults, answers) = self;
        faults.intersection(kinds).iter().flat_map(move |kind| {
            let positions = match kind {
                FaultKind::Choose => 1..answers.len(),
                FaultKind::StaleRead => 0..answers.len(),
                _ => 0..1,
            };
            positions.map(move |position| {
                let detail = match answers.get(position) {
                    Some(label) if kind == FaultKind::Choose && names_itself(answers, position) => {
                        Detail::Label(label.clone())
                    }
                    _ if position > 0 => Detail::Position(position + 1),
                    _ => Detail::None,
                };
                Step { after: *after, detail, ..Step::new(kind, place, *occurrence) }
            })
        })
    }
}

/// Whether an option's text is a short word that finds it again.
fn names_itself(answers: &[String], position: usize) -> bool {
    let label = &answers[position];
    (1..=40).contains(&label.len())
        && label.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
        && find_label(answers, label) == Some(position)
}

/// Finds an option by its text, or else by its letters and digits, so that "claim success" finds `ClaimSuccess`.
fn find_label(answers: &[String], label: &str) -> Option<usize> {
    let letters = |text: &str| text.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    let exact = answers.iter().position(|answer| answer == label);
    exact.or_else(|| answers.iter().position(|answer| letters(answer) == letters(label)))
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

    pub fn pick(&mut self, point: &Point<'_>) -> Option<Pick> {
        for (position, (step, fired)) in self.steps.iter_mut().enumerate() {
            if let Some(pick) = pick_at(step, point) {
                *fired = true;
                if position >= self.given {
                    self.offers.clear();
                }
                return Some(pick);
            }
        }
        let faults = point.faults.intersection(self.wanted);
        if !faults.is_empty() && !point.redundant && self.steps.iter().skip(self.given).all(|(_, fired)| *fired) {
            self.offers.push(Offer(point.place.into(), point.occurrence, point.after, faults, point.answers.into()));
        }
        None
    }

    /// Whether a crash may yet come.
    pub fn may_crash(&self) -> bool {
        self.steps.iter().any(|(step, fired)| step.kind == FaultKind::Crash && (!fired || step.last > step.first))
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
    let applies = (step.first..=step.last).contains(&point.occurrence)
        && point.faults.contains(step.kind)
        && step.after == point.after
        && step.place == point.place;
    if !applies {
        return None;
    }
    let mut pick = Pick { kind: step.kind, class: ErrorClass::Retryable, delay: None, answer: 0 };
    match &step.detail {
        Detail::None => {}
        Detail::Class(class) => pick.class = *class,
        Detail::Delay(delay) => pick.delay = Some(*delay),
        Detail::Position(position) => pick.answer = position.checked_sub(1).filter(|at| *at < point.answers.len())?,
        Detail::Label(label) => pick.answer = find_label(point.answers, label)?,
    }
    Some(pick)
}
