//! What a scenario's own process does.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use retrial::__engine::registry::{Hooks, Registry};

use super::frames::{Context, Frame, Task, send};
use crate::check::Baseline;
use crate::in_process::{self, Settings};
use crate::interrupts::INTERRUPTED;
use crate::model::{Change, Journal, Operation, Recording, Run, Target, Work};
use crate::search::Outcome;

/// More calls than this are not worth a journal: no story shows them all.
const JOURNAL_CALLS: usize = 2_000;

/// Changes a target's functions as a brief says, and has the last argument run them.
pub(crate) type Wrapper = fn(&serde_json::Value, Hooks, &Work, Settings, &mut dyn FnMut(Hooks) -> Run) -> Run;

/// The wrapper for a harness that gives no briefs.
pub(crate) fn unwrapped(
    _: &serde_json::Value,
    hooks: Hooks,
    _: &Work,
    _: Settings,
    run: &mut dyn FnMut(Hooks) -> Run,
) -> Run {
    run(hooks)
}

/// A [`Context`], made ready for any number of tasks.
pub(super) struct Assignment {
    target: &'static Target,
    hooks: fn() -> Hooks,
    baseline: Option<Baseline>,
    brief: Option<(serde_json::Value, Wrapper)>,
    /// Those whose owners are known, and the user's.
    #[cfg(has_boundary)]
    statics: [Vec<crate::model::Static>; 2],
}

impl Assignment {
    pub fn new(context: Context, wrapper: Wrapper) -> Option<Self> {
        crate::boundary::statics::copy(&context.statics);
        context.scratch.make_current();
        let (target, hooks) = Registry::get().target(&context.target)?;
        Some(Self {
            target,
            hooks,
            baseline: context.baseline.map(|(recording, fresh)| Baseline::of(recording, fresh)),
            brief: context.brief.map(|brief| (brief, wrapper)),
            #[cfg(has_boundary)]
            statics: [context.known_statics, context.statics],
        })
    }

    /// Carries out `task`, and reports to `frames`. The process must exit afterwards.
    pub fn serve(&self, task: &Task, frames: &Arc<File>) {
        finish(self.play(task, frames), frames);
    }

    /// Carries out `task`, and those that follow on `tasks` for as long as no scenario leaves anything behind.
    #[cfg(has_boundary)]
    pub fn reside(&self, mut task: Task, mut tasks: impl std::io::BufRead, frames: &Arc<File>) -> std::io::Result<()> {
        let (mut process, mut line) = (in_process::Reusable::new(&self.statics[0], &self.statics[1]), Vec::new());
        loop {
            let outcome = self.play(&task, frames);
            if !(outcome.has_ended() && process.as_mut().is_some_and(in_process::Reusable::clear)) {
                finish(outcome, frames);
                return Ok(());
            }
            send(&**frames, &Frame::Ready(Box::new(outcome)))?;
            let Some(next) = super::frames::receive(&mut tasks, &mut line)?.flatten() else { return Ok(()) };
            task = next;
        }
    }

    fn play(&self, task: &Task, frames: &Arc<File>) -> Outcome {
        let request = &task.request;
        let settings = Settings {
            time_limit: task.time_limit,
            job: task.job,
            seed: request.seed,
            order: request.order,
            wanted: request.wanted,
            given: request.given,
            // Most scenarios deliver the message twice.
            expected_calls: self.baseline.as_ref().map_or(0, |baseline| 2 * baseline.calls()),
            reduces_schedules: request.reduces_schedules,
            interrupted: &INTERRUPTED,
        };
        let mut journal = task.keeps_journal.then(|| journal(frames.clone()));
        let mut play = |hooks| in_process::run(self.target, hooks, &request.work, settings, journal.take());
        let run = match &self.brief {
            Some((brief, wrapper)) => wrapper(brief, (self.hooks)(), &request.work, settings, &mut play),
            None => play((self.hooks)()),
        };
        Outcome::judge(self.target.options, request, run, self.baseline.as_ref())
    }
}

fn finish(outcome: Outcome, frames: &File) {
    if outcome.recording.is_some() {
        flush_output();
    }
    let _ = send(frames, &Frame::Done(Box::new(outcome)));
}

/// Writes out a last, unfinished line, unless one of the target's threads keeps standard output locked.
fn flush_output() {
    let (done, flushed) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || done.send(std::io::stdout().flush()));
    let _ = flushed.recv_timeout(Duration::from_millis(250));
}

fn journal(frames: Arc<File>) -> Journal {
    Box::new(move |recording, change| {
        let frame = match change {
            Change::Delivery(index) => Frame::Delivery(index, recording.deliveries[index].clone()),
            Change::Operation(JOURNAL_CALLS..) => return,
            Change::Operation(index) => {
                let call = &recording.operations[index];
                let alone = Recording {
                    target: String::new(),
                    scenario: String::new(),
                    deliveries: Vec::new(),
                    operations: vec![Operation { parent: None, delivery: None, ..call.clone() }],
                    state: None,
                    registered: recording.registered.clone(),
                    ..*recording
                };
                Frame::Call(index, Box::new(alone), call.delivery, call.parent)
            }
        };
        let _ = send(&*frames, &frame);
    })
}
