//! What the search asks of a scenario's process, and the little that it gets back.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allow::set_allowed_apart;
use super::outline::Outline;
use super::places::Places;
use super::{novelty, order};
use crate::check::{self, Baseline};
use crate::model::{
    Caveat, Checked, FaultKind, FaultSet, Finding, HangCause, Key, Obstacle, Offer, Order, Recording, Reliance, Run,
    Site, Stop, TargetOptions, Variant, Work,
};

/// Of a scenario that did not end, this many calls are kept. The rest would be more of the same.
const CALLS_KEPT_OF_A_HANG: usize = 2_000;

/// Runs each request in a fresh process, several at a time.
pub trait Runner {
    /// How many requests are worth having in flight.
    fn window(&self) -> usize;

    /// Sets the baseline that later requests are checked against. None is in flight at the time.
    /// The identities of the `fresh` effects are new in every run.
    fn set_baseline(&mut self, baseline: &Recording, fresh: &[String]);

    /// Sets the real time that each request gets, also those that wait to start.
    fn set_time_limit(&mut self, limit: Duration);

    /// Queues a request.
    fn submit(&mut self, request: Request);

    /// Waits for the outcome of the oldest request.
    fn collect(&mut self) -> Outcome;

    /// Hears that `done` scenarios have run, of the `planned` ones so far.
    fn show_progress(&mut self, done: u64, planned: u64);

    /// The table of sites, if it grows as they are called. It must cover every outcome that has been collected.
    fn sites(&self) -> Option<Arc<[Arc<Site>]>> {
        None
    }
}

/// One process's task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// What to do.
    pub work: Work,
    /// The kinds of step that the search may add to this scenario.
    pub wanted: FaultSet,
    /// How many of the scenario's first steps the search takes as a given.
    pub given: usize,
    /// Whether to leave out schedules that are equivalent to others.
    pub reduces_schedules: bool,
    /// Decides the random numbers.
    pub seed: u64,
    /// In which respects to be true to life.
    pub variant: Variant,
    /// What is known about the order of messages.
    pub order: Order,
    /// Whether it is worth the experiments that need not be made for every scenario.
    pub is_first_of_its_kind: bool,
    /// The findings that have been seen before. The trace is sent only if it shows another.
    /// With `None` it is sent in any case.
    pub known: Option<Vec<Key>>,
}

impl Request {
    /// A request that stands alone, and gets its trace.
    pub fn alone(work: Work, seed: u64, order: Order) -> Self {
        let (wanted, variant) = (FaultSet::NONE, Variant::default());
        Self {
            work,
            wanted,
            given: 0,
            reduces_schedules: true,
            seed,
            variant,
            order,
            is_first_of_its_kind: false,
            known: None,
        }
    }

    /// The same scenario in another variant, which gets its trace and leads to no others.
    pub(super) fn in_variant(&self, variant: Variant) -> Self {
        Self { variant, known: None, wanted: FaultSet::NONE, ..self.clone() }
    }

    /// Whether the search has seen this finding before.
    pub(super) fn knows(&self, finding: &Finding) -> bool {
        self.known.iter().flatten().any(|known| *known == finding.key())
    }
}

/// A finding that only another [`Variant`] of a scenario shows, with that run.
#[derive(Debug)]
pub struct Experiment {
    pub finding: Finding,
    pub recording: Recording,
    /// The end of what that run printed.
    pub output: String,
}

/// What became of one request.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// What is wrong, among the findings that were not known.
    pub findings: Vec<Finding>,
    /// Which of the request's known findings it shows too, by position.
    pub repeated: Vec<usize>,
    /// What happened, if it was asked for or there is a new finding.
    pub recording: Option<Recording>,
    /// Why it ended early, if it did.
    pub stop: Option<Stop>,
    /// Whether its process died.
    pub has_died: bool,
    /// What stands in the way of a verdict.
    pub obstacles: Vec<Obstacle>,
    /// What narrows the search.
    pub caveats: Vec<Caveat>,
    /// The positions of the steps that never fired.
    pub unfired: Vec<usize>,
    /// What else could have happened after the last step.
    pub offers: Vec<Offer>,
    /// For each of those: how far it is from what is interesting.
    pub distances: Vec<u8>,
    /// What pruning needs to know, if this run allows any.
    pub outline: Option<Outline>,
    /// The sites that were called, by their position in the table of sites.
    pub reached: Vec<usize>,
    /// Each invariant's name, and for each of its clauses whether this run exercised that.
    pub invariants: Vec<(String, Vec<(String, bool)>)>,
    /// The invariants that could not be judged, and why.
    pub invalid: Vec<(String, String)>,
    /// What the run took for granted.
    pub reliance: Reliance,
    /// Whether an outage hit only one call, and so was no more than a refusal.
    pub is_outage_idle: bool,
    /// Whether a crash came in a delivery that had left the baseline's path.
    pub has_crashed_off_course: bool,
    /// What experiments have shown. The runner fills this in.
    #[serde(skip)]
    pub experiments: Vec<Experiment>,
    /// The end of what the process printed. The runner fills this in.
    #[serde(skip)]
    pub output: String,
    /// The real time that it took. The runner fills this in.
    #[serde(skip)]
    pub took: Duration,
}

impl Outcome {
    /// Checks a run, in the process that made it.
    pub fn judge(options: &TargetOptions, request: &Request, mut run: Run, baseline: Option<&Baseline>) -> Self {
        let ledger = check::ledger(&run.recording, baseline);
        let mut findings = check::check(&ledger, run.stop.as_ref(), &run.invariants, &run.sightings, baseline, options);
        set_allowed_apart(options, &mut findings);
        order::soften(options, request, &mut findings);
        run.caveats.extend(ledger.wrappers.iter().map(|path| Caveat::Wrapper((*path).to_owned())));
        let mut outcome = Self { reached: reached(&run.recording), ..Self::default() };
        outcome.is_outage_idle =
            run.recording.operations.iter().filter(|it| it.suffered(FaultKind::Outage)).count() == 1;
        outcome.has_crashed_off_course = run.reliance.on_drop
            && baseline.is_some_and(|it| novelty::crashes_off_course(&run.recording, &it.recording));
        for finding in findings {
            let key = finding.key();
            match request.known.iter().flatten().position(|known| *known == key) {
                Some(position) => outcome.repeated.push(position),
                None => outcome.findings.push(finding),
            }
        }
        if !request.wanted.is_empty() {
            outcome.look_ahead(request, &run, baseline);
        }
        for Checked { name, clauses, invalid, .. } in run.invariants {
            outcome.invalid.extend(invalid.map(|why| (name.clone(), why)));
            outcome.invariants.push((name, clauses));
        }
        if let Some(Stop::Hang(hang)) = &run.stop {
            shorten(&mut run.recording, &mut outcome.findings);
            // An endless loop has no end of points, and how many it passed depends on the machine.
            if hang.cause != HangCause::Deadlock {
                run.offers.clear();
            }
        }
        let is_wanted = request.known.is_none() || !outcome.findings.is_empty();
        if is_wanted {
            outcome.recording = Some(run.recording);
        } else if run.recording.operations.len() > CALLS_KEPT_OF_A_HANG {
            // A scenario's own process is about to exit, so freeing so many calls would be time wasted.
            std::mem::forget(run.recording);
        }
        let Run { stop, obstacles, caveats, unfired, offers, reliance, .. } = run;
        Self { stop, obstacles, caveats, unfired, offers, reliance, ..outcome }
    }

    /// Works out what the search needs in order to choose among the offers of `run`.
    fn look_ahead(&mut self, request: &Request, run: &Run, baseline: Option<&Baseline>) {
        let (recording, places) = (&run.recording, Places::of(&run.recording));
        let added = if let Work::Play(scenario) = &request.work { scenario.steps.get(request.given..) } else { None };
        let latest = added.and_then(<[_]>::last).and_then(|step| Some((step, places.find(&step.place, step.first)?)));
        let spots: Vec<_> =
            run.offers.iter().map(|Offer(place, occurrence, ..)| places.find(place, *occurrence)).collect();
        let usual = baseline.map_or(recording, |baseline| &baseline.recording);
        self.distances = novelty::distances(recording, usual, latest.map(|(_, spot)| spot), &spots);
        self.outline = request.reduces_schedules.then(|| Outline::of(run, latest, &spots)).flatten();
    }

    /// Whether the scenario was played, even if it then hung or died.
    pub fn has_run(&self) -> bool {
        matches!(self.stop, None | Some(Stop::Hang(_)))
    }

    /// Whether the run came to its end, and so had all its checks.
    pub fn has_ended(&self) -> bool {
        self.stop.is_none() && !self.has_died
    }

    /// The outcome of a process that died in the way that `how` describes, with what it had done by then.
    pub fn of_death(options: &TargetOptions, recording: Recording, how: &str) -> Self {
        let death = check::aborted(&recording, how);
        Self { has_died: true, ..Self::of_unfinished(options, recording, &Stop::Interrupted, Some(death)) }
    }

    /// The outcome of a process that had to be killed.
    pub fn of_timeout(options: &TargetOptions, recording: Recording) -> Self {
        let stop = Stop::hang(HangCause::TimeLimit);
        let outcome = Self::of_unfinished(options, recording, &stop, None);
        Self { stop: Some(stop), ..outcome }
    }

    /// Checks a run whose process could not.
    fn of_unfinished(options: &TargetOptions, mut recording: Recording, stop: &Stop, death: Option<Finding>) -> Self {
        let mut findings = check::check(&check::ledger(&recording, None), Some(stop), &[], &[], None, options);
        findings.extend(death);
        set_allowed_apart(options, &mut findings);
        shorten(&mut recording, &mut findings);
        Self { findings, reached: reached(&recording), recording: Some(recording), ..Self::default() }
    }

    /// The outcome of a request that ended before it could show anything.
    pub fn stopped(stop: Stop) -> Self {
        Self { stop: Some(stop), ..Self::default() }
    }
}

fn reached(recording: &Recording) -> Vec<usize> {
    let registered = &recording.registered;
    let mut reached: Vec<usize> = Vec::new();
    for call in &recording.operations {
        if !reached.iter().any(|known| Arc::ptr_eq(&registered[*known], &call.site)) {
            let place = (&call.site.path, &call.site.location);
            reached.extend(registered.binary_search_by(|site| (&site.path, &site.location).cmp(&place)));
        }
    }
    reached
}

fn shorten(recording: &mut Recording, findings: &mut [Finding]) {
    let Some(dropped) = recording.operations.len().checked_sub(CALLS_KEPT_OF_A_HANG).filter(|dropped| *dropped > 0)
    else {
        return;
    };
    recording.operations.truncate(CALLS_KEPT_OF_A_HANG);
    for finding in findings {
        finding.calls.retain(|call| *call < CALLS_KEPT_OF_A_HANG);
        finding.notes.push(format!("the trace leaves out the last {dropped} calls"));
    }
}
