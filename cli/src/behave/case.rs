//! Compiles a Gherkin scenario to a target, the faults to pin, and what to expect.

use std::collections::BTreeSet;
use std::path::Path;

use super::builtin::{Builtin, Counted, Meaning};
use super::feature::Example;
use super::stage::{Brief, Check, invariant_name};
use super::suite::Action;
use super::tags::Marks;
use super::{Active, Source, Suite, TagExpression, Written, listed, mistake};
use crate::error::{Error, Result};
use crate::model::{Code, FaultKind, Location, Order, Scenario, Target};
use crate::search::Plan;

/// One Gherkin scenario, ready to run.
pub(crate) struct Case {
    pub name: String,
    pub location: Location,
    pub target: &'static Target,
    pub marks: Marks,
    pub(super) parts: Parts,
}

/// What a scenario's steps add up to.
#[derive(Default)]
pub(super) struct Parts {
    /// With whether it comes from a background, and so may be replaced.
    target: Option<(&'static Target, bool)>,
    /// The faults, each with the step that pins it.
    pub pins: Vec<(crate::model::Step, Written)>,
    pub deliveries: Vec<Delivery>,
    pub searches: bool,
    /// The user's steps that arrange the world, each with the position of its definition.
    givens: Vec<(usize, Written)>,
    /// What every run must satisfy.
    pub checks: Vec<(Check, Written)>,
    /// The step `the run is safe`.
    pub safe: Option<Written>,
    /// What some run must show.
    pub reports: Vec<(Code, Written)>,
}

/// A step that delivers a message.
pub(super) struct Delivery {
    pub message: u32,
    /// What makes it more than the one delivery that every message gets.
    pub fault: Option<FaultKind>,
    pub step: Written,
}

impl Case {
    /// The scenarios of `sources` that `tags` admits, or else every mistake in them.
    /// Whatever is amiss without stopping the run goes into `warnings`.
    pub fn load(
        sources: &[Source],
        tags: Option<&TagExpression>,
        active: &Active,
        warnings: &mut BTreeSet<String>,
    ) -> std::result::Result<Vec<Self>, Vec<Error>> {
        let (mut cases, mut mistakes, mut has_match) = (Vec::new(), Vec::<Error>::new(), false);
        for source in sources {
            let examples = source.examples().unwrap_or_else(|error| {
                mistakes.push(error);
                Vec::new()
            });
            for example in examples.into_iter().filter(|example| tags.is_none_or(|tags| tags.admits(&example.tags))) {
                has_match = true;
                match Self::compile(example, active, warnings) {
                    Ok(case) => cases.extend(case),
                    // A background's step is met once for each scenario.
                    Err(error) if mistakes.iter().any(|known| known.cause == error.cause) => {}
                    Err(error) => mistakes.push(error),
                }
            }
        }
        if mistakes.is_empty() && cases.is_empty() {
            mistakes.push(match has_match {
                true => Error::new(
                    "everything was skipped, so there is no verdict",
                    "select a driver that the tags ask for",
                ),
                false => Error::new("no scenario matches `--tags`", "check the spelling of its tags"),
            });
        }
        if mistakes.is_empty() { Ok(cases) } else { Err(mistakes) }
    }

    /// The steps of a skipped scenario may be for another build, so a mistake in them is only a warning.
    /// It gives None if it has no target, without which it cannot be in a report.
    fn compile(example: Example, active: &Active, warnings: &mut BTreeSet<String>) -> Result<Option<Self>> {
        let marks = Marks::read(&example.tags, active)?;
        warnings.extend(marks.warnings.iter().cloned());
        let (mut parts, is_skipped) = (Parts::default(), marks.skipped.is_some());
        for (position, step) in example.steps.into_iter().enumerate() {
            let location = step.location.clone();
            match parts.add(step, position < example.inherited) {
                Ok(()) => {}
                Err(error) if is_skipped => {
                    warnings.insert(format!("{location}: in a skipped scenario: {}", error.cause));
                }
                Err(error) => return Err(mistake(&location, error.cause, error.remedy)),
            }
        }
        let Example { name, location, .. } = example;
        let Some((target, _)) = parts.target else {
            if is_skipped {
                warnings
                    .insert(format!("{location}: this skipped scenario has no target, so the report leaves it out"));
                return Ok(None);
            }
            return Err(mistake(&location, "this scenario names no target", "add `Given the target \"NAME\"`"));
        };
        if parts.expectations() == 0 && !is_skipped {
            let cause = "this scenario has no `Then` step, so it checks nothing";
            return Err(mistake(&location, cause, "add one, such as `Then the run is safe`"));
        }
        Ok(Some(Self { name, location, target, marks, parts }))
    }

    /// What to search: the pinned faults, and on top of them the target's own plan if every fault is tried.
    pub(super) fn plan(&self, own: Plan) -> Plan {
        let root = Scenario::of(self.parts.pins.iter().map(|(pin, _)| pin.clone()).collect());
        let races = root.steps.iter().any(|step| step.kind.brings_rival());
        // A step that puts messages out of order says that they can be.
        let own = if root.changes_order() { Plan { order: Order::Any, ..own } } else { own };
        match self.parts.searches {
            true if root.steps.is_empty() => own,
            // The target's hand-written scenarios do not have this one's faults, so its expectations are not for them.
            true => Plan { root, pinned: Vec::new(), ..own },
            false => Plan { root, pinned: Vec::new(), max_faults: 0, interleaves: races, races: false, ..own },
        }
    }

    /// What its processes need to know. Leases get their folders in `scratch`.
    pub fn brief(&self, active: &Active, scratch: &Path) -> Brief {
        Brief {
            drivers: active.positions.clone(),
            scratch: scratch.to_owned(),
            has_pins: !self.parts.pins.is_empty(),
            givens: self.parts.givens.clone(),
            checks: self.parts.checks.clone(),
        }
    }
}

impl Parts {
    pub fn expectations(&self) -> usize {
        self.checks.len() + self.reports.len() + usize::from(self.safe.is_some())
    }

    /// The step that the invariant with this name checks.
    pub fn check_named(&self, invariant: &str) -> Option<&Written> {
        self.checks.iter().map(|(_, step)| step).find(|step| invariant_name(step) == invariant)
    }

    /// The steps `.. takes effect ..`.
    pub fn effect_counts(&self) -> impl Iterator<Item = &Written> {
        let counts = self.checks.iter().filter(|(check, _)| matches!(check, Check::Count(Counted::Effects, _)));
        counts.map(|(_, step)| step)
    }

    fn add(&mut self, mut step: Written, is_inherited: bool) -> Result<()> {
        let (position, args) = definition_of(&step)?;
        step.args = args;
        let action = &Suite::get().definitions[position].action;
        self.check_place(&step, action)?;
        match action {
            Action::Builtin(builtin) => self.add_builtin(*builtin, step, is_inherited)?,
            Action::Given(_) => self.givens.push((position, step)),
            Action::Then(_) => self.checks.push((Check::Own(position), step)),
        }
        Ok(())
    }

    /// A run arranges, delivers and checks, in that order. A step that stands elsewhere would not mean what it says.
    fn check_place(&self, step: &Written, action: &Action) -> Result<()> {
        let (cause, remedy) = match action {
            Action::Then(_) | Action::Builtin(Builtin::Count(..) | Builtin::Safe | Builtin::Reports) => return Ok(()),
            _ if self.expectations() > 0 => (
                "comes after an expectation",
                "expectations are checked at the end of the run: move it up, or start another scenario",
            ),
            _ if step.is_then => (
                "arranges the run, so as a `Then` it would check nothing",
                "start it with `Given` or `When`, or define it with `Suite::then`",
            ),
            Action::Given(_) if !self.deliveries.is_empty() => {
                ("comes after a delivery", "your own steps run before the first delivery: move it up")
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("`{step}` {cause}"), remedy))
    }

    fn add_delivery(&mut self, new: Delivery) -> Result<()> {
        let message = new.message;
        let same: Vec<_> = self.deliveries.iter().filter(|known| known.message == message).collect();
        if same.iter().any(|known| known.fault == new.fault || known.fault.is_none() || new.fault.is_none()) {
            let remedy = "say it in one step, such as `the message is delivered 2 times`";
            return Err(Error::new(format!("an earlier step delivers message {message} already"), remedy));
        }
        let is_in_order = same.is_empty() && !self.pins.iter().any(|(pin, _)| pin.kind.changes_order());
        if let Some(later) = self.deliveries.iter().find(|known| is_in_order && known.message > message) {
            let cause = format!("message {message} cannot come after message {}", later.message);
            let remedy = format!(
                "messages come in the order of the target's `messages`, unless an earlier step says \
                 `message {message} comes after the later ones`"
            );
            return Err(Error::new(cause, remedy));
        }
        self.deliveries.push(new);
        Ok(())
    }

    fn add_builtin(&mut self, builtin: Builtin, step: Written, is_inherited: bool) -> Result<()> {
        if !step.table.is_empty() || step.doc_string.is_some() {
            return Err(Error::new(format!("`{step}` takes no table or doc string"), "remove it"));
        }
        match builtin.read(&step.args)? {
            Meaning::Target(_) if self.target.is_some_and(|(_, is_inherited)| !is_inherited) => {
                return Err(Error::new("this scenario has a target already", "give each target a scenario of its own"));
            }
            Meaning::Target(target) => self.target = Some((target, is_inherited)),
            Meaning::Pins(pins) => self.pins.extend(pins.into_iter().map(|pin| (pin, step.clone()))),
            Meaning::Delivery(message, pin) => {
                self.add_delivery(Delivery { message, fault: pin.as_ref().map(|pin| pin.kind), step: step.clone() })?;
                self.pins.extend(pin.map(|pin| (pin, step)));
            }
            Meaning::Search => self.searches = true,
            Meaning::Count(counted, count) => self.checks.push((Check::Count(counted, count), step)),
            Meaning::Safe => self.safe = Some(step),
            Meaning::Reports(code) => self.reports.push((code, step)),
        }
        Ok(())
    }
}

/// The position of the one definition that fits `step`, and the arguments that it finds.
fn definition_of(step: &Written) -> Result<(usize, Vec<String>)> {
    let suite = Suite::get();
    let mut found = suite.matching(&step.text);
    let builtin = |position: usize| match suite.definitions[position].action {
        Action::Builtin(builtin) => Some(builtin),
        _ => None,
    };
    if found.iter().any(|(position, _)| builtin(*position).is_none()) {
        found.retain(|(position, _)| !builtin(*position).is_some_and(Builtin::yields_to_own_step));
    }
    if found.len() > 1 {
        let patterns = listed(found.iter().map(|(position, _)| &suite.definitions[*position].pattern.text));
        return Err(Error::new(format!("ambiguous step `{step}`"), format!("it fits {patterns}; reword one of them")));
    }
    let undefined = || {
        Error::new(format!("undefined step `{step}`"), format!("the nearest step is `{}`", suite.nearest(&step.text)))
    };
    found.pop().ok_or_else(undefined)
}
