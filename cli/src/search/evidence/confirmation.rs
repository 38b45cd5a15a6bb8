//! Runs each finding's scenario again, to tell it plainly and to see that it comes back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Evidence, nondeterministic};
use crate::check::{Aspect, Difference, differences};
use crate::model::{Code, FaultSet, HangCause, Recording, Scenario, Work};
use crate::search::{Conclusion, Shown, Trial, Witness};

/// These runs may outlast the budget by one scenario, or by this much if that is longer.
const GRACE: Duration = Duration::from_millis(500);

impl Evidence<'_> {
    pub(super) fn compare_runs(&mut self, scenario: &Scenario, first: &Arc<Recording>, second: &Recording) {
        let [steady, again] = [&**first, second].map(|run| {
            let operations = run.operations.iter().filter(|call| !self.is_unsteady(&call.site.name)).cloned().collect();
            Recording { operations, ..Recording::blank("", String::new(), run.started_at, Arc::default()) }
        });
        let is_unexpected = |difference: &Difference| match difference.aspect {
            Aspect::Identity => !self.fresh.identities.contains(&steady.operations[difference.position].site.effect),
            aspect => aspect == Aspect::Call,
        };
        let Some(difference) = differences(&steady, &again).into_iter().find(is_unexpected) else { return };
        let [once, again] = difference.sides;
        let finding = nondeterministic(format!("two runs of one scenario differ: one has {once}, the other {again}"))
            .calls(
                steady
                    .operations
                    .get(difference.position)
                    .and_then(|call| first.operations.iter().position(|it| it.began == call.began)),
            );
        self.take_new_findings(
            scenario,
            vec![Shown { finding, recording: Some(first.clone()), output: String::new() }],
        );
    }

    fn has_time_for_a_run(&self) -> bool {
        self.deadline.is_none_or(|deadline| Instant::now() < deadline + GRACE.saturating_sub(self.slowest))
    }

    /// Runs `scenario` again, with the random numbers of the witness at this position.
    fn run_again(&mut self, position: usize, scenario: &Scenario) -> Option<Trial> {
        let seed = self.conclusion.witnesses[position].seed().unwrap_or(self.plan.seed);
        self.has_time_for_a_run().then(|| self.run_alone(Work::Play(scenario.clone()), FaultSet::NONE, seed))
    }

    /// Tells each finding by its plainest scenario, whose trace was not sent if the finding was known by then.
    fn take_plainest_stories(&mut self) {
        for position in 0..self.conclusion.witnesses.len() {
            let witness = &self.conclusion.witnesses[position];
            let scenario = witness.plainest.0.clone();
            if witness.scenario == scenario || witness.finding.hang.is_some() {
                continue;
            }
            let Some(again) = self.run_again(position, &scenario) else { return };
            let witness = &mut self.conclusion.witnesses[position];
            if witness.retell(&again) {
                witness.scenario = scenario.clone();
            }
            self.take_new_findings(&scenario, again.findings);
        }
    }

    fn confirm(&mut self, position: usize) {
        let Witness { finding, scenario, recording: first, is_confirmed, .. } = &self.conclusion.witnesses[position];
        if is_confirmed.is_some() || finding.code == Code::Nondeterministic {
            return;
        }
        // A scenario that has used up the whole time limit once need not do so again.
        let is_slow = finding.hang == Some(HangCause::TimeLimit) && !self.slow_hangs.is_empty();
        let (scenario, first) = (scenario.clone(), first.clone());
        self.runner.set_time_limit(if is_slow { self.short_limit() } else { self.plan.time_limit });
        let Some(again) = self.run_again(position, &scenario) else { return };
        if let Some(recording) = again.outcome.recording.clone().filter(|_| again.outcome.has_run()) {
            let is_concerned = |it: &&mut Witness| it.scenario == scenario && it.finding.code != Code::Nondeterministic;
            // This run had job 0, as a rerun will, so its story does not depend on `--jobs`.
            for witness in self.conclusion.witnesses.iter_mut().filter(is_concerned) {
                witness.is_confirmed = Some(witness.retell(&again));
            }
            // A run that was cut off by a limit ends at no particular call.
            if again.outcome.stop.is_none() && first.scenario == recording.scenario {
                self.compare_runs(&scenario, &first, &recording);
            }
        }
        self.take_new_findings(&scenario, again.findings);
    }

    /// Runs each finding's scenario again, and applies the rules for a verdict.
    pub fn conclude(mut self) -> Conclusion {
        self.runner.set_time_limit(self.plan.time_limit);
        self.drop_what_others_tell();
        self.take_plainest_stories();
        for position in 0..self.conclusion.witnesses.len() {
            self.confirm(position);
        }
        self.runner.set_time_limit(self.plan.time_limit);
        let has_compared = self.conclusion.witnesses.iter().any(|witness| witness.finding.is_relative());
        if has_compared && !self.is_abandoned && self.has_time_for_a_run() {
            let again = self.play_alone(&Scenario::default(), FaultSet::NONE);
            self.has_baseline_held(again);
        }
        self.close();
        self.conclusion
    }
}

impl Witness {
    /// Takes its story from a later trial, and gives whether that shows its finding.
    fn retell(&mut self, again: &Trial) -> bool {
        let is_same =
            |it: &&Shown| (it.finding.key(), it.finding.severity) == (self.finding.key(), self.finding.severity);
        let Some(Shown { finding, recording: Some(recording), output }) = again.findings.iter().find(is_same).cloned()
        else {
            return false;
        };
        let earlier = std::mem::replace(&mut self.finding, finding);
        self.finding.stand_for(earlier.stands_for);
        (self.recording, self.output) = (recording, output);
        true
    }
}
