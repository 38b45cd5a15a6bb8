//! The one process-wide record of the running scenario.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::host::{Host, HostId};
use super::nesting::OpenBody;
use super::os::ThreadId;
use super::outcome::{Caveat, Change, Journal, Obstacle, Stop};
use super::turns::{Duty, Turns};
use super::{Settings, call::Answer};
use crate::model::{Actor, Ending, Moment, Recording, Site};
use crate::registry::{Registry, TargetOptions};
use crate::scenario::Script;

/// Which part of a scenario is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Calls are neither recorded nor faulted.
    Setup,
    Deliveries,
    /// Calls are recorded, but not faulted.
    Settle,
    /// The world's calls pass unrecorded, and the workers' never get a turn.
    Over,
}

pub(super) struct State {
    pub options: &'static TargetOptions,
    pub settings: Settings,
    pub phase: Phase,
    pub recording: Recording,
    pub script: Script,
    pub hosts: Vec<Host>,
    pub turns: Turns,
    /// Counts the times that a thread came to rest or left it. A look at the threads is good only
    /// if this did not change meanwhile.
    pub epoch: u64,
    /// Whether the conductor is to be woken when the state is next unlocked.
    pub has_news: bool,
    /// Counts what is recorded, and so shows whether the scenario makes progress.
    pub ticks: u32,
    real_start: Instant,
    /// How often each name has been called, by [`Registry::namesakes`] and then by `choices`.
    pub occurrences: Vec<u32>,
    pub choices: Vec<Arc<Site>>,
    /// The distinct answers so far to each eventually consistent read, by site and arguments.
    pub answers: HashMap<(usize, u128), Vec<(Answer, u128)>>,
    pub open_bodies: Vec<OpenBody>,
    /// Calls that are nested in a body by way of a task or thread, while that body is open.
    pub handed_over: Vec<usize>,
    /// Whether any thread but a host's own has called a site.
    pub threads_call_sites: bool,
    /// Those of them whose latest call failed, and that may be about to try again.
    pub retrying_threads: Vec<ThreadId>,
    /// Threads of a crashed worker that outlived it idle. They can only be a pool in a static.
    pub survivors: Vec<ThreadId>,
    pub longest_key_ttl: Option<Duration>,
    /// Until when the work that deliveries left behind may run on.
    pub linger_until: Duration,
    /// Real time that the scenario itself asked to wait, which the time limit must not count.
    pub excused: Duration,
    pub obstacles: Vec<Obstacle>,
    pub caveats: Vec<Caveat>,
    pub stop: Option<Stop>,
    journal: Option<Journal>,
}

impl State {
    /// The state before `setup`.
    pub fn new(
        options: &'static TargetOptions,
        settings: Settings,
        recording: Recording,
        script: Script,
        journal: Option<Journal>,
    ) -> Self {
        Self {
            options,
            settings,
            phase: Phase::Setup,
            recording,
            script,
            hosts: Vec::new(),
            turns: Turns::default(),
            epoch: 0,
            has_news: false,
            ticks: 0,
            real_start: Instant::now(),
            occurrences: vec![0; Registry::get().sites.len()],
            choices: Vec::new(),
            answers: HashMap::new(),
            open_bodies: Vec::new(),
            handed_over: Vec::new(),
            threads_call_sites: false,
            retrying_threads: Vec::new(),
            survivors: Vec::new(),
            longest_key_ttl: None,
            linger_until: Duration::ZERO,
            excused: Duration::ZERO,
            obstacles: Vec::new(),
            caveats: Vec::new(),
            stop: None,
            journal,
        }
    }

    /// The scenario's clock.
    pub fn now(&self) -> Duration {
        if self.options.real_clock { self.real_start.elapsed() } else { self.recording.elapsed }
    }

    /// A new point in the run.
    pub fn moment(&mut self) -> Moment {
        self.ticks += 1;
        Moment { tick: self.ticks, elapsed: self.now() }
    }

    /// When a wait of `length` that the scenario imposes will be over.
    pub fn impose_wait(&mut self, length: Duration) -> Duration {
        if self.options.real_clock {
            self.excused += length;
        }
        self.now() + length
    }

    /// Tells the journal, if there is one, so that what has happened outlives this process.
    pub fn note(&mut self, change: Change) {
        if let Some(journal) = &mut self.journal {
            journal(&self.recording, change);
        }
    }

    pub fn obstruct(&mut self, obstacle: Obstacle) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }

    pub fn qualify(&mut self, caveat: Caveat) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }

    /// Ends the scenario early. The first reason stands.
    pub fn halt(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
        self.changed();
    }

    /// Closes `actor`'s delivery, if it is in one.
    pub fn end_delivery(&mut self, actor: Actor, ending: Ending) {
        let worker = self.turns.worker(actor);
        match (worker.duty, worker.delivery) {
            (Duty::Delivering, Some(index)) if self.phase != Phase::Over => {
                self.recording.deliveries[index].ended = Some((self.moment(), ending));
                self.linger_until = self.linger_until.max(self.now() + self.options.redeliver_after);
                self.turns.worker_mut(actor).duty = Duty::Ended;
                self.note(Change::Delivery(index));
            }
            (Duty::Booting, _) => {
                // A process that fails to start is started again.
                let worker = self.turns.worker_mut(actor);
                let has_failed = matches!(ending, Ending::Failed(_) | Ending::Panicked(_));
                worker.failed_boots += u32::from(has_failed);
                let tries_again = has_failed && worker.failed_boots <= self.options.redeliveries;
                worker.duty = if tries_again { Duty::Restart } else { Duty::Idle };
            }
            _ => {}
        }
    }

    /// Stops a host: its runtime is dropped, and its threads unwind from their next call.
    pub fn kill(&mut self, host: HostId) {
        self.hosts[host].is_dead = true;
        self.hosts[host].wake();
        self.turns.release_all(host);
        self.changed();
    }

    /// Lets the conductor know that it may have something to do.
    pub fn changed(&mut self) {
        self.epoch += 1;
        self.has_news = true;
    }
}
