//! Reports: what the searches found, and its forms for people and for programs.

mod html;
mod json;
mod junit;
mod matrix;
mod story;
pub(crate) mod terminal;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use retrial::__engine::{
    self as engine, Conclusion, FaultKind, Location, MAX_PREEMPTIONS, Plan, Registry, Remark, Runner, Safety, Site,
    Standing, Target, Witness,
};

use crate::arguments::Outputs;
use crate::console::{self, counted};
use crate::error::{Exit, Result};
use crate::launch::{Launch, Rerun};
use crate::{files, isolation};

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
    Unsafe,
    /// Unsafe, as its `xfail` says.
    ExpectedUnsafe,
    /// Safe in spite of its `xfail`.
    UnexpectedlySafe,
    NoVerdict,
    Skipped,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Safe, Self::Unsafe, Self::ExpectedUnsafe, Self::UnexpectedlySafe, Self::NoVerdict, Self::Skipped];

    /// The word in front of an entry, and the words for it in a summary.
    /// A Gherkin scenario may expect a bug, so its passing is not called safe.
    pub fn words(self, is_behaviour: bool) -> (&'static str, &'static str) {
        match self {
            Self::Safe if is_behaviour => ("PASS", "passed"),
            Self::Unsafe if is_behaviour => ("FAIL", "failed"),
            Self::ExpectedUnsafe if is_behaviour => ("XFAIL", "failed as expected"),
            Self::UnexpectedlySafe if is_behaviour => ("XPASS", "passed unexpectedly"),
            Self::Safe => ("SAFE", "safe"),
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
            Self::Safe | Self::ExpectedUnsafe => Some(Exit::Safe),
            Self::Unsafe | Self::UnexpectedlySafe => Some(Exit::Unsafe),
            Self::NoVerdict => Some(Exit::NoVerdict),
            Self::Skipped => None,
        }
    }
}

impl Entry {
    pub fn search(target: &'static Target, plan: Plan, runner: &mut dyn Runner) -> Self {
        let started = Instant::now();
        let conclusion = engine::search(target, &plan, runner);
        // That one scenario is safe says nothing against an `xfail`.
        let is_searched = plan.max_faults > 0 || conclusion.safety() == Safety::Unsafe;
        let xfail = target.options.xfail.filter(|_| is_searched).map(str::to_owned);
        Self {
            name: target.path.clone(),
            location: target.location.clone(),
            xfail,
            target,
            plan,
            conclusion,
            elapsed: started.elapsed(),
            behaviour: None,
        }
    }

    pub fn status(&self) -> Status {
        match (self.conclusion.safety(), self.xfail.is_some()) {
            (Safety::Safe, false) => Status::Safe,
            (Safety::Safe, true) => Status::UnexpectedlySafe,
            (Safety::Unsafe, false) => Status::Unsafe,
            (Safety::Unsafe, true) => Status::ExpectedUnsafe,
            (Safety::NoVerdict, _) => Status::NoVerdict,
            (Safety::Skipped, _) => Status::Skipped,
        }
    }

    /// The findings, errors first.
    pub fn witnesses(&self) -> Vec<&Witness> {
        let mut witnesses: Vec<_> = self.conclusion.witnesses.iter().collect();
        witnesses.sort_by_key(|witness| (!witness.is_fatal(), !witness.finding.is_error(), witness.scenario.faults()));
        witnesses
    }

    /// How often each kind of fault fired.
    pub fn faults_fired(&self) -> Vec<(FaultKind, u64)> {
        let total =
            |kind| self.conclusion.fired.iter().filter(|((_, fired), _)| *fired == kind).map(|(_, count)| count).sum();
        let kinds = FaultKind::ALL.iter().filter(|kind| **kind != FaultKind::Switch);
        kinds.map(|kind| (*kind, total(*kind))).filter(|(_, count)| *count > 0).collect()
    }

    /// Whether every scenario within the bounds ran.
    pub fn is_complete(&self) -> bool {
        self.conclusion.left_out == 0 && !self.conclusion.stopped_early && self.conclusion.doubts.is_empty()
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
        let known = conclusion.scenarios + conclusion.left_out;
        let mut text = match () {
            () if conclusion.depth == 0 => "only the baseline, with no fault".to_owned(),
            () if plan.max_faults == 0 && !plan.interleaves => format!("only the baseline and `{}`", plan.root),
            () if plan.max_faults == 0 && !plan.root.steps.is_empty() && self.is_complete() => {
                format!("the baseline and every schedule of `{}`, up to {MAX_PREEMPTIONS} preemptions", plan.root)
            }
            () if !conclusion.doubts.is_empty() => format!("incomplete, {bound}"),
            () if conclusion.left_out == 0 => format!("complete, {bound}"),
            () => format!(
                "sampled {} of at least {} ({}%), {bound}, with seed {}; `--max-scenarios all` runs the rest",
                indicatif::HumanCount(conclusion.scenarios),
                counted(known, "scenario"),
                conclusion.scenarios * 100 / known,
                plan.seed
            ),
        };
        if let (shard, shards @ 2..) = plan.shard {
            text += &format!(", for shard {} of {shards}", shard + 1);
        }
        if conclusion.stopped_early && conclusion.safety() == Safety::Unsafe && conclusion.baseline_succeeded() {
            text += "; `--keep-going` searches on after an error";
        }
        text
    }

    /// The number of findings and scenarios, and the time taken.
    fn figures(&self) -> String {
        let findings = self.conclusion.witnesses.len();
        let findings = if findings == 0 { String::new() } else { counted(findings, "finding") + ", " };
        format!("{findings}{}, {}", counted(self.conclusion.scenarios, "scenario"), console::elapsed(self.elapsed))
    }

    /// What stands in the way of passing, beside the findings.
    fn obstacles(&self) -> Vec<Remark> {
        match (self.status(), &self.xfail) {
            (Status::UnexpectedlySafe, Some(reason)) => vec![Remark::new(
                format!("nothing went wrong, although it is marked `xfail`: {reason}"),
                "if the bug is fixed, remove the `xfail`",
            )],
            (Status::NoVerdict, _) => self.doubts(),
            _ => Vec::new(),
        }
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
    fn facts(&self) -> Vec<(&'static str, String)> {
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
            let fired: Vec<&str> = self.faults_fired().into_iter().map(|(kind, _)| kind.name()).collect();
            facts.extend((!fired.is_empty()).then(|| ("faults", fired.join(", "))));
            let invariants = conclusion.invariants.iter();
            facts.extend(invariants.map(|(name, clauses)| ("invariant", format!("{name}: {}", standings(clauses)))));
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

    pub fn rerun(&self, witness: &Witness, launch: &Launch) -> String {
        match &self.behaviour {
            Some(rerun) => launch.spell(rerun),
            None => launch.rerun(&self.target.path, &witness.scenario, self.plan.time_limit),
        }
    }
}

/// Such as "fail (cap); pass (backoff, jitter)".
fn standings(clauses: &BTreeMap<String, Standing>) -> String {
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
fn grade(witness: &Witness) -> &'static str {
    if witness.is_allowed { "allowed" } else { witness.finding.code.severity().name() }
}

/// What there is to say under a finding's story.
fn notes(witness: &Witness) -> impl Iterator<Item = &str> {
    const UNCONFIRMED: &str =
        "this did not come back when the scenario was run again, so it is not reproducible at will";
    let notes = witness.finding.notes.iter().map(String::as_str).take(MAX_NOTES);
    notes.chain((witness.is_confirmed == Some(false)).then_some(UNCONFIRMED))
}

/// All the entries of one run of the harness.
pub(crate) struct Report {
    pub entries: Vec<Entry>,
    pub launch: Launch,
    pub is_interrupted: bool,
}

impl Report {
    pub fn exit(&self) -> Exit {
        let worst = self.entries.iter().filter_map(|entry| entry.status().exit()).max();
        worst.filter(|_| !self.is_interrupted).unwrap_or(Exit::NoVerdict)
    }

    fn is_behaviour(&self) -> bool {
        self.entries.iter().any(|entry| entry.behaviour.is_some())
    }

    /// How many entries have each status, for those that any has.
    fn tally(&self) -> impl Iterator<Item = (Status, usize)> {
        let count = |status| (status, self.entries.iter().filter(|entry| entry.status() == status).count());
        Status::ALL.map(count).into_iter().filter(|(_, count)| *count > 0)
    }

    fn elapsed(&self) -> Duration {
        self.entries.iter().map(|entry| entry.elapsed).sum()
    }

    /// Such as "2,000 scenarios in 1.2 s".
    fn effort(&self) -> String {
        let scenarios: u64 = self.entries.iter().map(|entry| entry.conclusion.scenarios).sum();
        format!("{} in {}", counted(scenarios, "scenario"), console::elapsed(self.elapsed()))
    }

    /// Labelled lines that limit what the whole run says.
    fn caveats(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_all_skipped = self.entries.iter().all(|entry| entry.status() == Status::Skipped);
        let caveats = [
            (
                !engine::sees_threads(),
                "note",
                "this platform does not show what threads wait for, so slow background work may be missed",
            ),
            (self.is_interrupted, "interrupted", "this is only what was found so far"),
            (is_all_skipped && !self.is_interrupted, "error", "everything was skipped, so there is no verdict"),
        ];
        caveats.into_iter().filter_map(|(applies, label, text)| applies.then_some((label, text)))
    }

    /// The paths of the sites that no scenario called. Events on one channel share theirs.
    pub fn unreached_paths(&self) -> Vec<&'static str> {
        let mut paths: Vec<&str> = self.unreached().map(|site| site.path.as_str()).collect();
        paths.dedup();
        paths
    }

    /// The registered sites that no scenario called.
    pub fn unreached(&self) -> impl Iterator<Item = &'static Arc<Site>> {
        let is_unreached =
            |position: &usize| self.entries.iter().all(|entry| !entry.conclusion.reached.contains(position));
        Registry::get()
            .sites
            .iter()
            .enumerate()
            .filter(move |(position, _)| is_unreached(position))
            .map(|(_, site)| site)
    }
}

type Render = fn(&Report) -> String;

/// Prints entries as they come, and writes the files at the end.
pub(crate) struct Reporter<'a> {
    outputs: &'a Outputs,
    report: Report,
}

impl<'a> Reporter<'a> {
    pub fn new(outputs: &'a Outputs) -> Self {
        Self { outputs, report: Report { entries: Vec::new(), launch: Launch::detect(), is_interrupted: false } }
    }

    fn files(&self) -> impl Iterator<Item = (&Path, Render)> {
        let Outputs { out, junit, html, .. } = self.outputs;
        let formats: [(_, Render); 3] = [(out, json::render), (junit, junit::render), (html, html::render)];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let has_run = entry.conclusion.scenarios > 0 || !isolation::is_interrupted();
        let is_read = self.outputs.json || !has_run || console::print(&terminal::entry(&entry, &self.report.launch))?;
        if !is_read && self.files().next().is_none() {
            isolation::interrupt();
        }
        self.report.entries.push(entry);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Exit> {
        self.report.is_interrupted = isolation::is_interrupted();
        let printed = match self.outputs.json {
            true => console::print_raw(&json::render(&self.report)),
            false => console::print(&terminal::summary(&self.report)),
        };
        // One file that cannot be written is no reason to lose the others.
        let saved: Vec<_> = self.files().map(|(path, render)| files::save(path, &render(&self.report))).collect();
        saved.into_iter().collect::<Result<()>>().and(printed).map(|_| self.report.exit())
    }
}
