//! What the harness and a scenario's process say to each other: one JSON value to a line.

use std::io::{self, BufRead, Write};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::check::Fresh;
use crate::model::{Delivery, Recording, Static};
use crate::scratch::Scratch;
use crate::search::{Outcome, Request};

/// How much of a process's output is kept, from its end.
const OUTPUT_BYTES: usize = 16 << 10;

/// What holds for all the requests of one search.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Context {
    pub target: String,
    /// The baseline, and what in it is new in every run.
    pub baseline: Option<(Recording, Fresh)>,
    /// The user's statics.
    pub statics: Vec<Static>,
    /// The statics whose owners are known, if the target may have a process run several scenarios.
    pub known_statics: Vec<Static>,
    pub scratch: Scratch,
    /// What to tell the [`Wrapper`](super::Wrapper) that goes around the target.
    pub brief: Option<serde_json::Value>,
    /// Whether that has anything to tear down beside what the target has.
    pub has_teardown: bool,
}

/// One run, for a process to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Task {
    pub request: Request,
    pub job: usize,
    pub time_limit: Duration,
    /// Whether to report each call as it happens, because the process is expected to die.
    pub keeps_journal: bool,
    pub custody: Custody,
}

/// The part of a task that is for whoever watches its process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Custody {
    /// When to kill a process that has not kept to its own limits.
    pub kill_after: Duration,
    /// How long it gets to tear down, once it has been asked to.
    pub grace: Duration,
    /// Whether what it starts lives on, as the server that `prepare` starts is meant to.
    pub spares_children: bool,
}

impl Custody {
    /// Whether the time of a process that was started, and perhaps asked to end, at these instants is up.
    pub fn is_overdue(self, started: Instant, asked: Option<Instant>) -> bool {
        started.elapsed() > self.kill_after || asked.is_some_and(|asked| asked.elapsed() > self.grace)
    }
}

/// What a scenario's process reports.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Frame {
    /// The call with this index, as a recording of its own, and the indices of its delivery and its parent.
    Call(usize, Box<Recording>, Option<usize>, Option<usize>),
    /// The delivery with this index.
    Delivery(usize, Delivery),
    /// The process is about to exit.
    Done(Box<Outcome>),
    /// The process is as it was before the scenario, and waits for the next task.
    Ready(Box<Outcome>),
    /// Sent by whoever watched the process, with the end of its output.
    Gone(Death, String),
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Death {
    /// It exited with this code.
    Exited(i32),
    /// A signal ended it, which this describes.
    Signalled(String),
    /// It had to be killed.
    Killed,
}

impl Death {
    pub fn of(status: std::process::ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signalled(status.to_string()), Self::Exited)
    }
}

pub(super) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    // The first newline ends whatever a process that was killed had half written.
    let mut line = Vec::with_capacity(512);
    line.push(b'\n');
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// The next message, skipping what is half written. None at the end.
pub(super) fn receive<T: DeserializeOwned>(from: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<T>> {
    loop {
        line.clear();
        if from.read_until(b'\n', line)? == 0 {
            return Ok(None);
        }
        if let Some(Ok(message)) = (line.len() > 1).then(|| serde_json::from_slice(line)) {
            return Ok(Some(message));
        }
    }
}

/// The end of a stream of any length.
#[derive(Default)]
pub(super) struct Tail {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Tail {
    pub fn push(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
        if self.bytes.len() > OUTPUT_BYTES {
            self.bytes.drain(..self.bytes.len() - OUTPUT_BYTES);
            self.is_cut = true;
        }
    }

    pub fn text(&self) -> String {
        format!("{}{}", if self.is_cut { "…" } else { "" }, String::from_utf8_lossy(&self.bytes))
    }
}
