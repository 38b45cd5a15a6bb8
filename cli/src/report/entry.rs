//! One search and what came of it, in the words that every form of the report shares.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::story::{Row, tell};
use crate::arguments::own_faults;
use crate::back_end;
use crate::console::{self, counted};
use crate::error::Exit;
use crate::launch::{Launch, Rerun};
use crate::model::{Code, FaultKind, Location, Target};
use crate::search::{Conclusion, MAX_PREEMPTIONS, Plan, Remark, Runner, Safety, Standing, Witness};

const MAX_NOTES: usize = 20;

/// One search, and what came of it.
pub(crate) struct Entry {
    /// What the report calls it.
    pub name: String,
    pub location: Location,
    /// Why it is expected to be unsafe.
    pub xfail: Option<String>,
    pub target: &'static Target,
    pub plan: Plan,
    pub conclusion: Conclusion,
    pub elapsed: Duration,
    /// For a Gherkin scenario, the way to run it again.
    pub behaviour: Option<Rerun>,
}

/// Whether an entry met its expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Safe,
    /// Safe on a condition, which with `strict = false` is enough.
    SafeIf,
    /// Safe only on a condition, which fails it.
    Unsettled,
    Unsafe,
    /// Unsafe, as its `xfail` says.
    ExpectedUnsafe,
    /// Safe in spite of its `xfail`.
    UnexpectedlySafe,
    NoVerdict,
    Skipped,
}

impl Status {
    pub const ALL: [Self; 8] = [
        Self::Safe,
        Self::SafeIf,
        Self::Unsettled,
        Self::Unsafe,
        Self::ExpectedUnsafe,
        Self::UnexpectedlySafe,
        Self::NoVerdict,
        Self::Skipped,
    ];

    /// The words after a number of entries.
    pub fn in_tally(self, is_behaviour: bool) -> &'static str {
        self.words(is_behaviour).1
    }

    /// A Gherkin scenario may expect a bug, so its passing is not called safe.
    fn words(self, is_behaviour: bool) -> (&'static str, &'static str) {
        match self {
            Self::Safe if is_behaviour => ("PASS", "passed"),
            Self::SafeIf if is_behaviour => ("PASS IF", "passed on a condition"),
            Self::Unsafe if is_behaviour => ("FAIL", "failed"),
            Self::ExpectedUnsafe if is_behaviour => ("XFAIL", "failed as expected"),
            Self::UnexpectedlySafe if is_behaviour => ("XPASS", "passed unexpectedly"),
            Self::Safe => ("SAFE", "safe"),
            Self::SafeIf => ("SAFE IF", "safe on a condition"),
            Self::Unsettled => ("SAFE IF", "with a condition to settle"),
            Self::Unsafe => ("UNSAFE", "unsafe"),
            Self::ExpectedUnsafe => ("UNSAFE", "unsafe as expected"),
            Self::UnexpectedlySafe => ("XPASS", "unexpectedly safe"),
            Self::NoVerdict => ("NO VERDICT", "with no verdict"),
            Self::Skipped => ("SKIPPED", "skipped"),
        }
    }

    /// What it makes of the exit code. A skipped entry has no say.
    pub fn exit(self) -> Option<Exit> {
        match self {
            Self::Safe | Self::SafeIf | Self::ExpectedUnsafe => Some(Exit::Safe),
            Self::Unsettled | Self::Unsafe | Self::UnexpectedlySafe => Some(Exit::Unsafe),
            Self::NoVerdict => Some(Exit::NoVerdict),
            Self::Skipped => None,
        }
    }
}

impl Entry {
    pub fn search(target: &'static Target, plan: Plan, runner: &mut dyn Runner) -> Self {
        let started = Instant::now();
        let conclusion = crate::search::search(target.options, back_end::current().sites().clone(), &plan, runner);
        // That the one scenario which a flag picked is safe says nothing against an `xfail`.
        let is_picked = !plan.interleaves || plan.max_faults == 0 && target.options.max_faults > 0;
        let xfail = target.options.xfail.filter(|_| !is_picked || conclusion.safety() == Safety::Unsafe);
        Self {
            name: target.path.clone(),
            location: target.location.clone(),
            xfail: xfail.map(str::to_owned),
            target,
            plan,
            conclusion,
            elapsed: started.elapsed(),
            behaviour: None,
        }
    }

    pub fn status(&self) -> Status {
        match (self.conclusion.safety(), self.xfail.is_some()) {
            (Safety::Safe, false) if self.conclusion.conditions().next().is_some() => Status::SafeIf,
            (Safety::Safe, false) => Status::Safe,
            (Safety::Safe, true) => Status::UnexpectedlySafe,
            // A Gherkin step that does not hold has failed, whatever the reason.
            (Safety::Unsafe, false) if !self.conclusion.has_bug() && self.behaviour.is_none() => Status::Unsettled,
            (Safety::Unsafe, false) => Status::Unsafe,
            (Safety::Unsafe, true) => Status::ExpectedUnsafe,
            (Safety::NoVerdict, _) => Status::NoVerdict,
            (Safety::Skipped, _) => Status::Skipped,
        }
    }

    /// The word in front of it.
    pub fn heading(&self) -> &'static str {
        match self.status() {
            Status::ExpectedUnsafe if !self.conclusion.has_bug() && self.behaviour.is_none() => "SAFE IF",
            status => status.words(self.behaviour.is_some()).0,
        }
    }

    /// The findings, errors first.
    pub fn witnesses(&self) -> Vec<&Witness> {
        let mut witnesses: Vec<_> = self.conclusion.witnesses.iter().collect();
        witnesses.sort_by_key(|witness| (!witness.is_fatal(), witness.finding.severity, witness.scenario.faults()));
        witnesses
    }

    /// How often each kind of fault fired.
    pub fn faults_fired(&self) -> Vec<(FaultKind, u64)> {
        let total =
            |kind| self.conclusion.fired.iter().filter(|((_, fired), _)| *fired == kind).map(|(_, count)| count).sum();
        let kinds = FaultKind::ALL.iter().filter(|kind| !kind.is_preemption());
        kinds.map(|kind| (*kind, total(*kind))).filter(|(_, count)| *count > 0).collect()
    }

    /// Whether every scenario within the bounds ran to its end.
    pub fn is_complete(&self) -> bool {
        let Conclusion { scenarios, left_out, cut_short, stopped_early, ref doubts, .. } = self.conclusion;
        scenarios > 0 && left_out + cut_short == 0 && !stopped_early && doubts.is_empty()
    }

    /// What was searched, in one sentence.
    pub fn coverage(&self) -> String {
        let Self { plan, conclusion, .. } = self;
        let bound = counted(if conclusion.stopped_early { conclusion.depth } else { plan.max_faults }, "fault");
        let races = conclusion.fired.keys().any(|(_, kind)| *kind == FaultKind::Switch);
        let bound = format!(
            "up to {bound}{}",
            if races { format!(" and {MAX_PREEMPTIONS} preemptions") } else { String::new() }
        );
        let has_races = conclusion.fired.keys().any(|(_, kind)| *kind == FaultKind::Race);
        let known = conclusion.scenarios + conclusion.left_out;
        let mut text = match () {
            () if conclusion.scenarios == 0 => "nothing".to_owned(),
            () if plan.max_faults == 0 && plan.root.steps.is_empty() && conclusion.depth > 0 => {
                "only the baseline and the target's own `scenarios`".to_owned()
            }
            () if conclusion.depth == 0 && has_races && plan.races => {
                "only the baseline and the races within its worker, with no fault".to_owned()
            }
            () if conclusion.depth == 0 && !has_races => "only the baseline, with no fault".to_owned(),
            () if plan.max_faults == 0 && !plan.interleaves => format!("only the baseline and `{}`", plan.root),
            () if plan.max_faults == 0 && !plan.root.steps.is_empty() && self.is_complete() => {
                format!("the baseline and every schedule of `{}`, up to {MAX_PREEMPTIONS} preemptions", plan.root)
            }
            () if !conclusion.doubts.is_empty() => format!("incomplete, {bound}"),
            () if conclusion.left_out + conclusion.cut_short == 0 => format!("complete, {bound}"),
            () if !conclusion.is_sampled => {
                let unfinished = counted(conclusion.left_out + conclusion.cut_short, "scenario");
                format!("incomplete, {bound}; {unfinished} hung, were like one that hung, or did not go as planned")
            }
            () => format!(
                "sampled {} of at least {} ({}%), {bound}, with seed {}; `--max-scenarios all` runs the rest",
                indicatif::HumanCount(conclusion.scenarios),
                counted(known, "scenario"),
                conclusion.scenarios * 100 / known,
                plan.seed
            ),
        };
        if conclusion.has_timed_out {
            text += &format!("; the time ran out after {}", counted(conclusion.runs, "run"));
        }
        if let Some(scenarios) = conclusion.timed_out_at {
            text += &format!(", and `--max-scenarios {scenarios}` repeats them");
        }
        if let (shard, shards @ 2..) = plan.shard {
            text += &format!(", for shard {} of {shards}", shard + 1);
        }
        if conclusion.stopped_early && conclusion.has_bug() && conclusion.baseline_succeeded() {
            text += "; `--keep-going` searches on after an error";
        }
        text
    }

    /// What was not run for being equivalent to what was. It is of no interest beside an error.
    pub(super) fn pruning(&self) -> Option<String> {
        let subjects: Vec<_> = self.conclusion.pruned.iter().map(|rule| rule.subject()).collect();
        let is_shown = !subjects.is_empty() && !self.conclusion.has_bug() && self.conclusion.doubts.is_empty();
        is_shown.then(|| format!("{}; `--exhaustive` runs them", subjects.join(", ")))
    }

    /// The number of findings and scenarios, and the time taken.
    pub(super) fn figures(&self) -> String {
        let conditions = self.conclusion.conditions().count();
        let findings = counts(self.conclusion.witnesses.len() - conditions, conditions);
        format!("{findings}{}, {}", counted(self.conclusion.scenarios, "scenario"), console::elapsed(self.elapsed))
    }

    /// What stands in the way of passing, beside the findings.
    pub(super) fn obstacles(&self) -> Vec<Remark> {
        match (self.status(), &self.xfail) {
            (Status::UnexpectedlySafe, Some(reason)) if self.conclusion.conditions().next().is_some() => {
                let message = format!("it has a condition but no error, although it is marked `xfail`: {reason}");
                vec![Remark::new(
                    message,
                    "if the condition is the bug, remove `strict = false`, so that it fails the target",
                )]
            }
            (Status::UnexpectedlySafe, Some(reason)) => vec![Remark::new(
                format!("nothing went wrong, although it is marked `xfail`: {reason}"),
                if self.is_narrowed() {
                    "search it again with its own faults and bounds. If the bug is fixed, remove the `xfail`"
                } else {
                    "if the bug is fixed, remove the `xfail`"
                },
            )],
            (Status::NoVerdict, _) => self.doubts(),
            _ => Vec::new(),
        }
    }

    /// Whether flags left out some of what the target's own options would search.
    fn is_narrowed(&self) -> bool {
        let (plan, own) = (&self.plan, self.target.options);
        let dropped = own_faults(own).without(plan.faults);
        let is_less = !dropped.is_empty()
            || plan.max_faults < own.max_faults
            || plan.max_scenarios < own.max_scenarios
            || self.conclusion.has_timed_out;
        is_less && self.behaviour.is_none()
    }

    /// The doubts, with those that have one remedy told as one: a single leak keeps every fault from firing.
    fn doubts(&self) -> Vec<Remark> {
        let alike = self.conclusion.doubts.chunk_by(|a, b| a.help.is_some() && a.help == b.help);
        let told = alike.flat_map(|doubts| match doubts {
            [first, rest @ ..] if rest.len() > 2 => {
                vec![Remark {
                    message: format!("{} (and {} more like it)", first.message, rest.len()),
                    ..first.clone()
                }]
            }
            few => few.to_vec(),
        });
        told.collect()
    }

    /// The labelled lines under the verdict.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let (status, conclusion) = (self.status(), &self.conclusion);
        let (mut facts, doubts) = (Vec::new(), self.doubts());
        let mut remarks: Vec<(&str, &Remark)> = Vec::new();
        if let (Status::ExpectedUnsafe, Some(reason)) = (status, &self.xfail) {
            facts.push(("xfail", reason.clone()));
        }
        if status == Status::Skipped {
            remarks.extend(conclusion.skipped.iter().map(|why| ("reason", why)));
        } else if conclusion.scenarios > 0 {
            facts.push(("searched", self.coverage()));
            facts.extend(self.pruning().map(|pruning| ("pruned", pruning)));
            let fired: Vec<&str> = self.faults_fired().into_iter().map(|(kind, _)| kind.name()).collect();
            facts.extend((!fired.is_empty()).then(|| ("faults", fired.join(", "))));
            let invariants = conclusion.invariants.iter();
            facts.extend(invariants.map(|(name, clauses)| ("invariant", format!("{name}: {}", standings(clauses)))));
            let overruled = conclusion.withdrawals.iter().filter(|withdrawal| withdrawal.is_overruled);
            facts.extend(
                overruled.map(|it| ("withdrawn", format!("{}, in `{}`: {}", it.message, it.scenario, it.reason))),
            );
            remarks.extend(conclusion.notes.iter().map(|note| ("note", note)));
        }
        if status != Status::NoVerdict {
            remarks.extend(doubts.iter().map(|doubt| ("note", doubt)));
        }
        for (label, remark) in remarks {
            facts.push((label, remark.message.clone()));
            facts.extend(remark.help.map(|help| ("help", help.to_owned())));
        }
        facts
    }

    /// What the verdict rests on, a clause for each line. Nothing rests on a search that has no verdict.
    pub(super) fn assumes(&self) -> Vec<String> {
        let has_verdict = matches!(self.conclusion.safety(), Safety::Safe | Safety::Unsafe);
        if has_verdict { self.conclusion.assumes() } else { Vec::new() }
    }

    pub fn rerun(&self, witness: &Witness, launch: &Launch) -> String {
        match &self.behaviour {
            Some(rerun) => launch.spell(rerun),
            None => {
                let needs_flag = witness.is_fatal() && !witness.finding.is_error() && !self.target.options.strict;
                let (scenario, seed) = (witness.scenario_text(), witness.seed().unwrap_or(self.plan.seed));
                let time_limit = Some(self.plan.time_limit).filter(|limit| *limit != self.target.options.timeout);
                launch.rerun(&self.target.path, scenario.as_deref(), seed, time_limit, needs_flag)
            }
        }
    }
}

/// Such as "2 findings, 1 condition, ", to stand before another figure.
pub(super) fn counts(findings: usize, conditions: usize) -> String {
    let counts = [(findings, "finding"), (conditions, "condition")].into_iter().filter(|(count, _)| *count > 0);
    counts.map(|(count, noun)| counted(count, noun) + ", ").collect()
}

/// Such as "fail (cap); pass (backoff, jitter)".
fn standings(clauses: &BTreeMap<String, Standing>) -> String {
    if clauses.is_empty() {
        return "not exercised".to_owned();
    }
    let groups = [(Standing::Fail, "fail"), (Standing::Pass, "pass"), (Standing::NotExercised, "not exercised")];
    let parts = groups.into_iter().filter_map(|(standing, word)| {
        let names: Vec<&str> =
            clauses.iter().filter(|(_, rated)| **rated == standing).map(|(clause, _)| clause.as_str()).collect();
        match names.as_slice() {
            [] => None,
            [""] => Some(word.to_owned()),
            names => Some(format!("{word} ({})", names.join(", "))),
        }
    });
    parts.collect::<Vec<_>>().join("; ")
}

/// The word in front of a finding.
pub(super) fn grade(witness: &Witness) -> &'static str {
    if witness.is_allowed { "allowed" } else { witness.finding.severity.name() }
}

/// The run that a finding is told by. What was not searched has none.
pub(super) fn story_of(witness: &Witness) -> Vec<Row> {
    if witness.finding.code == Code::NotSearched {
        Vec::new()
    } else {
        tell(&witness.recording, &witness.finding.calls)
    }
}

/// What there is to say under a finding's story.
pub(super) fn notes(witness: &Witness) -> impl Iterator<Item = &str> {
    const MORE: &str = "there are more notes, which `--json` has";
    const UNCONFIRMED: &str =
        "this did not come back when the scenario was run again, so it is not reproducible at will";
    let notes = &witness.finding.notes;
    let shown = notes.iter().map(String::as_str).take(MAX_NOTES).chain((notes.len() > MAX_NOTES).then_some(MORE));
    shown.chain((witness.is_confirmed == Some(false)).then_some(UNCONFIRMED))
}
