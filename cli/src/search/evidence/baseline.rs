//! Runs the baseline until it is known what in it is the same in every run.

use std::sync::Arc;
use std::time::Duration;

use super::{Evidence, RESET_STATE};
use crate::check::{Baseline, Fresh, has_tables};
use crate::model::{
    ANOTHER_DAY, Body, Code, Ending, FaultSet, Finding, Operation, Premise, Recording, Scenario, SiteKind, Variant,
    WallClock, Work,
};
use crate::search::{Outcome, Remark, RightRuns, Shown, Trial, Withdrawal};

const DRIFTED: &str = "the baseline does not repeat, so no comparison with it means anything";
const PANICKED: &str = "the baseline panics, so no run of it means anything";
const FRESH: &str = "it came of a value that is new in every run, or of the clock that was set back to find those";

impl Evidence<'_> {
    /// Runs the baseline three times, as the other scenarios can be compared with it only as far as it repeats.
    pub fn run_baseline(&mut self, wanted: FaultSet) -> Option<Outcome> {
        let scenario = Scenario::default();
        let mut first = self.play_alone(&scenario, wanted);
        let panic = first.outcome.recording.as_deref().and_then(first_panic);
        self.set_aside(&mut first.findings, PANICKED, |_| panic.is_some());
        self.conclusion.baseline = first.outcome.recording.clone().filter(|_| first.outcome.has_run());
        let first = self.take(&scenario, first)?;
        let recording = first.recording.clone().filter(|_| !self.is_abandoned)?;
        self.fresh = if first.reliance.on_cutoff { Fresh::of_endless_run(&recording) } else { Fresh::default() };
        self.set_baseline(&recording);
        if panic.is_some() || !first.has_ended() || !self.conclusion.baseline_succeeded() {
            self.conclusion.witnesses.retain(|it| it.finding.is_error() || !it.finding.stands_for.is_empty());
            self.conclusion.output = first.output;
            self.conclusion.doubt(panic.unwrap_or_else(|| unacknowledged(&recording)));
            self.conclusion.stopped_early = true;
            return None;
        }
        failing_write(&recording).into_iter().for_each(|remark| self.conclusion.doubt(remark));
        // With no time left, nothing is going to be compared with it.
        if !self.is_late() {
            self.find_fresh(&recording)?;
        }
        if !self.is_late() {
            let second = self.play_alone(&scenario, FaultSet::NONE);
            let (goes_on, again) = (self.goes_on_after(&scenario, &second.outcome), second.outcome.recording.clone());
            self.has_baseline_held(second).then_some(()).and(goes_on)?;
            self.compare_runs(&scenario, &recording, &*again?);
        }
        Some(first)
    }

    fn set_baseline(&mut self, recording: &Recording) {
        self.runner.set_right_runs(Arc::new(RightRuns::new(Baseline::of(recording.clone(), self.fresh.clone()))));
    }

    /// Runs the baseline with other random numbers and at another time, to learn which values come of those. None if
    /// the end state does.
    fn find_fresh(&mut self, baseline: &Recording) -> Option<()> {
        let has_identities =
            baseline.operations.iter().any(|call| !call.identities().is_empty() || call.payload.is_some());
        if !has_identities && baseline.state.is_none() {
            return Some(());
        }
        // A column may hold only the date. But a store that keeps the real time could not follow to another one.
        let has_one_clock = self.conclusion.premises.iter().all(|(premise, _)| *premise != Premise::OtherClock);
        let wall_clock = match baseline.state.as_ref().is_some_and(has_tables) && has_one_clock {
            true => WallClock::Later(ANOTHER_DAY),
            false => WallClock::Behind(Duration::from_secs(2 + (self.slowest * 3).as_secs())),
        };
        let variant = Variant { wall_clock, ..Variant::default() };
        let scenario = Scenario::default().in_variant(variant);
        let mut other = self.run_alone(Work::Play(scenario.clone()), FaultSet::NONE, self.plan.seed ^ 1);
        let is_second_effect =
            |it: &Finding| matches!(it.code, Code::DuplicateWrite | Code::KeyReused) && !it.is_relative();
        self.set_aside(&mut other.findings, FRESH, |it| !is_second_effect(it));
        self.take_new_findings(&scenario, other.findings);
        let Some(other) = other.outcome.recording.as_ref().filter(|_| other.outcome.has_ended()) else {
            return Some(());
        };
        let fresh = self.fresh.and_between(baseline, other);
        if !fresh.is_same_state(baseline, other, self.options) {
            let help = "leave ids, timestamps and the order of a `HashSet` out of what `state` gives, and reset files, \
                        databases and servers in `setup` or `teardown`";
            self.conclusion.doubt(Remark::new("the end state differs between two runs with no fault", help));
            return None;
        }
        if std::mem::replace(&mut self.fresh, fresh) != self.fresh {
            self.set_baseline(baseline);
        }
        Some(())
    }

    /// Takes in a later run with no fault, and gives whether it had the baseline's effects.
    pub(super) fn has_baseline_held(&mut self, mut again: Trial) -> bool {
        let is_unacknowledged = again.outcome.recording.as_ref().is_some_and(|it| it.unacknowledged().next().is_some());
        let has_other_effects = again.findings.iter().any(|it| it.finding.is_relative() && it.finding.is_error());
        let has_drifted = again.outcome.stop.is_none() && (is_unacknowledged || has_other_effects);
        if has_drifted {
            self.conclusion
                .doubt(Remark::new("a later run with no fault had other effects than the first", RESET_STATE));
            // What leaked into this run may be all that is wrong with it.
            self.set_aside(&mut again.findings, DRIFTED, |_| true);
            for witness in self.conclusion.witnesses.extract_if(.., |it| it.finding.is_relative()).collect::<Vec<_>>() {
                self.note_set_aside(&witness.finding, &witness.recording.scenario, DRIFTED);
            }
        }
        self.take_new_findings(&Scenario::default(), again.findings);
        !has_drifted
    }

    /// Takes the findings that `is_void` picks out of `findings`, for this reason.
    fn set_aside(&mut self, findings: &mut Vec<Shown>, reason: &'static str, is_void: impl Fn(&Finding) -> bool) {
        for Shown { finding, recording, .. } in findings.extract_if(.., |it| is_void(&it.finding)) {
            self.note_set_aside(&finding, recording.as_ref().map_or("baseline", |it| &it.scenario), reason);
        }
    }

    fn note_set_aside(&mut self, finding: &Finding, scenario: &str, reason: &'static str) {
        let own = Withdrawal::of(finding, scenario, reason);
        for (key, message) in finding.stands_for.iter().cloned() {
            self.conclusion.withdraw(Withdrawal { key, message, ..own.clone() });
        }
        if finding.is_error() {
            self.conclusion.withdraw(own);
        }
    }
}

/// A write that never works, and that the search therefore cannot hold the target to.
fn failing_write(baseline: &Recording) -> Option<Remark> {
    let writes = || baseline.operations.iter().filter(|call| call.site.kind == SiteKind::Write);
    let is_hopeless = |call: &&Operation| {
        call.error.is_some()
            && !call.site.is_incidental()
            && !writes().any(|other| other.site.effect == call.site.effect && other.body != Body::Declined)
    };
    let call = writes().find(is_hopeless)?;
    let message =
        format!("`{}` fails even with no fault, so it never takes effect: {}", call.site.name, call.error.as_ref()?);
    Some(Remark::new(
        message,
        "make the fake or test server behind it work. If failing is the point, declare `may_repeat, may_skip`",
    ))
}

/// A panic with no fault mostly comes of the test's own fixture, so what follows from it says nothing about the target.
fn first_panic(baseline: &Recording) -> Option<Remark> {
    baseline.deliveries.iter().find_map(|delivery| {
        let Some(Ending::Panicked(panic)) = delivery.ending() else { return None };
        Some(Remark::new(
            format!("even with no fault, the delivery of message {} panicked with `{panic}`", delivery.message),
            "the target must succeed when nothing goes wrong. If its fixture keeps thread-locals, set them in `boot` and say \
             `runtime = \"current_thread\"`",
        ))
    })
}

/// Why a baseline that did not succeed leaves no verdict.
fn unacknowledged(baseline: &Recording) -> Remark {
    let Some(message) = baseline.unacknowledged().next() else {
        return match baseline.messages {
            0 => Remark::new("no message was delivered", "`messages` must yield at least one"),
            _ => Remark::plain("the run with no fault did not end"),
        };
    };
    let cause = match baseline.last_ending(message) {
        Some(Ending::Failed(error)) => format!(": it failed with `{error}`"),
        Some(_) => String::new(),
        None => return Remark::plain(format!("even with no fault, the delivery of message {message} did not end")),
    };
    Remark::new(
        format!("even with no fault, the baseline leaves message {message} unacknowledged{cause}"),
        "the target must succeed when nothing goes wrong; a deliberate rejection acknowledges its message too",
    )
}
