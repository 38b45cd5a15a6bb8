//! `record`: saves the trace of one run.

use std::path::Path;

use indicatif::ProgressBar;

use crate::arguments::Limit;
use crate::back_end::{self, Runners};
use crate::console::{self, counted, printable};
use crate::error::{Error, Exit, Result};
use crate::in_process::blank_recording;
use crate::model::{Code, Ending, Scenario, Stop, Target, Work};
use crate::search::{Request, Trial};
use crate::{files, select};

pub(super) fn run(pattern: &str, out: &Path, scenario: &Scenario, seed: u64, limit: Limit) -> Result<Exit> {
    let target = select::target(pattern)?;
    select::check_sites(scenario)?;
    let trial = run_once(&mut *back_end::current().start(&[target], 1)?, target, scenario, seed, limit);
    let blank = blank_recording(target, scenario);
    let recording = trial.outcome.recording.as_deref().unwrap_or(&blank);
    files::save(out, &files::to_json(recording))?;
    let summary =
        format!("Recorded {} of {} in {}", counted(recording.operations.len(), "call"), target.path, out.display());
    console::print(&(printable(&summary) + "\n"))?;
    match failure(&trial, scenario) {
        Some(cause) => Err(Error::new(format!("`{}` failed: {cause}", target.path), "the trace shows how far it got")),
        None => Ok(Exit::Safe),
    }
}

/// Runs `prepare`, and then `scenario` alone.
pub(super) fn run_once(
    pool: &mut dyn Runners,
    target: &'static Target,
    scenario: &Scenario,
    seed: u64,
    limit: Limit,
) -> Trial {
    let mut runner = pool.runner(target, 1, ProgressBar::hidden());
    runner.set_time_limit(limit.of(target));
    let mut run = |work| {
        runner.submit(Request::alone(work, seed, target.options.order));
        runner.collect().expect("with no deadline, every request runs")
    };
    let failed_to_prepare =
        target.options.has_prepare.then(|| run(Work::Prepare)).filter(|trial| trial.outcome.stop.is_some());
    failed_to_prepare.unwrap_or_else(|| run(Work::Play(scenario.clone())))
}

/// Why a run did not do what it was asked, if it did not.
pub(super) fn failure(Trial { outcome, findings, .. }: &Trial, scenario: &Scenario) -> Option<String> {
    match &outcome.stop {
        Some(Stop::Failed(reason)) => return Some(reason.clone()),
        Some(Stop::Skipped(reason)) => return Some(format!("it is skipped: {reason}")),
        Some(Stop::Interrupted) => return Some("it was interrupted".to_owned()),
        Some(Stop::Hang(_)) | None => {}
    }
    if let Some(finding) =
        findings.iter().map(|it| &it.finding).find(|finding| matches!(finding.code, Code::Hang | Code::Aborted))
    {
        return Some(finding.message.clone());
    }
    if matches!(outcome.stop, Some(Stop::Hang(_))) {
        return Some("it did not end".to_owned());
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
