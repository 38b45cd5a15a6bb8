//! When a lane has one process run several scenarios, and which of those a fresh process confirms.

use std::sync::Arc;

use super::frames::{Context, Frame, Task};
use super::lane::{Lane, run_fresh};
use crate::interrupts::is_interrupted;
use crate::model::Target;
use crate::search::{self, Outcome, Request, RightRuns, Trial};

/// Of the scenarios that pass in a reused process, these are confirmed, and from then on one in as many as the last.
const SAMPLES: [u32; 3] = [4, 32, 256];
/// A search of no more scenarios than this for each lane is over before reuse has paid.
const FIRST_PAUSE: u32 = 4;
/// The most scenarios that get fresh processes before reuse is tried again.
const LONGEST_PAUSE: u32 = 1_024;

/// What one lane has learnt of one target.
#[derive(Default)]
pub(super) struct Reuse {
    context: Arc<Context>,
    /// How many scenarios have run in a process that stayed, or had stayed.
    reused: u32,
    /// How many scenarios are yet to get fresh processes, and how many the next such pause has.
    paused: u32,
    next_pause: u32,
}

/// What holds for any of the runs of one scenario.
#[derive(Default)]
struct Seen {
    /// Its process was not as good as a fresh one, or has not said what it printed.
    is_secondhand: bool,
    has_left_something: bool,
}

impl Reuse {
    /// Carries out all the runs that the scenario of `task` takes.
    pub fn carry_out(
        &mut self,
        lane: &mut dyn Lane,
        target: &Target,
        right_runs: Option<&RightRuns>,
        context: &Arc<Context>,
        task: &Task,
    ) -> Trial {
        if !Arc::ptr_eq(&self.context, context) {
            *self = Self { context: context.clone(), paused: FIRST_PAUSE, ..Self::default() };
        }
        let task_for = |request: &Request| Task { request: request.clone(), ..*task };
        let fresh = |lane: &mut dyn Lane| {
            search::carry_out(target.options, right_runs, &task.request, |it| {
                run_fresh(lane, target, context, &task_for(it))
            })
        };
        // A trace that is asked for is going to be shown, with what the process printed.
        if context.known_statics.is_empty() || task.request.known.is_none() || self.paused > 0 {
            self.paused = self.paused.saturating_sub(1);
            return fresh(lane);
        }
        let mut seen = Seen::default();
        let trial = search::carry_out(target.options, right_runs, &task.request, |request| {
            let task = task_for(request);
            self.run(lane, &task, &mut seen).unwrap_or_else(|| run_fresh(lane, target, context, &task))
        });
        self.reused += u32::from(seen.is_secondhand);
        let is_sample = SAMPLES.contains(&self.reused) || self.reused.is_multiple_of(SAMPLES[SAMPLES.len() - 1]);
        if !seen.is_secondhand || !(is_sample || trial.has_news(&task.request)) {
            return trial;
        }
        let confirmed = fresh(lane);
        // What comes of real files and sockets may come by chance, and is an error all the same.
        // But a hang may come of the one core that a reused process is kept on.
        if seen.has_left_something
            && trial.outcome.has_ended()
            && trial.findings.iter().any(|it| it.finding.is_error() && !confirmed.shows(&it.finding.key()))
        {
            return trial;
        }
        Trial { refutes_reuse: !is_interrupted() && !confirmed.agrees_with(&trial), ..confirmed }
    }

    /// None if only a fresh process can tell what becomes of `task`.
    fn run(&mut self, lane: &mut dyn Lane, task: &Task, seen: &mut Seen) -> Option<Outcome> {
        if self.paused > 0 || is_interrupted() {
            return None;
        }
        let (mut frames, was_used) = lane.run_in_resident(&self.context, task).ok()?;
        let last = frames.pop()?;
        if matches!(last, Frame::Gone(..)) && !was_used {
            self.next_pause = (self.next_pause * 4).clamp(1, LONGEST_PAUSE);
            self.paused = self.next_pause;
        } else if was_used {
            self.next_pause = 0;
        }
        match (frames.pop(), last) {
            (_, Frame::Ready(outcome)) => {
                seen.is_secondhand = true;
                Some(*outcome)
            }
            (Some(Frame::Done(outcome)), Frame::Gone(_, output)) => {
                (seen.is_secondhand, seen.has_left_something) = (seen.is_secondhand || was_used, true);
                Some(Outcome { output, ..*outcome })
            }
            _ => None,
        }
    }
}
