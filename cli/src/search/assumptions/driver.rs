//! Runs a scenario, and then the rows of the table that apply to it.

use std::time::Instant;

use super::{Assumption, End, RightRuns, TABLE, Tier};
use crate::model::{Caveat, Code, FaultSet, Finding, Scenario, Stop, TargetOptions, Variant, Work};
use crate::search::allow::is_allowed;
use crate::search::{Outcome, Request, Shown, Trial, Withdrawal};

/// Has `run` carry out `request`, and the further runs that it takes to judge what came of it.
pub fn carry_out(
    options: &TargetOptions,
    right_runs: Option<&RightRuns>,
    request: &Request,
    mut run: impl FnMut(&Request) -> Outcome,
) -> Trial {
    let started = Instant::now();
    let mut driver = Driver { options, right_runs, run: &mut run, runs: 0, errors: Vec::new(), interruption: None };
    let mut trial = driver.play(request, None);
    let Driver { runs, mut errors, interruption, .. } = driver;
    errors.retain(|error| !trial.shows(&error.key));
    trial.outcome.stop = interruption.or(trial.outcome.stop);
    Trial { withdrawals: errors, runs, took: started.elapsed(), ..trial }
}

struct Driver<'a> {
    options: &'a TargetOptions,
    right_runs: Option<&'a RightRuns>,
    run: &'a mut dyn FnMut(&Request) -> Outcome,
    runs: u64,
    /// Every error of every run, each with the reason that goes for it if it is not among the findings in the end.
    errors: Vec<Withdrawal>,
    interruption: Option<Stop>,
}

impl Driver<'_> {
    /// Runs `request` on behalf of `row`, or else as the scenario's first run, and applies the rows that come before.
    fn play(&mut self, request: &Request, row: Option<&Assumption>) -> Trial {
        let mut trial = Trial::from((self.run)(request));
        self.runs += 1;
        self.interruption =
            self.interruption.take().or(trial.outcome.stop.clone().filter(|it| *it == Stop::Interrupted));
        let Work::Play(scenario) = &request.work else { return trial };
        for Shown { finding, .. } in trial.findings.iter().filter(|it| it.finding.is_error()) {
            if self.errors.iter().all(|known| known.key != finding.key()) {
                self.errors.push(Withdrawal::of(finding, scenario, row.map_or("", |row| row.reason)));
            }
        }
        for next in TABLE.iter().filter(|next| row.is_none_or(|row| next.tier < row.tier)) {
            let mut test = Test { driver: self, row: next, request, scenario };
            let is_due = next.tier != Tier::Experiments || test.is_worth_experiments(&trial);
            if let Some(variant) = is_due.then(|| (next.trigger)(&test, &trial)).flatten() {
                let end = (next.test)(&mut test, &trial, variant);
                self.apply(end, next, row.is_none(), &mut trial);
            }
        }
        trial
    }

    /// Carries the `end` of `row` over to `trial`. Nothing else takes a finding away.
    fn apply(&mut self, end: End, row: &Assumption, is_first_run: bool, trial: &mut Trial) {
        let added = match end {
            End::Held => Vec::new(),
            End::Untested(_) if self.interruption.is_some() => Vec::new(),
            End::Broken(findings) => findings,
            End::Untested(Caveat::Gap(gap)) => {
                let Outcome { recording, output, .. } = &trial.outcome;
                vec![Shown { finding: gap.condition(), recording: recording.clone(), output: output.clone() }]
            }
            End::Untested(caveat) => return trial.outcome.coverage.caveats.push(caveat),
            End::Withdrawn { keys, instead, closer } => {
                assert!(row.tier <= Tier::Corrections, "only a run that is closer to production withdraws a finding");
                // With a condition go the errors that it stands for.
                let gone = trial.findings.extract_if(.., |shown| keys.contains(&shown.finding.key()));
                let mut gone: Vec<_> = gone.flat_map(|shown| shown.finding.stands_for).map(|(key, _)| key).collect();
                gone.extend(keys);
                for error in self.errors.iter_mut().filter(|error| gone.contains(&error.key) && !error.is_overruled) {
                    (error.reason, error.is_overruled) = (row.reason, is_first_run && row.tier == Tier::Corrections);
                }
                closer.into_iter().for_each(|closer| trial.outcome = *closer);
                instead
            }
        };
        for mut shown in added {
            // An experiment's errors are those of its own runs, which leave the first run's alone.
            if row.tier != Tier::Experiments {
                let is_stood_for =
                    |it: &Shown| shown.finding.stands_for.iter().any(|(key, _)| *key == it.finding.key());
                let earlier = trial.findings.extract_if(.., |it| is_stood_for(it)).collect::<Vec<_>>();
                shown.finding.stand_for(earlier.into_iter().flat_map(|it| it.finding.stands_for));
            }
            match trial.findings.iter_mut().find(|it| it.finding.key() == shown.finding.key()) {
                Some(same) if shown.finding.severity < same.finding.severity => {
                    let earlier = std::mem::replace(same, shown);
                    same.finding.stand_for(earlier.finding.stands_for);
                }
                Some(same) => {
                    same.finding.stand_for(shown.finding.stands_for);
                    shown.finding.notes.retain(|note| {
                        shown.finding.message == same.finding.message && !same.finding.notes.contains(note)
                    });
                    same.finding.notes.extend(shown.finding.notes);
                }
                None => trial.findings.push(shown),
            }
        }
    }
}

/// One row, applied to one run.
pub(super) struct Test<'a, 'b> {
    driver: &'a mut Driver<'b>,
    row: &'a Assumption,
    /// What that run was asked to do.
    pub request: &'a Request,
    pub scenario: &'a Scenario,
}

impl<'b> Test<'_, 'b> {
    pub fn name(&self) -> &'static str {
        self.row.name
    }

    pub fn options(&self) -> &'b TargetOptions {
        self.driver.options
    }

    /// None until the baseline has run.
    pub fn right_runs(&self) -> Option<&'b RightRuns> {
        self.driver.right_runs
    }

    /// The variant of that run, to change.
    pub fn variant(&self) -> Variant {
        self.scenario.variant.clone()
    }

    /// Runs the same steps in this variant. The search can go on from a correction's run, and from no other.
    pub fn run(&mut self, variant: Variant) -> Trial {
        let wanted = if self.row.tier == Tier::Corrections { self.request.wanted } else { FaultSet::NONE };
        self.run_other(self.scenario.in_variant(variant), wanted)
    }

    /// Runs any scenario, and gets its trace.
    pub fn run_other(&mut self, scenario: Scenario, wanted: FaultSet) -> Trial {
        let request = Request { work: Work::Play(scenario), wanted, known: None, ..self.request.clone() };
        self.driver.play(&request, Some(self.row))
    }

    pub fn is_allowed(&self, finding: &Finding) -> bool {
        is_allowed(self.options(), finding)
    }

    /// The errors of `trial` that the target does not accept.
    pub fn errors<'t>(&self, trial: &'t Trial) -> Vec<&'t Shown> {
        trial.findings.iter().filter(|it| it.finding.is_error() && !self.is_allowed(&it.finding)).collect()
    }

    /// The findings of `trial` that a shortcut could have caused, and that no earlier scenario has established.
    pub fn suspects<'t>(&self, trial: &'t Trial) -> Vec<&'t Shown> {
        // What is seen on a socket, or could not be done, is so in any case.
        let is_fact = |code| {
            matches!(
                code,
                Code::UnseenWrite | Code::UnseenTraffic | Code::HandlerInWorld | Code::NotSearched | Code::RealClock
            )
        };
        trial.findings.iter().filter(|it| !is_fact(it.finding.code) && !self.request.knows(&it.finding)).collect()
    }

    /// Whether `trial` has such a finding, or a step that has not fired.
    pub fn is_suspect(&self, trial: &Trial) -> bool {
        !trial.outcome.unfired.is_empty() || !self.suspects(trial).is_empty()
    }

    fn is_worth_experiments(&self, trial: &Trial) -> bool {
        trial.outcome.has_ended() && self.scenario.variant.is_usual()
    }
}
