//! Reports: what the searches found, and its forms for people and for programs.

mod json;
mod story;
pub(crate) mod terminal;

use std::sync::Arc;
use std::time::{Duration, Instant};

use retrial::__engine::{
    self as engine, Conclusion, FaultKind, Location, MAX_PREEMPTIONS, Plan, Registry, Runner, Safety, Site, Target,
    Witness,
};

use crate::arguments::Outputs;
use crate::console::{self, counted};
use crate::error::{Exit, Result};
use crate::launch::Launch;
use crate::{files, isolation};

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
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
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

    /// In how many scenarios each kind of fault fired.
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

    pub fn rerun(&self, witness: &Witness, launch: &Launch) -> String {
        launch.rerun(&self.target.path, &witness.scenario, self.plan.time_limit)
    }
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

/// Prints entries as they come, and writes the files at the end.
pub(crate) struct Reporter<'a> {
    outputs: &'a Outputs,
    report: Report,
}

impl<'a> Reporter<'a> {
    pub fn new(outputs: &'a Outputs) -> Self {
        Self { outputs, report: Report { entries: Vec::new(), launch: Launch::detect(), is_interrupted: false } }
    }

    fn files(&self) -> impl Iterator<Item = (&std::path::Path, fn(&Report) -> String)> {
        let formats: [(_, fn(&Report) -> String); 1] = [(&self.outputs.out, json::render)];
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
