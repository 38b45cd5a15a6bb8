//! `record`, `replay` and `check`: the commands that work on one trace.

use std::path::Path;

use indicatif::ProgressBar;
use retrial::__engine::{
    Aspect, Code, Difference, Ending, Outcome, Recording, Request, Runner, Scenario, Stop, Target, Work,
    blank_recording, check_saved, differences,
};

use crate::arguments::Limit;
use crate::console::{self, GREEN, RED, counted, printable};
use crate::error::{Error, Exit, Result};
use crate::isolation::Pool;
use crate::report::terminal;
use crate::{files, select};

pub(super) fn record(pattern: &str, out: &Path, scenario: &Scenario, limit: Limit) -> Result<Exit> {
    let target = select::target(pattern)?;
    select::check_sites(scenario)?;
    let outcome = run_once(&mut Pool::start(1)?, target, scenario, limit);
    let blank = blank_recording(target, scenario);
    let recording = outcome.recording.as_ref().unwrap_or(&blank);
    files::save(out, &files::to_json(recording))?;
    let summary =
        format!("Recorded {} of {} in {}", counted(recording.operations.len(), "call"), target.path, out.display());
    console::print(&(printable(&summary) + "\n"))?;
    match failure(&outcome, scenario) {
        Some(cause) => Err(Error::new(format!("`{}` failed: {cause}", target.path), "the trace shows how far it got")),
        None => Ok(Exit::Safe),
    }
}

pub(super) fn replay(file: &Path, limit: Limit) -> Result<Exit> {
    let saved = files::load_trace(file)?;
    let target = select::target(&saved.target)?;
    let unreadable =
        |cause| Error::new(format!("the scenario in `{}` cannot be read: {cause}", file.display()), "record it again");
    let scenario: Scenario = saved.scenario.parse().map_err(unreadable)?;
    let mut pool = Pool::start(1)?;
    let mut run = || {
        let outcome = run_once(&mut pool, target, &scenario, limit);
        let cause = failure(&outcome, &scenario).unwrap_or_default();
        let has_run = matches!(outcome.stop, None | Some(Stop::Hang(_)));
        let not_run =
            || Error::new(format!("`{}` could not be run: {cause}", target.path), "see whether `test` can run it");
        outcome.recording.filter(|_| has_run).ok_or_else(not_run)
    };
    let fresh = run()?;
    let mut found = differences(&saved, &fresh);
    let mut note = String::new();
    if found.iter().any(|difference| difference.aspect >= Aspect::Arguments) {
        // A value that is new in every run, such as a timestamp, says nothing about the saved one.
        let volatile = differences(&fresh, &run()?);
        let is_volatile = |found: &Difference| {
            found.aspect >= Aspect::Arguments
                && volatile.iter().any(|other| (other.position, other.aspect) == (found.position, found.aspect))
        };
        let before = found.len();
        found.retain(|difference| !is_volatile(difference));
        if found.len() < before {
            note = format!("  not compared: {} that no two runs share\n", counted(before - found.len(), "value"));
        }
    }
    let first = found.first().map(|found| (format!("call {}", found.position + 1), found.sides.clone()));
    let Some((place, [recorded, replayed])) = first.or_else(|| delivery_difference(&saved, &fresh)) else {
        return console::print(&format!("{GREEN}REPLAY MATCH{GREEN:#}: {}\n{note}", target.path)).map(|_| Exit::Safe);
    };
    let (recorded, replayed) = (printable(&recorded), printable(&replayed));
    let heading = format!("{RED}REPLAY MISMATCH{RED:#}: {}\n  the first difference is at {place}", target.path);
    console::print(&format!("{heading}\n  recorded: {recorded}\n  replayed: {replayed}\n")).map(|_| Exit::Unsafe)
}

/// The first delivery that one run acknowledged and the other did not. AgentIdem records none.
fn delivery_difference(saved: &Recording, fresh: &Recording) -> Option<(String, [String; 2])> {
    let describe = |recording: &Recording, position: usize| match recording.deliveries.get(position) {
        Some(delivery) if delivery.ending() == Some(&Ending::Acknowledged) => {
            format!("message {} was acknowledged", delivery.message)
        }
        Some(delivery) => format!("message {} was not acknowledged", delivery.message),
        None => "no further delivery".to_owned(),
    };
    let count = if saved.deliveries.is_empty() { 0 } else { saved.deliveries.len().max(fresh.deliveries.len()) };
    let mut both = (0..count)
        .map(|position| (format!("delivery {}", position + 1), [describe(saved, position), describe(fresh, position)]));
    both.find(|(_, sides)| sides[0] != sides[1])
}

pub(super) fn check(file: &Path) -> Result<Exit> {
    let checked = check_saved(files::load_trace(file)?);
    if let (Some(site), []) = (checked.undecidable.first(), checked.findings.as_slice()) {
        let cause =
            format!("`{site}` took effect more than once, and the trace holds nothing that tells those calls apart");
        return Err(Error::new(cause, "declare `identity = ...` on it, and record again"));
    }
    console::print(&terminal::saved_check(&checked))?;
    Ok(if checked.findings.is_empty() { Exit::Safe } else { Exit::Unsafe })
}

fn run_once(pool: &mut Pool, target: &'static Target, scenario: &Scenario, limit: Limit) -> Outcome {
    let mut runner = pool.runner(target, 1, ProgressBar::hidden());
    runner.set_time_limit(limit.get());
    let mut run = |work| {
        runner.submit(Request::alone(work));
        runner.collect()
    };
    let failed_to_prepare =
        target.options.has_prepare.then(|| run(Work::Prepare)).filter(|outcome| outcome.stop.is_some());
    failed_to_prepare.unwrap_or_else(|| run(Work::Play(scenario.clone())))
}

/// Why a run did not do what it was asked, if it did not.
fn failure(outcome: &Outcome, scenario: &Scenario) -> Option<String> {
    match &outcome.stop {
        Some(Stop::Failed(reason)) => return Some(reason.clone()),
        Some(Stop::Skipped(reason)) => return Some(format!("it is skipped: {reason}")),
        Some(Stop::Interrupted) => return Some("it was interrupted".to_owned()),
        Some(Stop::Hang(_)) | None => {}
    }
    if let Some(finding) = outcome.findings.iter().find(|finding| matches!(finding.code, Code::Hang | Code::Aborted)) {
        return Some(finding.message.clone());
    }
    if let Some(step) = outcome.unfired.first() {
        return Some(format!("`{}` never fired", scenario.steps[*step]));
    }
    let recording = outcome.recording.as_ref()?;
    let message = recording.unacknowledged().next()?;
    let cause = match recording.last_ending(message) {
        Some(Ending::Failed(text) | Ending::Panicked(text)) => format!(": {text}"),
        _ => String::new(),
    };
    Some(format!("message {message} was never acknowledged{cause}"))
}
