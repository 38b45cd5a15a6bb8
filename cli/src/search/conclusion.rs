//! What a search found, and the rules that make a verdict of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::frontier::Plainness;
use super::{Plan, Rule};
use crate::model::{
    Caveat, Code, FaultKind, Finding, MAX_CRASHES_IN_A_BODY, Obstacle, Recording, Scenario, Severity, Site, SiteKind,
    TargetOptions,
};

/// What a search says about its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Safety {
    /// Nothing that was searched goes wrong.
    Safe,
    /// There is an error finding.
    Unsafe,
    /// The search could not do its job.
    NoVerdict,
    /// There was nothing to check.
    Skipped,
}

/// How one clause of an invariant fared over the whole search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// No scenario put it to the test.
    NotExercised,
    /// It held wherever it applied.
    Pass,
    /// A scenario broke it.
    Fail,
}

/// A finding with the smallest scenario that shows it.
#[derive(Debug)]
pub struct Witness {
    /// What is wrong.
    pub finding: Finding,
    /// The scenario.
    pub scenario: Scenario,
    /// What happened in it.
    pub recording: Recording,
    /// What it printed.
    pub output: String,
    /// How many scenarios show the same finding.
    pub scenarios: u64,
    /// The plainest of those, which need not be the first to have run.
    pub(super) plainest: (Scenario, Option<Plainness>),
    /// Whether it came back when the scenario was run again. None if that was not tried.
    pub is_confirmed: Option<bool>,
    /// Whether the target's `allow` accepts it.
    pub is_allowed: bool,
    /// Whether conditions are errors.
    pub is_strict: bool,
    /// Whether its recording is that of an experiment, and not of the scenario's usual run.
    pub is_experiment: bool,
}

impl Witness {
    /// The witness of a finding that one scenario has shown.
    pub fn new(finding: Finding, scenario: Scenario, recording: Recording, output: String) -> Self {
        let (is_confirmed, is_allowed, is_strict, is_experiment) = Default::default();
        let plainest = (scenario.clone(), None);
        Self {
            finding,
            scenario,
            recording,
            output,
            scenarios: 1,
            plainest,
            is_confirmed,
            is_allowed,
            is_strict,
            is_experiment,
        }
    }

    /// Whether it makes its target unsafe.
    pub fn is_fatal(&self) -> bool {
        self.severity() == Severity::Error && !self.is_allowed
    }

    /// How grave it is in this search.
    pub fn severity(&self) -> Severity {
        if self.is_strict && self.finding.severity == Severity::Condition {
            Severity::Error
        } else {
            self.finding.severity
        }
    }
}

/// Why a target has no verdict or is skipped, or something else that its user should know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// What is the matter.
    pub message: String,
    /// What to do about it.
    pub help: Option<&'static str>,
}

impl Remark {
    /// A remark with a remedy.
    pub fn new(message: impl Into<String>, help: &'static str) -> Self {
        Self { message: message.into(), help: Some(help) }
    }

    /// A remark that needs none.
    pub fn plain(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }
}

/// Everything that a search learned about one target.
#[derive(Debug, Default)]
pub struct Conclusion {
    /// The findings, in the order in which they were met.
    pub witnesses: Vec<Witness>,
    /// What stands in the way of a verdict.
    pub doubts: Vec<Remark>,
    /// Why the target is skipped, if it is.
    pub skipped: Option<Remark>,
    /// What narrowed the search without voiding it.
    pub notes: Vec<Remark>,
    /// The baseline, if it ran.
    pub baseline: Option<Recording>,
    /// What was printed by the run that a doubt is about.
    pub output: String,
    /// How many scenarios ran, the baseline included.
    pub scenarios: u64,
    /// How many known scenarios within the bounds did not run. Each may have had more behind it.
    pub left_out: u64,
    /// Whether some of those were left out for the budget.
    pub is_sampled: bool,
    /// If the time ran out: the number of scenarios that is the same budget.
    pub timed_out_at: Option<u64>,
    /// The rules by which scenarios were found equivalent to others, and did not run.
    pub pruned: BTreeSet<Rule>,
    /// How many scenarios hung or died in a way that is allowed, and so were not checked to their end.
    pub cut_short: u64,
    /// The most faults that a scenario had.
    pub depth: u32,
    /// Whether the search ended before its bound, because of an error.
    pub stopped_early: bool,
    /// How many scenarios show an error that is not allowed.
    pub unsafe_scenarios: u64,
    /// In how many scenarios each fault fired at each place.
    pub fired: BTreeMap<(String, FaultKind), u64>,
    /// Every site that the target could call.
    pub sites: Arc<[Arc<Site>]>,
    /// The sites that were called, by their position among those.
    pub reached: BTreeSet<usize>,
    /// Each invariant's clauses. A plain function has one, with an empty name.
    pub invariants: BTreeMap<String, BTreeMap<String, Standing>>,
    /// Each entry of `invariants = [..]` by itself, as two may share a name, and whether it has been exercised.
    pub entries: Vec<(String, bool)>,
    /// The requests that have reached a site in a server of the world's.
    pub served: BTreeSet<String>,
    /// The names of the eventually consistent reads that were called.
    pub eventually_consistent: BTreeSet<String>,
    /// For each batch that declares `rejected`: whether it ever named an entry.
    pub has_rejected: BTreeMap<String, bool>,
}

impl Conclusion {
    /// The verdict.
    pub fn safety(&self) -> Safety {
        if self.witnesses.iter().any(Witness::is_fatal) {
            Safety::Unsafe
        } else if !self.doubts.is_empty() {
            Safety::NoVerdict
        } else if self.skipped.is_some() {
            Safety::Skipped
        } else {
            Safety::Safe
        }
    }

    /// The conditions that the target has not accepted.
    pub fn conditions(&self) -> impl Iterator<Item = &Witness> {
        self.witnesses.iter().filter(|witness| witness.finding.severity == Severity::Condition && !witness.is_allowed)
    }

    /// Whether the baseline ran to its end and acknowledged every message.
    pub fn baseline_succeeded(&self) -> bool {
        self.baseline
            .as_ref()
            .is_some_and(|baseline| !baseline.deliveries.is_empty() && baseline.unacknowledged().next().is_none())
    }

    pub(super) fn doubt(&mut self, remark: Remark) {
        if !self.doubts.contains(&remark) {
            self.doubts.push(remark);
        }
    }

    pub(super) fn note(&mut self, remark: Remark) {
        if !self.notes.contains(&remark) {
            self.notes.push(remark);
        }
    }

    pub(super) fn weigh(&mut self, obstacle: Obstacle, plan: &Plan) {
        const BUILD_IT: &str = "add `fault = |fault| ...` to the site, implement `From<retrial::Fault>` for the error, \
                                or if it is reqwest's, turn on the feature `reqwest` for 0.13 or `reqwest-0-12` for 0.12";
        let searches =
            |kinds: &[FaultKind]| plan.max_faults > 0 && kinds.iter().any(|kind| plan.faults.contains(*kind));
        match obstacle {
            Obstacle::UnbuildableError { site, error_type, is_write } => {
                let remark = Remark::new(
                    format!("no error can be injected at `{site}`: `{error_type}` cannot be built"),
                    BUILD_IT,
                );
                if is_write && searches(&[FaultKind::Refusal, FaultKind::Timeout, FaultKind::LostAcknowledgement]) {
                    self.doubt(remark);
                } else if searches(&[FaultKind::Refusal]) {
                    self.note(remark);
                }
            }
            Obstacle::OpaqueIdentity(site) => self.doubt(Remark::new(
                format!("the identity, key or payload of `{site}` could not be serialized"),
                "use a value that JSON can hold, such as a string",
            )),
            Obstacle::Unregistered(place) => self.doubt(Remark::new(
                format!("the site at {place} was called, but did not register when the harness started"),
                "link its crate into the harness, rather than loading it later",
            )),
            Obstacle::CannotRestart(worker, failure) => self.doubt(Remark::new(
                format!("worker {worker} could not start again after a crash: `boot` failed with `{failure}`"),
                "a crash leaves its files behind, so `boot` must cope with them, and it must work more than once",
            )),
            Obstacle::HookFailed(failure) => self.doubt(Remark::plain(failure)),
        }
    }

    pub(super) fn note_caveat(&mut self, caveat: Caveat) {
        match caveat {
            Caveat::Wrapper(path) => {
                self.note(Remark::plain(format!("`{path}` calls another write, which is counted in its place")))
            }
            Caveat::EventuallyConsistent(site) => drop(self.eventually_consistent.insert(site)),
            Caveat::MayReject(site, has_rejected) => *self.has_rejected.entry(site).or_default() |= has_rejected,
            Caveat::ChoiceInSetup(name) => self.note(Remark::new(
                format!("`choose({name:?}, ..)` was called by `setup`, so its other answers were not tried"),
                "call it where the fake answers",
            )),
            Caveat::UnseenReply => self.note(Remark::new(
                "background work was still waiting for another process, so what it does with the reply was not seen",
                "make that request a site, which is waited for up to half of `--timeout`",
            )),
            Caveat::UnseenWork(thread) => self.note(Remark::new(
                format!("{thread} was still at work when the scenario ended, so what it does later was not seen"),
                "background work gets until `redeliver_after` has passed: raise that if the thread goes on to call a site",
            )),
            Caveat::Guess(what) => self.note(Remark::plain(format!(
                "a scenario stopped waiting for {what} after some real time, so the verdict rests on that guess"
            ))),
            Caveat::Survivor(thread) => self.note(Remark::plain(format!(
                "{thread} was given work after its worker's crash, so it was taken for a pool in a static and kept alive"
            ))),
            Caveat::NoSecondWorker(failure) => self.note(Remark::new(
                format!("two workers could not run at once, so their races were not searched: `boot` failed with `{failure}`"),
                "give each worker what it needs for itself, such as a port that the system picks",
            )),
            Caveat::ManyFileOperations(site) => self.note(Remark::plain(format!(
                "a crash was tried only between the first {MAX_CRASHES_IN_A_BODY} file operations of `{site}`"
            ))),
            Caveat::Polling(site) => self.note(Remark::plain(format!(
                "`{site}` polls, so only the first calls of each stretch with the same answer got faults"
            ))),
            Caveat::NoOtherDate => self.note(Remark::new(
                "some scenarios do not work on a date other than today's, so no midnight was put between their attempts",
                "check by eye that no key, identity or lookup holds the date of the attempt",
            )),
            Caveat::NoOvertime => self.note(Remark::new(
                "a scenario did not end when its background work had more time, so what that does later was not seen",
                "background work gets until `redeliver_after` has passed: raise that if it goes on to call a site",
            )),
            Caveat::LateWrite(site) => self.note(Remark::new(
                format!("background work calls `{site}` only after the scenarios have ended, so its loss cannot show"),
                "if it must not be lost, raise `redeliver_after` above the wait before it",
            )),
            Caveat::Wire(sentence) => self.note(Remark::plain(sentence)),
            Caveat::Served(route) => drop(self.served.insert(route)),
            Caveat::Traffic(peer) => self.note(Remark::plain(format!(
                "{peer} is spoken to outside all sites, so what that traffic does is neither counted nor faulted"
            ))),
            Caveat::ClocksParted => self.note(Remark::new(
                "some scenarios went wrong only while the program's clock ran ahead of another process's, and were \
                 judged with the real one",
                "to search what depends on time, pass the program's time to the database, or use `clock = \"real\"`",
            )),
        }
    }

    pub(super) fn rate(&mut self, invariant: &str, clause: &str, standing: Standing) {
        let known = self.invariants.entry(invariant.to_owned()).or_default().entry(clause.to_owned());
        known.and_modify(|known| *known = standing.max(*known)).or_insert(standing);
    }

    /// Takes in which clauses of the invariant at this position a run has exercised.
    pub(super) fn rate_entry(&mut self, position: usize, name: &str, clauses: &[(String, bool)]) {
        if position == self.entries.len() {
            self.entries.push((name.to_owned(), false));
            self.invariants.entry(name.to_owned()).or_default();
        }
        for (clause, is_exercised) in clauses {
            self.entries[position].1 |= is_exercised;
            self.rate(name, clause, if *is_exercised { Standing::Pass } else { Standing::NotExercised });
        }
    }

    /// The invariants of which no scenario has exercised a clause, as a message names them.
    pub(super) fn idle_invariants(&self) -> impl Iterator<Item = String> {
        let idle = self.entries.iter().enumerate().filter(|(_, (_, is_exercised))| !is_exercised);
        idle.map(|(position, (name, _))| match self.entries.iter().filter(|(other, _)| other == name).count() {
            1 => format!("`{name}`"),
            _ => format!("`{name}` that is entry {} of `invariants`", position + 1),
        })
    }

    pub(super) fn has_anything_to_check(&self) -> bool {
        let is_checked = |baseline: &Recording| {
            baseline.state.is_some() || baseline.operations.iter().any(|call| call.site.kind == SiteKind::Write)
        };
        self.baseline.as_ref().is_some_and(is_checked)
            || !self.invariants.is_empty()
            || self.reached.iter().any(|site| self.sites[*site].kind == SiteKind::Write)
    }

    /// A write that the baseline does not make is not expected anywhere, and so is never missed.
    fn note_writes_off_the_baseline(&mut self) {
        let Some(baseline) = self.baseline.as_ref().filter(|_| self.safety() == Safety::Safe) else { return };
        let expected: BTreeSet<&str> = baseline.operations.iter().map(|call| call.site.effect.as_str()).collect();
        let reached = self.reached.iter().map(|site| &self.sites[*site]);
        let due = reached.filter(|site| site.kind == SiteKind::Write && site.undoes.is_none() && !site.may_skip);
        let is_late = |site: &Site| {
            let mut shown_in_overtime =
                self.conditions().filter(|it| it.is_experiment && it.finding.code == Code::UnseenWrite);
            shown_in_overtime.any(|it| it.finding.is_at(&site.path))
        };
        let names: Vec<_> = due
            .filter(|site| !expected.contains(&*site.effect) && !is_late(site))
            .map(|site| site.name.clone())
            .collect();
        for name in names {
            self.note(Remark::new(
                format!("`{name}` is reached only after a fault or another answer, so its loss cannot show"),
                "to search it in full, add a target that reaches it with no fault and first answers",
            ));
        }
    }

    /// Applies the rules that need the whole search.
    pub(super) fn close(&mut self, options: &TargetOptions, plan: &Plan) {
        let sites = self.sites.clone();
        let idle: Vec<String> = self.idle_invariants().collect();
        let is_searched = plan.max_faults > 0 && self.doubts.is_empty();
        for name in idle.iter().filter(|_| is_searched) {
            let help = "pin a fault that brings its clauses into play, with `scenarios = [..]`";
            self.doubt(Remark::new(format!("no scenario exercised the contract {name}"), help));
        }
        for site in self.reached.clone().into_iter().map(|site| &sites[site]) {
            if let Some(effect) =
                site.undoes.as_ref().filter(|effect| !sites.iter().any(|site| site.makes_effect(effect)))
            {
                let message = format!("`{}` undoes `{effect}`, which no write makes", site.name);
                self.doubt(Remark::new(message, "name the write that it cancels, or that write's `effect`"));
            }
        }
        // Beside a plain error, an experiment or another order mostly shows the same bug again.
        if self.witnesses.iter().any(|witness| witness.is_fatal() && witness.finding.is_error()) {
            let repeats = [Code::ProcessMemory, Code::CleanupOnCrash, Code::MessageOrder];
            self.witnesses.retain(|witness| !repeats.contains(&witness.finding.code));
        }
        self.note_writes_off_the_baseline();
        let could_be_stale = std::mem::take(&mut self.eventually_consistent).into_iter();
        for site in could_be_stale.filter(|_| is_searched && plan.faults.contains(FaultKind::StaleRead)) {
            if !self.stopped_early && !self.fired.contains_key(&(site.clone(), FaultKind::StaleRead)) {
                let message = format!(
                    "`{site}` never had a stale answer to give, as no call repeated an earlier one's arguments"
                );
                self.note(Remark::new(message, "if an argument is a fake that changes, pass it as `self`"));
            }
        }
        for (site, _) in std::mem::take(&mut self.has_rejected).into_iter().filter(|(_, has_rejected)| !has_rejected) {
            self.note(Remark::new(
                format!("`{site}` never rejected an entry, so what follows a partial failure was not searched"),
                "only the fake can build such a reply: have it ask `retrial::choose` whether to accept each entry",
            ));
        }
        if self.cut_short > 0 {
            let (count, noun) = (self.cut_short, if self.cut_short == 1 { "scenario" } else { "scenarios" });
            self.note(Remark::plain(format!(
                "`allow` lets {count} {noun} hang or abort, where lost writes and invariants cannot be checked"
            )));
        }
        if self.skipped.is_none() && self.doubts.is_empty() && !self.has_anything_to_check() {
            let help = "put `#[write]` on the functions that change the outside world";
            self.skipped = Some(Remark::new("it reaches no write, and has no invariant", help));
        }
        for (code, name) in options.allow {
            let names_site = |name: &str| sites.iter().any(|site| site.is_called(name) || site.makes_effect(name));
            if let Some(name) = name.filter(|name| {
                ![Code::InvariantViolated, Code::ProcessMemory, Code::UnseenWrite].contains(code) && !names_site(name)
            }) {
                self.note(Remark::plain(format!("`allow` names `{name}`, which is no site")));
            }
        }
    }
}
