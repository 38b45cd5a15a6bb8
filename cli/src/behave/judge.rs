//! Searches a case, and decides from its `Then` steps whether it passes.
//!
//! A finding fails a case only where a step says so. The others stay in the report, as allowed.

use std::time::Instant;

use retrial::__engine::registry::Registry;

use super::builtin::Counted;
use super::observer::{Observer, Plain, Seen};
use super::stage::{FEWER, invariant_name};
use super::{Case, Written, listed};
use crate::launch::Rerun;
use crate::model::{
    Booking, Code, Detail, FaultKind, Finding, Key, Ledger, Operation, Recording, Severity, Side, Subject,
};
use crate::report::Entry;
use crate::search::{Conclusion, GIVING_UP, Plan, Remark, Runner, Safety, Withdrawal, Witness};

impl Case {
    /// Runs it, unless a tag says not to. `own` is the plan that `test` would have for its target.
    pub fn run(&self, own: Plan, runner: &mut dyn Runner, rerun: Rerun) -> Entry {
        let (started, mut plan, mut xfail) = (Instant::now(), self.plan(own), self.marks.xfail.clone());
        let mut conclusion = match &self.marks.skipped {
            Some(reason) => Conclusion { skipped: Some(Remark::plain(reason)), ..Conclusion::default() },
            None => loop {
                let mut observer = Observer::new(runner, &self.parts);
                let mut conclusion =
                    crate::search::search(self.target.options, Registry::get().sites.clone(), &plan, &mut observer);
                let seen = observer.seen;
                let missed = seen.plain.as_ref().map(|plain| self.missed_steps(plain)).unwrap_or_default();
                if !missed.is_empty() && xfail.take().is_some() {
                    conclusion.notes.push(Remark::plain("`@xfail` does not excuse a step that did not happen"));
                }
                let is_settled = self.judge(&mut conclusion, &seen, missed);
                if is_settled || plan.keep_going {
                    break conclusion;
                }
                // The search ended at its first errors, which were ones that this case expects or ignores.
                plan.keep_going = true;
            },
        };
        conclusion.notes.extend(self.marks.warnings.iter().map(Remark::plain));
        Entry {
            name: self.name.clone(),
            location: self.location.clone(),
            xfail,
            target: self.target,
            plan,
            conclusion,
            elapsed: started.elapsed(),
            behaviour: Some(rerun),
        }
    }

    /// A failure for each fault or delivery that did not happen as its step says.
    fn missed_steps(&self, plain: &Plain) -> Vec<Finding> {
        let mut failures = Vec::new();
        for (position, (pin, step)) in self.parts.pins.iter().enumerate() {
            if plain.unfired.contains(&position) {
                failures.push(failure(step, format!("`{step}` never fired")).help(why_unfired(pin)));
            } else if let Some(namesake) = namesake_hit(pin, step, &plain.recording) {
                let message = format!("`{step}` fell on `{}`, which has the same name", namesake.site.path);
                failures.push(
                    failure(step, message).help(
                        "their calls are counted together: pick one with `on call N`, or give a site a `name = ..`",
                    ),
                );
            }
        }
        let has_come = |message| plain.recording.deliveries.iter().any(|delivery| delivery.message == message);
        for delivery in self.parts.deliveries.iter().filter(|delivery| delivery.fault.is_none()) {
            // If not even the first one came, the search says why.
            if delivery.message > 1 && !has_come(delivery.message) {
                let message = format!("`{}` never happened", delivery.step);
                failures.push(failure(&delivery.step, message).help("check that the target has this message"));
            }
        }
        failures
    }

    /// Makes the verdict of `conclusion` this case's. False if a deeper search could change it.
    fn judge(&self, conclusion: &mut Conclusion, seen: &Seen, mut missed: Vec<Finding>) -> bool {
        conclusion.invariants.retain(|name, _| self.parts.check_named(name).is_none());
        let Some(plain) = &seen.plain else {
            // It never came to this case's own run, and the search says why.
            conclusion.witnesses.iter_mut().for_each(|witness| self.relocate(&mut witness.finding, None));
            return true;
        };
        // A target with no write is skipped for having nothing to check, and a case always has something.
        conclusion.skipped = None;
        if !plain.unfired.is_empty() {
            // The search gave up at the plain run, with a doubt that `missed` tells better, and did not count it.
            for (pin, _) in plain.unfired.iter().map(|position| &self.parts.pins[*position]) {
                conclusion.doubts.retain(|doubt| !doubt.message.starts_with(&format!("`{pin}`")));
            }
            conclusion.witnesses.retain(|witness| witness.scenario == plain.scenario);
            conclusion.scenarios = conclusion.scenarios.max(2);
            conclusion.depth = plain.scenario.faults();
        }
        conclusion.witnesses.retain(|witness| !seen.excuses(&witness.finding));
        conclusion.witnesses.iter_mut().for_each(|witness| self.weigh(witness));
        missed.extend(self.failures_after_streak(conclusion));

        let is_cut_short = conclusion.stopped_early && conclusion.baseline_succeeded();
        let is_final = |witness: &Witness| {
            witness.is_fatal() && witness.finding.breach.as_ref().is_none_or(|it| it.clause != FEWER)
        };
        let has_failed = !missed.is_empty() || conclusion.witnesses.iter().any(is_final);
        let unreported = self.unreported(conclusion, seen);
        let is_all_shown = self.parts.expectations() == self.parts.reports.len() && unreported.is_empty();
        // What has been shown stands, however little else was searched.
        if (is_all_shown || self.expects_only_doubt(conclusion)) && !seen.has_trouble {
            conclusion.doubts.clear();
        }
        self.doubt_counts_of_wrappers(conclusion, plain);

        let mut failures = missed;
        if failures.is_empty() && conclusion.doubts.is_empty() {
            for step in unreported.into_iter().filter(|_| !is_cut_short) {
                let message = format!("`{step}` does not hold: the findings are {}", listed(&seen.codes));
                failures.push(failure(step, message));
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

    /// The steps `the run reports ..` whose finding no run has shown.
    fn unreported(&self, conclusion: &Conclusion, seen: &Seen) -> Vec<&Written> {
        let is_reported = |code: Code| {
            let stands = conclusion.witnesses.iter().any(|witness| witness.finding.code == code);
            match code {
                // These come of comparing runs, so no one run need have them.
                Code::Nondeterministic | Code::NotSearched => stands,
                // The search withdraws what rests on a baseline that drifts. Of one that fails, it drops the warnings.
                _ => seen.codes.contains(&code) && (stands || !conclusion.baseline_succeeded()),
            }
        };
        self.parts.reports.iter().filter(|(code, _)| !is_reported(*code)).map(|(_, step)| step).collect()
    }

    /// Whether the one doubt is that the run with no fault does not succeed, and that is the very thing expected.
    fn expects_only_doubt(&self, conclusion: &Conclusion) -> bool {
        let is_ending = |code| matches!(code, Code::Hang | Code::Aborted | Code::NeverAcknowledged | Code::Panic);
        self.parts.reports.iter().any(|(code, _)| is_ending(*code))
            && !self.parts.searches
            && !conclusion.baseline_succeeded()
            && conclusion.doubts.len() == 1
    }

    /// A write that only wraps another never takes effect, so its count is 0 whatever the target does.
    fn doubt_counts_of_wrappers(&self, conclusion: &mut Conclusion, plain: &Plain) {
        for step in self.parts.effect_counts() {
            let name = &step.args[0];
            if conclusion.baseline.iter().chain([&plain.recording]).any(|recording| only_wraps(name, recording)) {
                let message = format!("{}: `{name}` calls another write, so it has no effects to count", step.location);
                conclusion.doubts.push(Remark::new(message, "count those of the inner write, or say `is called`"));
                let invariant = invariant_name(step);
                conclusion.witnesses.retain(|witness| witness.finding.invariant() != Some(&invariant));
            }
        }
    }

    /// Decides whether a finding fails this case, and if so, points it at the step that it breaks.
    fn weigh(&self, witness: &mut Witness) {
        let (severity, finding) = (witness.severity(), &mut witness.finding);
        if let Some(step) = finding.invariant().and_then(|name| self.parts.check_named(name)) {
            let error = finding.breach.as_ref().map_or("", |breach| &breach.error);
            let message = format!("`{step}` does not hold: {}", error.lines().next().unwrap_or_default());
            let Finding { message, location, details, .. } = failure(step, message);
            (finding.message, finding.location, witness.is_allowed) = (message, location, false);
            finding.details.extend(details);
        } else if severity != Severity::Warning {
            let is_expected = self.parts.reports.iter().any(|(code, _)| *code == finding.code);
            // A condition may stand for a step that fails only where that is not met.
            let stood_for = finding.stands_for.iter().find_map(|(key, _)| self.check_of(key)).filter(|_| !is_expected);
            let broken = stood_for.or(self.parts.safe.as_ref()).filter(|_| !witness.is_allowed);
            // No step can be checked on a run that did not end, whatever the target allows.
            let voids_run = matches!(finding.code, Code::Hang | Code::Aborted) && !is_expected;
            witness.is_allowed = broken.is_none() && !voids_run;
            if !witness.is_allowed && severity == Severity::Error {
                self.relocate(finding, broken);
            }
        }
    }

    /// The `Then` step whose failure has this key.
    fn check_of(&self, (_, subject): &Key) -> Option<&Written> {
        if let Subject::Clause(name, _) = subject { self.parts.check_named(name) } else { None }
    }

    /// The steps that have failed after a streak that the case itself pins. It expects them to hold all the same.
    fn failures_after_streak(&self, conclusion: &mut Conclusion) -> Vec<Finding> {
        let has_streak = self.parts.pins.iter().any(|(pin, _)| pin.kind == FaultKind::Streak);
        let is_due = |it: &mut Withdrawal| has_streak && it.reason == GIVING_UP && self.check_of(&it.key).is_some();
        let steps = conclusion.withdrawals.extract_if(.., is_due).filter_map(|it| self.check_of(&it.key));
        steps.map(|step| failure(step, format!("`{step}` does not hold once the retries have run out"))).collect()
    }

    fn relocate(&self, finding: &mut Finding, step: Option<&Written>) {
        let site = finding.location.replace(step.map_or(&self.location, |step| &step.location).clone());
        finding.notes.extend(site.map(|site| format!("the site is at {site}")));
        if let Some(step) = step {
            finding.notes.insert(0, format!("so `{step}` does not hold"));
            finding.details.extend(failure(step, String::new()).details);
        }
    }
}

/// A step that failed.
fn failure(step: &Written, message: String) -> Finding {
    let finding = Finding::new(Code::InvariantViolated, message).detail("step", &step.to_string());
    Finding {
        subject: Subject::Clause(invariant_name(step), String::new()),
        location: Some(step.location.clone()),
        ..finding
    }
}

/// A fault goes by a site's name. So one that `step` gave a longer path for can fall on a call of another site.
fn namesake_hit<'a>(pin: &crate::model::Step, step: &Written, recording: &'a Recording) -> Option<&'a Operation> {
    let path = step.args.first().filter(|path| crate::model::path_ends_with(path, &pin.place))?;
    recording.operations.iter().find(|call| {
        call.site.name == pin.place
            && (pin.first..=pin.last).contains(&call.occurrence)
            && call.suffered(pin.kind)
            && !call.site.is_called(path)
    })
}

/// Whether the writes that go by `name` were called, and each call only wrapped another write.
fn only_wraps(name: &str, recording: &Recording) -> bool {
    let (sites, ledger) = (Counted::Effects.sites(name).unwrap_or_default(), Ledger::of(recording));
    let calls = recording.operations.iter().enumerate();
    let mut calls = calls.filter(|(_, call)| sites.iter().any(|site| site.path == call.site.path)).peekable();
    calls.peek().is_some() && calls.all(|(index, _)| ledger.booking(index) == Booking::Wrapper)
}

fn why_unfired(pin: &crate::model::Step) -> &'static str {
    match (pin.kind, &pin.detail) {
        (_, Detail::Label(_)) => "check the name that `choose` is given, and that this is one of its options",
        (FaultKind::Reorder | FaultKind::Overlap, _) => "check that the target has this message, and a later one",
        (FaultKind::Shutdown, _) => "check that the run comes to this call, and that the target has `shutdown = ..`",
        (FaultKind::BadStatus, _) => "check that the run comes to this call, and that it returns an HTTP response",
        (FaultKind::Outage, _) => "an outage begins at a delivery's first call of a site that can fail",
        (FaultKind::Race, _) => "check that another task or thread of the worker is at a site at the same time",
        (FaultKind::Crash, _) if matches!(pin.side, Side::During(_)) => {
            "check that the run comes to this write, and that its body makes more than one change to files"
        }
        (kind, _) if kind.is_about_message() => {
            "check that the target has this message. Only one that was acknowledged can be delivered once more"
        }
        (FaultKind::Refusal | FaultKind::Latency | FaultKind::StaleRead, _) => {
            "check that the run comes to this call, and that the site can have this fault"
        }
        _ => "check that the run comes to this call, and that the site is a write that can have this fault",
    }
}
