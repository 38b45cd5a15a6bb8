//! What one run has shown. It is judged in its own process, so that little need be sent back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::allow::set_allowed_apart;
use super::outline::Outline;
use super::places::Places;
use super::streak::Streak;
use super::{Request, novelty};
use crate::check::{self, Baseline, Judgement};
use crate::model::{
    Caveat, Checked, Code, FaultKind, Finding, HangCause, Obstacle, Offer, Recording, Reliance, Run, Scenario, Stop,
    TargetOptions, Work,
};

/// Of a scenario that did not end, this many calls are kept. The rest would be more of the same.
const CALLS_KEPT_OF_A_HANG: usize = 2_000;

/// What became of one run.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// What is wrong with it.
    pub findings: Vec<Finding>,
    /// What happened, if it was asked for or may have to be told.
    pub recording: Option<Arc<Recording>>,
    /// The end of what the process printed, which whoever watched it fills in.
    #[serde(skip)]
    pub output: String,
    /// Why it ended early, if it did.
    pub stop: Option<Stop>,
    /// Whether its process died.
    pub has_died: bool,
    /// The positions of the steps that never fired.
    pub unfired: Vec<usize>,
    /// What it adds to the verdict, beside its findings.
    pub coverage: Coverage,
    /// What it says about the scenarios that add a step to its own.
    pub outlook: Outlook,
    /// What it took for granted.
    pub reliance: Reliance,
}

/// What a run has put to the test, and what kept it from more.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// The sites that were called, by their position in the table of sites.
    pub reached: Vec<usize>,
    /// Each invariant's name, and for each of its clauses whether this run exercised that.
    pub invariants: Vec<(String, Vec<(String, bool)>)>,
    /// The scenarios that contracts offer.
    pub edges: Vec<Scenario>,
    /// The invariants that could not be judged, and why.
    pub invalid: Vec<(String, String)>,
    /// What stands in the way of a verdict.
    pub obstacles: Vec<Obstacle>,
    /// What else the verdict must account for.
    pub caveats: Vec<Caveat>,
}

/// What the search needs in order to go on from a run.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outlook {
    /// What else could have happened after the last step.
    pub offers: Vec<Offer>,
    /// For each of those: how far it is from what is interesting.
    pub distances: Vec<u8>,
    /// What pruning needs to know, if this run allows any.
    pub outline: Option<Outline>,
    /// Whether an outage hit only one call, and so was no more than a refusal.
    pub is_outage_idle: bool,
    /// How it has taken its streak, if it had one.
    pub streak: Option<Streak>,
    /// Whether a crash came in a delivery that had left the baseline's path.
    pub has_crashed_off_course: bool,
}

impl Outlook {
    fn of(request: &Request, run: &Run, baseline: Option<&Baseline>) -> Self {
        let recording = &run.recording;
        let outlook = Self {
            is_outage_idle: recording.operations.iter().filter(|it| it.suffered(FaultKind::Outage)).count() == 1,
            streak: if let Work::Play(scenario) = &request.work { Streak::of(scenario, recording) } else { None },
            has_crashed_off_course: run.reliance.on_drop
                && baseline.is_some_and(|it| novelty::crashes_off_course(recording, &it.recording)),
            ..Self::default()
        };
        if request.wanted.is_empty() {
            return outlook;
        }
        let places = Places::of(recording);
        let added = if let Work::Play(scenario) = &request.work { scenario.steps.get(request.given..) } else { None };
        let latest = added.and_then(<[_]>::last).and_then(|step| Some((step, places.find(&step.place, step.first)?)));
        let spots: Vec<_> =
            run.offers.iter().map(|Offer(place, occurrence, ..)| places.find(place, *occurrence)).collect();
        let usual = baseline.map_or(recording, |baseline| &baseline.recording);
        Self {
            distances: novelty::distances(recording, usual, latest.map(|(_, spot)| spot), &spots),
            outline: request.reduces_schedules.then(|| Outline::of(run, latest, &spots)).flatten(),
            ..outlook
        }
    }
}

impl Outcome {
    /// Checks a run, in the process that made it.
    pub fn judge(options: &TargetOptions, request: &Request, mut run: Run, baseline: Option<&Baseline>) -> Self {
        let Judgement { mut findings, mut caveats } = check::check(&run, baseline, options);
        findings.retain(|finding| !request.is_edge || counts_at_an_edge(finding));
        set_allowed_apart(options, &mut findings);
        for caveat in std::mem::take(&mut run.caveats) {
            match caveat {
                Caveat::Gap(gap) if !gap.is_of_whole_search() => findings.push(gap.condition()),
                caveat => caveats.push(caveat),
            }
        }
        let mut outlook = Outlook::of(request, &run, baseline);
        let Run { mut recording, stop, invariants, obstacles, unfired, offers, reliance, .. } = run;
        let mut coverage = Coverage { reached: reached(&recording), obstacles, caveats, ..Coverage::default() };
        for Checked { name, clauses, edges, invalid, .. } in invariants {
            coverage.edges.extend(edges);
            coverage.invalid.extend(invalid.map(|why| (name.clone(), why)));
            coverage.invariants.push((name, clauses));
        }
        match &stop {
            // An endless loop has no end of points, and how many it passed depends on the machine.
            Some(Stop::Hang(hang)) if hang.cause != HangCause::Deadlock => {}
            _ => outlook.offers = offers,
        }
        if let Some(Stop::Hang(_)) = stop {
            shorten(&mut recording, &mut findings);
        }
        let recording = needs_recording(request, &findings).then(|| Arc::new(recording));
        Self { findings, recording, stop, unfired, coverage, outlook, reliance, ..Self::default() }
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
        Self { has_died: true, stop: None, ..Self::of_unfinished(options, recording, Stop::Interrupted, Some(death)) }
    }

    /// The outcome of a process that had to be killed.
    pub fn of_timeout(options: &TargetOptions, recording: Recording) -> Self {
        Self::of_unfinished(options, recording, Stop::hang(HangCause::TimeLimit), None)
    }

    /// Checks a run whose process could not.
    fn of_unfinished(options: &TargetOptions, recording: Recording, stop: Stop, death: Option<Finding>) -> Self {
        let run = Run::of(recording, Some(stop));
        let (mut findings, Run { mut recording, stop, .. }) = (check::check(&run, None, options).findings, run);
        findings.extend(death);
        set_allowed_apart(options, &mut findings);
        shorten(&mut recording, &mut findings);
        let coverage = Coverage { reached: reached(&recording), ..Coverage::default() };
        Self { findings, coverage, recording: Some(Arc::new(recording)), stop, ..Self::default() }
    }

    /// The outcome of a request that ended before it could show anything.
    pub fn stopped(stop: Stop) -> Self {
        Self { stop: Some(stop), ..Self::default() }
    }
}

/// A contract's scenario makes the program give up, so it is for the contracts to say what may be missing then.
fn counts_at_an_edge(finding: &Finding) -> bool {
    finding.is_of_contract()
        || matches!(finding.code, Code::DuplicateWrite | Code::KeyReused | Code::Hang | Code::Aborted)
}

/// Whether a run has a story that has yet to be told, or is to be compared with those of other answers or orders.
fn needs_recording(request: &Request, findings: &[Finding]) -> bool {
    let is_compared = matches!(&request.work, Work::Play(it) if it.has(FaultKind::Choose) || (it.changes_order() && !findings.is_empty()));
    is_compared || request.known.is_none() || findings.iter().any(|finding| !request.knows(finding))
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
