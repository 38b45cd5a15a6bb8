//! Runs the scenarios that contracts offer, which bring a program to their thresholds.

use super::Evidence;
use crate::model::{Detail, ErrorClass, FaultSet, Scenario, Sign, Step};

impl Evidence<'_> {
    pub fn run_edges(&mut self) {
        let mut offered = std::mem::take(&mut self.offered);
        // To a program that cannot tell them apart, a terminal error would be one more that is worth a retry.
        let is_fair = |step: &Step| {
            let is_classed = matches!(step.detail, Detail::Class(class) if class != ErrorClass::Retryable);
            self.searches(&[step.kind]) && (!is_classed || self.has_sign(Sign::Classed, &step.place))
        };
        offered.retain(|scenario| self.plan.is_whole() && scenario.steps.iter().all(is_fair));
        for scenario in offered {
            if self.is_abandoned() {
                return;
            }
            self.run_edge(scenario);
        }
    }

    fn run_edge(&mut self, scenario: Scenario) {
        // A scenario that tells of a finding has run, and must keep all its findings when it runs again.
        let is_told = self.conclusion.witnesses.iter().any(|it| it.scenario == scenario || it.plainest.0 == scenario);
        if is_told
            || scenario.steps.is_empty()
            || self.edges.contains(&scenario)
            || self.plan.pinned.contains(&scenario)
        {
            return;
        }
        self.edges.push(scenario.clone());
        let trial = self.play_alone(&scenario, FaultSet::NONE);
        if trial.outcome.unfired.is_empty() || trial.outcome.stop.is_some() {
            return drop(self.take(&scenario, trial));
        }
        // A story's scenario must be one that can be run again.
        let fired =
            scenario.steps.into_iter().enumerate().filter(|(position, _)| !trial.outcome.unfired.contains(position));
        self.run_edge(Scenario::of(fired.map(|(_, step)| step).collect()));
    }
}
