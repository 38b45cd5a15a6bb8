//! Searches a case, and decides from its `Then` steps whether it passes.
//!
//! A finding fails a case only where a step says so. The others stay in the report, as allowed.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use retrial::__engine::{
    self as engine, Code, Conclusion, Detail, FaultKind, Finding, Obstacle, Outcome, Plan, Recording, Remark, Request,
    Runner, Safety, Scenario, Stop, Witness, Work,
};

use super::builtin::Counted;
use super::stage::{Check, EXACT, FEWER, invariant_name};
use super::{Case, Step, listed};
use crate::launch::Rerun;
use crate::report::Entry;

impl Case {
    /// Runs it, unless a tag says not to. `own` is the plan that `test` would have for its target.
    pub fn run(&self, own: Plan, runner: &mut dyn Runner, rerun: Rerun) -> Entry {
        let (started, mut plan) = (Instant::now(), self.plan(own));
        let mut conclusion = match &self.marks.skipped {
            Some(reason) => Conclusion { skipped: Some(Remark::plain(reason)), ..Conclusion::default() },
            None => loop {
                let mut observer = Observer { runner, case: self, in_flight: VecDeque::new(), seen: Seen::default() };
                let mut conclusion = engine::search(self.target, &plan, &mut observer);
                let is_settled = self.judge(&mut conclusion, &observer.seen);
                // The search ends at its first errors, which may be ones that this case expects or ignores.
                if is_settled || std::mem::replace(&mut plan.keep_going, true) {
                    break conclusion;
                }
            },
        };
        conclusion.notes.extend(self.marks.warnings.iter().map(Remark::plain));
        Entry {
            name: self.name.clone(),
            location: self.location.clone(),
            xfail: self.marks.xfail.clone(),
            target: self.target,
            plan,
            conclusion,
            elapsed: started.elapsed(),
            behaviour: Some(rerun),
        }
    }

    /// Makes the verdict of `conclusion` this case's. False if a deeper search could change it.
    fn judge(&self, conclusion: &mut Conclusion, seen: &Seen) -> bool {
        conclusion.invariants.retain(|name, _| self.check_named(name).is_none());
        let Some(plain) = &seen.plain else {
            // It never came to this case's own run, and the search says why.
            conclusion.witnesses.iter_mut().for_each(|witness| self.relocate(&mut witness.finding, None));
            return true;
        };
        // A target with no write is skipped for having nothing to check, and a case always has something.
        conclusion.skipped = None;
        let is_cut_short = conclusion.stopped_early && conclusion.baseline_succeeded();
        let is_reported = |code: Code, witnesses: &[Witness]| {
            seen.codes.contains(&code)
                || (code == Code::Nondeterministic && witnesses.iter().any(|witness| witness.finding.code == code))
        };

        conclusion.witnesses.retain(|witness| !seen.excuses(&witness.finding));
        conclusion.witnesses.iter_mut().for_each(|witness| self.weigh(witness));
        let is_final = |witness: &Witness| witness.is_fatal() && detail(&witness.finding, "clause") != Some(FEWER);
        let has_failed = conclusion.witnesses.iter().any(is_final) || !plain.unfired.is_empty();

        // What has been shown stands, however little else was searched. And a run with no fault that does not
        // succeed may be the very thing that is expected.
        let reports = || self.parts.reports.iter().map(|(code, _)| *code);
        let is_all_shown = self.parts.expectations() == reports().len()
            && reports().all(|code| is_reported(code, &conclusion.witnesses));
        let is_ending = |code| matches!(code, Code::Hang | Code::Aborted | Code::NeverAcknowledged | Code::Panic);
        let fails_as_expected = reports().any(is_ending) && !self.parts.searches && !conclusion.baseline_succeeded();
        if (is_all_shown || fails_as_expected) && !seen.has_trouble {
            conclusion.doubts.clear();
        }

        let mut failures = Vec::new();
        for (pin, step) in plain.unfired.iter().map(|position| &self.parts.pins[*position]) {
            conclusion.doubts.retain(|doubt| !doubt.message.starts_with(&format!("`{pin}`")));
            failures.push(failure(step, format!("`{step}` never fired")).help(why_unfired(pin)));
        }
        if !failures.is_empty() {
            conclusion.witnesses.retain(|witness| witness.scenario == plain.scenario);
            conclusion.scenarios = conclusion.scenarios.max(2);
            conclusion.depth = plain.scenario.faults();
        } else if conclusion.doubts.is_empty() {
            for (_, step) in self.parts.reports.iter().filter(|(code, _)| !is_reported(*code, &conclusion.witnesses)) {
                failures
                    .push(failure(step, format!("`{step}` does not hold: the findings are {}", listed(&seen.codes))));
            }
            let is_explained = conclusion.witnesses.iter().any(Witness::is_fatal);
            for (_, step) in self.parts.checks.iter().filter(|_| !seen.has_ended && !is_explained) {
                failures.push(failure(step, format!("`{step}` could not be checked, as the run did not end")));
            }
        }
        conclusion.witnesses.extend(failures.into_iter().map(|finding| plain.witness(finding)));
        let is_unsafe = conclusion.safety() == Safety::Unsafe;
        conclusion.unsafe_scenarios = if is_unsafe { conclusion.unsafe_scenarios.max(1) } else { 0 };

        !is_cut_short || has_failed || is_all_shown
    }

    /// Decides whether a finding fails this case, and if so, points it at the step that it breaks.
    fn weigh(&self, witness: &mut Witness) {
        let finding = &mut witness.finding;
        if let Some(step) = self.step_of(finding) {
            let error = detail(finding, "error").unwrap_or_default();
            let message = format!("`{step}` does not hold: {}", error.lines().next().unwrap_or_default());
            let Finding { message, location, details, .. } = failure(step, message);
            (finding.message, finding.location, witness.is_allowed) = (message, location, false);
            finding.details.extend(details);
            return;
        }
        let is_expected = self.parts.reports.iter().any(|(code, _)| *code == finding.code);
        // No step can be checked on a run that did not end.
        let voids_run = matches!(finding.code, Code::Hang | Code::Aborted) && !is_expected;
        witness.is_allowed |= finding.is_error() && self.parts.safe.is_none() && !voids_run;
        if witness.is_fatal() {
            self.relocate(&mut witness.finding, self.parts.safe.as_ref());
        }
    }

    fn relocate(&self, finding: &mut Finding, step: Option<&Step>) {
        let site = finding.location.replace(step.map_or(&self.location, |step| &step.location).clone());
        finding.notes.extend(site.map(|site| format!("the site is at {site}")));
        if let Some(step) = step {
            finding.notes.insert(0, format!("so `{step}` does not hold"));
            finding.details.extend(failure(step, String::new()).details);
        }
    }

    fn check_named(&self, invariant: &str) -> Option<&Step> {
        self.parts.checks.iter().map(|(_, step)| step).find(|step| invariant_name(step) == invariant)
    }

    /// The step whose own check made `finding`.
    fn step_of(&self, finding: &Finding) -> Option<&Step> {
        self.check_named(detail(finding, "invariant")?)
    }
}

fn detail<'a>(finding: &'a Finding, name: &str) -> Option<&'a str> {
    finding.details.get(name)?.as_str()
}

/// A step that failed.
fn failure(step: &Step, message: String) -> Finding {
    let finding = Finding::new(Code::InvariantViolated, message).detail("step", &step.to_string());
    Finding { group: invariant_name(step), location: Some(step.location.clone()), ..finding }
}

fn why_unfired(pin: &engine::Step) -> &'static str {
    match (pin.kind, &pin.detail) {
        (_, Detail::Label(_)) => "check the name that `choose` is given, and that this is one of its options",
        (kind, _) if kind.is_about_message() => {
            "check that the target has this message. Only one that was acknowledged can be delivered once more"
        }
        (FaultKind::Refusal | FaultKind::Latency | FaultKind::StaleRead, _) => {
            "check that the run comes to this call, and that the site can have this fault"
        }
        _ => "check that the run comes to this call, and that the site is a write that can have this fault",
    }
}

/// What the runs of a case showed, the baseline that it is only compared with aside.
#[derive(Default)]
struct Seen {
    /// The run with the pinned faults and nothing else.
    plain: Option<Plain>,
    codes: BTreeSet<Code>,
    /// Whether any run came to its end, where steps are checked.
    has_ended: bool,
    /// Whether a driver, a step or one of the world's functions went wrong, in any run.
    has_trouble: bool,
    /// The counts that a run met by a duplicate, by the name of their invariant.
    duplicates: BTreeSet<String>,
}

impl Seen {
    /// A count that describes a duplicate is the worst case. The runs that escape the bug do not refute it.
    fn excuses(&self, finding: &Finding) -> bool {
        detail(finding, "clause") == Some(FEWER)
            && detail(finding, "invariant").is_some_and(|name| self.duplicates.contains(name))
    }
}

struct Plain {
    scenario: Scenario,
    recording: Recording,
    output: String,
    unfired: Vec<usize>,
}

impl Plain {
    fn witness(&self, finding: Finding) -> Witness {
        let (scenario, recording, output) = (self.scenario.clone(), self.recording.clone(), self.output.clone());
        Witness { finding, scenario, recording, output, scenarios: 1, is_confirmed: None, is_allowed: false }
    }
}

/// Looks at each outcome on its way to the search, whose conclusion does not say what came together in one run.
struct Observer<'a> {
    runner: &'a mut dyn Runner,
    case: &'a Case,
    in_flight: VecDeque<Request>,
    seen: Seen,
}

impl Observer<'_> {
    fn observe(&mut self, scenario: Scenario, known: &[(Code, String)], outcome: &Outcome) {
        let (case, seen) = (self.case, &mut self.seen);
        let has_run = matches!(outcome.stop, None | Some(Stop::Hang(_)));
        let is_a_steps =
            |group: &str| case.check_named(group.rsplit_once(": ").map_or(group, |(name, _)| name)).is_some();
        let repeated = outcome.repeated.iter().map(|position| known[*position].clone());
        let mut findings: Vec<_> = outcome.findings.iter().map(Finding::key).chain(repeated).collect();
        findings.retain(|(_, group)| case.check_named(group).is_none() && !is_a_steps(group));
        seen.codes.extend(findings.iter().map(|(code, _)| code));
        seen.has_ended |= outcome.clauses.iter().any(|(name, ..)| case.check_named(name).is_some());

        for (_, step) in
            case.parts.checks.iter().filter(|(check, _)| matches!(check, Check::Count(Counted::Effects, _)))
        {
            let name = invariant_name(step);
            let is_met = outcome.clauses.iter().any(|(invariant, clause, _)| *invariant == name && clause == EXACT);
            let is_duplicate = |(code, path): &(Code, String)| {
                *code == Code::DuplicateWrite
                    && Counted::Effects
                        .sites(step.arg(0))
                        .is_ok_and(|sites| sites.iter().any(|site| site.path == *path))
            };
            if is_met && findings.iter().any(is_duplicate) {
                seen.duplicates.insert(name);
            }
        }
        if let (None, Some(recording), true) = (&seen.plain, &outcome.recording, has_run) {
            let (recording, output, unfired) = (recording.clone(), outcome.output.clone(), outcome.unfired.clone());
            seen.plain = Some(Plain { scenario, recording, output, unfired });
        }
    }
}

impl Runner for Observer<'_> {
    fn window(&self) -> usize {
        self.runner.window()
    }

    fn set_baseline(&mut self, baseline: &Recording) {
        self.runner.set_baseline(baseline);
    }

    fn set_time_limit(&mut self, limit: Duration) {
        self.runner.set_time_limit(limit);
    }

    fn submit(&mut self, request: Request) {
        self.in_flight.push_back(request.clone());
        self.runner.submit(request);
    }

    fn collect(&mut self) -> Outcome {
        let mut outcome = self.runner.collect();
        self.seen.has_trouble |= !outcome.invalid.is_empty()
            || !matches!(outcome.stop, None | Some(Stop::Hang(_)))
            || outcome.obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::HookFailed(_)));
        let Some(Request { work: Work::Play(scenario), known, .. }) = self.in_flight.pop_front() else {
            return outcome;
        };
        if scenario.steps.is_empty() && !self.case.parts.pins.is_empty() {
            // This is not the run that the case describes. All that matters is whether it can be compared with.
            outcome.findings.retain(|finding| {
                matches!(finding.code, Code::Hang | Code::Aborted) || finding.details.contains_key("baseline")
            });
        } else {
            self.observe(scenario, &known.unwrap_or_default(), &outcome);
        }
        outcome
    }

    fn show_progress(&mut self, done: u64, planned: u64) {
        self.runner.show_progress(done, planned);
    }
}
