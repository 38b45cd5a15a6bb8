//! One job: has a process carry out a task, and makes an outcome of whatever becomes of it.

use std::io::{self, BufRead};
use std::sync::Arc;

use super::frames::{Context, Death, Frame, Task, receive};
use crate::in_process::blank_recording;
use crate::interrupts::is_interrupted;
use crate::model::{Operation, Recording, Scenario, Stop, Target, Work};
use crate::search::{Outcome, Request};

/// A way to get processes.
pub(super) trait Lane: Send {
    /// Has a new process carry out `task`, and gives what it reported, ending in [`Frame::Gone`].
    fn run(&mut self, context: &Arc<Context>, task: &Task) -> io::Result<Vec<Frame>>;

    /// Has a process carry out `task` that may have carried out others, and may stay for more. Gives what it reported,
    /// ending in [`Frame::Ready`] or [`Frame::Gone`], and whether it had.
    fn run_in_resident(&mut self, context: &Arc<Context>, task: &Task) -> io::Result<(Vec<Frame>, bool)> {
        Ok((self.run(context, task)?, false))
    }

    /// What passes an interrupt on to the running process, if the lane does not see to that itself.
    fn interrupter(&self) -> Box<dyn Fn() + Send> {
        Box::new(|| {})
    }
}

/// Reads frames up to the last of one task, or the end.
pub(super) fn read_frames(from: &mut impl BufRead) -> io::Result<Vec<Frame>> {
    let (mut frames, mut line) = (Vec::new(), Vec::new());
    while !matches!(frames.last(), Some(Frame::Gone(..) | Frame::Ready(_))) {
        let Some(frame) = receive(from, &mut line)? else { break };
        frames.push(frame);
    }
    Ok(frames)
}

/// Has a fresh process carry out `task`.
pub(super) fn run_fresh(lane: &mut dyn Lane, target: &Target, context: &Arc<Context>, task: &Task) -> Outcome {
    if is_interrupted() {
        return Outcome::stopped(Stop::Interrupted);
    }
    attempt(lane, target, context, task).unwrap_or_else(|error| {
        Outcome::stopped(Stop::Failed(format!("a scenario's process could not be run: {error}")))
    })
}

fn attempt(lane: &mut dyn Lane, target: &Target, context: &Arc<Context>, task: &Task) -> io::Result<Outcome> {
    let mut frames = lane.run(context, task)?;
    let Some(Frame::Gone(death, output)) = frames.pop() else {
        return Err(io::Error::other("its forker has ended"));
    };
    if let Some(Frame::Done(outcome)) = frames.pop() {
        return Ok(Outcome { output, ..*outcome });
    }
    let (Work::Play(scenario), false) = (&task.request.work, is_interrupted()) else {
        let stop =
            if is_interrupted() { Stop::Interrupted } else { Stop::Failed("the process of `prepare` died".to_owned()) };
        return Ok(Outcome { output, ..Outcome::stopped(stop) });
    };
    let sweep = |lane: &mut dyn Lane| match target.options.has_teardown || context.has_teardown {
        true => lane
            .run(context, &Task { request: Request::alone(Work::Sweep, 0, task.request.order), ..task.clone() })
            .map(drop),
        false => Ok(()),
    };
    sweep(lane)?;
    let how = match death {
        Death::Exited(code) => format!("exited with code {code} before the scenario ended"),
        Death::Signalled(signal) => format!("was ended by {signal}"),
        Death::Killed => {
            return Ok(Outcome { output, ..Outcome::of_timeout(target.options, blank_recording(target, scenario)) });
        }
    };

    // Reporting every call would slow all scenarios down, so it is done only now, in a second run.
    let frames = lane.run(context, &Task { keeps_journal: true, ..task.clone() })?;
    sweep(lane)?;
    let recording = piece_together(target, scenario, frames);
    let outcome = if recording.deliveries.is_empty() {
        Outcome::stopped(Stop::Failed(format!("the process {how}, during `setup`")))
    } else {
        Outcome::of_death(target.options, recording, &how)
    };
    Ok(Outcome { output, ..outcome })
}

fn piece_together(target: &Target, scenario: &Scenario, frames: Vec<Frame>) -> Recording {
    fn put<T>(items: &mut Vec<T>, index: usize, item: T) {
        match items.get_mut(index) {
            Some(earlier) => *earlier = item,
            None => items.push(item),
        }
    }

    let mut recording = blank_recording(target, scenario);
    for frame in frames {
        match frame {
            Frame::Call(index, mut alone, delivery, parent) => {
                let Some(call) = alone.operations.pop() else { continue };
                let site =
                    recording.registered.iter().find(|site| **site == call.site).cloned().unwrap_or(call.site.clone());
                put(&mut recording.operations, index, Operation { site, delivery, parent, ..call });
            }
            Frame::Delivery(index, delivery) => {
                recording.messages = recording.messages.max(delivery.message);
                put(&mut recording.deliveries, index, delivery);
            }
            Frame::Done(_) | Frame::Ready(_) | Frame::Gone(..) => {}
        }
    }
    recording
}
