//! Which runs are warm, and which of those a cold run repeats.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, PoisonError};

use super::Mode;
use crate::model::{Body, Finding, Key, Recording, SiteKind, Work};
use crate::search::{Outcome, Request};

/// One in so many warm runs is repeated, whatever it shows.
const SAMPLE: u32 = 64;

/// What the warm runs of one target have been held to.
#[derive(Default)]
pub(crate) struct Confirmer {
    /// Whether a cold run has contradicted a warm one.
    is_refuted: AtomicBool,
    warm_runs: AtomicU32,
    /// The findings, and the paths of the writes that were made twice, that have had their cold run.
    findings: Mutex<BTreeSet<Key>>,
    repeats: Mutex<BTreeSet<String>>,
}

/// What is compared of a run, beside its outcome.
pub(crate) struct Played {
    pub outcome: Outcome,
    pub is_warm: bool,
    /// The paths of the writes whose bodies have run, each with in how many deliveries. A library's talk with its store is
    /// left out.
    pub writes: Vec<(String, usize)>,
}

impl Played {
    /// The `writes` of a run.
    pub fn writes_of(recording: &Recording) -> Vec<(String, usize)> {
        let mut writes: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for call in recording.operations.iter().filter(|it| it.site.kind == SiteKind::Write && !it.site.is_of_store) {
            writes.entry(&call.site.path).or_default().extend((call.body != Body::NotRun).then_some(call.delivery));
        }
        // Background work has no delivery, and any two of its calls may come from two starts.
        writes.values_mut().for_each(|deliveries| deliveries.dedup_by(|a, b| a.is_some() && a == b));
        writes.into_iter().map(|(path, deliveries)| (path.to_owned(), deliveries.len())).collect()
    }
}

impl Confirmer {
    /// How to start the programs of the runs for `request`. The first of all is cold.
    pub fn mode(&self, request: &Request, has_baseline: bool) -> Mode {
        let is_allowed =
            !self.is_refuted.load(Relaxed) && std::env::var_os("RETRIAL_ISOLATION").is_none_or(|it| it.is_empty());
        match &request.work {
            _ if !is_allowed || !has_baseline => Mode::Cold,
            _ if request.known.is_some() => Mode::Warm,
            Work::Play(scenario) if scenario.steps.is_empty() => Mode::Learning,
            _ => Mode::Cold,
        }
    }

    /// Has `play` make one run, and a cold one after it where a warm one needs that. Gives the last, and whether it has
    /// contradicted the first.
    pub fn run(&self, mode: Mode, mut play: impl FnMut(Mode) -> Played) -> (Outcome, bool) {
        let first = play(mode);
        if !first.is_warm || !self.is_due(&first) {
            return (first.outcome, false);
        }
        let cold = play(Mode::Cold);
        let gist = |Played { outcome, writes, .. }: &Played| {
            let keys: BTreeSet<_> = outcome.findings.iter().map(|finding| finding.key()).collect();
            (keys, outcome.has_ended(), writes.iter().map(|(path, _)| path.clone()).collect::<Vec<_>>())
        };
        let differs = gist(&first) != gist(&cold) && !crate::interrupts::is_interrupted();
        // An error that came by chance is an error all the same, so only one that comes with every warm run may go.
        let is_lost = |finding: &Finding| finding.is_error() && !gist(&cold).0.contains(&finding.key());
        if differs && first.outcome.findings.iter().any(is_lost) && gist(&play(mode)) != gist(&first) {
            return (first.outcome, false);
        }
        self.is_refuted.fetch_or(differs, Relaxed);
        (cold.outcome, differs)
    }

    /// A key that is made on import shows when its write is made twice, so the first such run of each write is due.
    fn is_due(&self, Played { outcome, writes, .. }: &Played) -> bool {
        fn has_news<T: Ord>(known: &Mutex<BTreeSet<T>>, seen: impl Iterator<Item = T>) -> bool {
            let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
            let before = known.len();
            known.extend(seen);
            known.len() > before
        }
        let repeated = writes.iter().filter(|(_, times)| *times > 1).map(|(path, _)| path.clone());
        (self.warm_runs.fetch_add(1, Relaxed) % SAMPLE == SAMPLE - 1)
            | has_news(&self.findings, outcome.findings.iter().map(|finding| finding.key()))
            | has_news(&self.repeats, repeated)
            | (!outcome.has_run() || !outcome.coverage.obstacles.is_empty())
    }
}
