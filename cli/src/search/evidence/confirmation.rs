//! Runs each finding's scenario again, to see that it comes back.

use super::{Evidence, is_relative, nondeterministic};
use crate::check::{Aspect, Difference, differences};
use crate::model::{Code, FaultSet, HangCause, Recording, Scenario, Work};
use crate::search::{Conclusion, Witness};

impl Evidence<'_> {
    pub(super) fn compare_runs(&mut self, scenario: &Scenario, first: &Recording, second: &Recording) {
        let is_unexpected = |difference: &Difference| match difference.aspect {
            Aspect::Identity => !self.fresh.contains(&first.operations[difference.position].site.effect),
            aspect => aspect == Aspect::Call,
        };
        let Some(difference) = differences(first, second).into_iter().find(is_unexpected) else { return };
        let [once, again] = difference.sides;
        let finding = nondeterministic(format!("two runs of one scenario differ: one has {once}, the other {again}"));
        if self.witness_of(&finding).is_none() {
            self.add_witness(
                finding.calls([difference.position].into_iter().filter(|call| *call < first.operations.len())),
                scenario,
                first,
                "",
            );
        }
    }

    /// Tells each finding by its plainest scenario, whose trace was not sent if the finding was known by then.
    fn take_plainest_stories(&mut self) {
        for position in 0..self.conclusion.witnesses.len() {
            let witness = &self.conclusion.witnesses[position];
            let scenario = witness.plainest.0.clone();
            if witness.scenario == scenario || witness.finding.hang.is_some() {
                continue;
            }
            let again = self.run_alone(Work::Play(scenario.clone()), FaultSet::NONE);
            let witness = &mut self.conclusion.witnesses[position];
            let same = again.findings.into_iter().find(|finding| finding.key() == witness.finding.key());
            if let Some((finding, recording)) = same.zip(again.recording) {
                (witness.finding, witness.scenario, witness.recording) = (finding, scenario, recording);
            }
        }
    }

    /// Runs each finding's scenario again, and applies the rules for a verdict.
    pub fn conclude(mut self) -> Conclusion {
        self.runner.set_time_limit(self.plan.time_limit);
        self.take_plainest_stories();
        if !self.is_abandoned && self.conclusion.witnesses.iter().any(|witness| is_relative(&witness.finding)) {
            let again = self.run_alone(Work::Play(Scenario::default()), FaultSet::NONE);
            self.has_baseline_held(&again);
        }
        for position in 0..self.conclusion.witnesses.len() {
            let Witness { finding, scenario, is_confirmed, .. } = &self.conclusion.witnesses[position];
            if is_confirmed.is_some() || finding.code == Code::Nondeterministic {
                continue;
            }
            // A scenario that has used up the whole time limit once need not do so again.
            let is_slow = finding.hang == Some(HangCause::TimeLimit) && !self.slow_hangs.is_empty();
            self.runner.set_time_limit(if is_slow { self.short_limit() } else { self.plan.time_limit });
            let scenario = scenario.clone();
            let again = self.run_alone(Work::Play(scenario.clone()), FaultSet::NONE);
            let has_run = again.has_run();
            let Some(recording) = again.recording.filter(|_| has_run) else {
                continue;
            };
            let first = self.conclusion.witnesses[position].recording.clone();
            let is_concerned =
                |witness: &&mut Witness| witness.scenario == scenario && witness.finding.code != Code::Nondeterministic;
            for witness in self.conclusion.witnesses.iter_mut().filter(is_concerned) {
                let plain = again.findings.iter().map(|finding| (finding, &recording, &again.output));
                let mut runs = plain.chain(again.experiments.iter().map(|it| (&it.finding, &it.recording, &it.output)));
                let same = runs.find(|(finding, ..)| finding.key() == witness.finding.key());
                witness.is_confirmed = Some(same.is_some());
                // This run had job 0, as a rerun will, so its story does not depend on `--jobs`.
                if let Some((finding, recording, output)) = same {
                    (witness.finding, witness.recording, witness.output) =
                        (finding.clone(), recording.clone(), output.clone());
                }
            }
            // A run that was cut off by a limit ends at no particular call.
            if again.stop.is_none() && !self.conclusion.witnesses[position].is_experiment {
                self.compare_runs(&scenario, &first, &recording);
            }
        }
        self.conclusion.close(self.options, self.plan);
        self.conclusion
    }
}
