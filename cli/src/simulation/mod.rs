//! The fault model: which worker gets which message, whose turn it is, which fault comes where, and what time it is.
//!
//! A [`Simulation`] is a state machine with no thread, no global and no system call. A back end runs the code under
//! test and tells it of events: a call arrives, a body returns, a delivery ends. After each it carries out the
//! [`Command`]s that have come of it. Whenever all the code is at rest, it asks for the next [`Move`].

mod calls;
mod faults;
mod lives;
mod plan;
mod polling;
mod queue;
mod requests;
mod restarts;
mod rules;
mod script;
mod settling;
#[cfg(test)]
mod tests;
mod traffic;
mod turns;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use retrial::__engine::backend::Answer;

pub(crate) use self::calls::{Arrival, CallId, Crashed, Nesting};
pub(crate) use self::plan::{Move, Rest};
use self::rules::RECOVERY;
pub(crate) use self::rules::Rules;
pub(crate) use self::script::Script;
pub(crate) use self::turns::Strand;
use self::{calls::OpenCall, faults::Outage, polling::Polling, queue::Queue, traffic::Traffic, turns::Turns};
use crate::model::{Actor, Caveat, Change, Journal, Moment, Obstacle, Recording, Reliance, Run, Site, Stop};

/// A wait on the virtual clock takes real time too, as every tick of a process runs. So it may add this many time limits to one.
pub const LIMITS_FOR_WAITS: u32 = 4;

/// One life of a worker or of `settle`, from its start to its crash. They are numbered in the order in which they begin.
pub(crate) type Incarnation = usize;

/// How often a name has been called, and in which of each worker's deliveries that last was.
type Occurrences = (u32, [Option<Option<usize>>; 3]);
/// Answers of a read, each with its fingerprint.
type Answers = Vec<(Answer, u128)>;

/// Which part of a scenario is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Calls are neither recorded nor faulted.
    Setup,
    /// Calls are recorded and faulted.
    Deliveries,
    /// Calls are recorded, and those of `settle` are faulted.
    Settle,
    /// The world's calls pass unrecorded, and the workers' never get a turn.
    Over,
}

/// What a back end is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// Start this incarnation if it is new, boot it if it has not booted, and hand it this message, counted from 1.
    Deliver(Incarnation, Option<u32>),
    /// Start this incarnation if it is new, and have it run `settle`.
    Settle(Incarnation),
    /// Have this call, which was pending, ask again.
    Resume(CallId),
    /// End this incarnation as `kill -9` would.
    Kill(Incarnation),
    /// Drop the future of this incarnation's delivery.
    Cancel(Incarnation),
    /// Ask this incarnation to stop gracefully.
    Shutdown(Incarnation),
    /// Have this incarnation, which has been asked to stop, drop what it holds and end.
    Stop(Incarnation),
    /// Have this incarnation's wall clock fall behind from now on.
    Skew(Incarnation),
}

/// One scenario, from its set-up to its end.
pub(crate) struct Simulation {
    rules: Rules,
    phase: Phase,
    script: Script,
    /// What has happened. Its `elapsed` is the clock.
    recording: Recording,
    journal: Option<Journal>,
    queue: Queue,
    turns: Turns,
    polling: Polling,
    traffic: Traffic,
    outages: Vec<Outage>,
    /// The calls whose callers have no answer yet. They are boxed, as each is taken out for every step.
    calls: BTreeMap<CallId, Box<OpenCall>>,
    /// Counts what is recorded.
    ticks: u32,
    /// Counts the calls that have arrived.
    arrivals: CallId,
    /// By the name of the site.
    occurrences: BTreeMap<String, Occurrences>,
    /// The distinct answers so far to each eventually consistent read, by its site's path and its arguments.
    answers: HashMap<(Arc<Site>, u128), Answers>,
    /// Calls that are nested in a body by way of a task or thread, while that body is open.
    handed_over: Vec<usize>,
    longest_key_ttl: Option<Duration>,
    /// Until when the work that deliveries left behind may run on.
    linger_until: Duration,
    /// Whether a timer was still set when the time for background work was up.
    is_cut_off: bool,
    /// All the time that stalls and redeliveries have been told to wait.
    imposed: Duration,
    commands: VecDeque<Command>,
    obstacles: Vec<Obstacle>,
    caveats: Vec<Caveat>,
    stop: Option<Stop>,
}

impl Simulation {
    /// The simulation before `setup`.
    pub fn new(rules: Rules, script: Script, recording: Recording, journal: Option<Journal>) -> Self {
        Self {
            rules,
            phase: Phase::Setup,
            script,
            recording,
            journal,
            queue: Queue::default(),
            turns: Turns::default(),
            polling: Polling::default(),
            traffic: Traffic::default(),
            outages: Vec::new(),
            calls: BTreeMap::new(),
            ticks: 0,
            arrivals: 0,
            occurrences: BTreeMap::new(),
            answers: HashMap::new(),
            handed_over: Vec::new(),
            longest_key_ttl: None,
            linger_until: Duration::ZERO,
            is_cut_off: false,
            imposed: Duration::ZERO,
            commands: VecDeque::new(),
            obstacles: Vec::new(),
            caveats: Vec::new(),
            stop: None,
        }
    }

    /// Begins the deliveries of this many messages.
    pub fn begin_deliveries(&mut self, messages: u32) {
        (self.phase, self.recording.messages, self.queue) = (Phase::Deliveries, messages, Queue::of(messages));
        self.send_next();
    }

    /// Gives what has been started so far until `redeliver_after` from now.
    pub fn linger(&mut self) {
        self.linger_until = self.linger_until.max(self.now() + self.rules.redeliver_after);
    }

    /// Ends the recording, and gives it.
    pub fn end_recording(&mut self) -> Recording {
        self.phase = Phase::Over;
        let operations = std::mem::take(&mut self.recording.operations);
        Recording { operations, ..self.recording.clone() }
    }

    /// What the back end is to do next, if anything.
    pub fn next_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    /// The whole run, around the `recording` that it has ended.
    pub fn conclude(&mut self, recording: Recording, stop: Option<Stop>) -> Run {
        self.note_other_clocks(&recording);
        let sightings = self.take_sightings();
        let on_redelivery = recording.deliveries.iter().any(|delivery| delivery.attempt > 1);
        let on_date = between_attempts(&recording).filter(|_| !self.rules.recovery.is_zero());
        let reliance = Reliance { on_redelivery, on_date, on_cutoff: self.is_cut_off, ..Reliance::default() };
        let (obstacles, caveats) = (std::mem::take(&mut self.obstacles), std::mem::take(&mut self.caveats));
        let (unfired, offers) = (self.script.unfired(), self.script.take_offers());
        Run { obstacles, caveats, unfired, offers, sightings, reliance, ..Run::of(recording, stop) }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The scenario's clock.
    pub fn now(&self) -> Duration {
        self.recording.elapsed
    }

    /// Sets the clock, for a back end whose time passes by itself.
    pub fn set_now(&mut self, now: Duration) {
        self.recording.elapsed = now;
    }

    /// How long the scenario itself has asked to wait.
    pub fn imposed(&self) -> Duration {
        self.imposed
    }

    /// Whether any step of the scenario has fired.
    #[cfg(all(feature = "wire", unix))]
    pub fn has_had_fault(&self) -> bool {
        self.script.has_fired()
    }

    /// What decides its random numbers.
    #[cfg(all(feature = "wire", unix))]
    pub fn seed(&self) -> u64 {
        self.recording.seed
    }

    /// Whether a crash may yet come.
    pub fn may_crash(&self) -> bool {
        self.script.may_crash()
    }

    /// Notes something that leaves the target with no verdict.
    pub fn obstruct(&mut self, obstacle: Obstacle) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }

    /// Notes something that the verdict must mention.
    pub fn qualify(&mut self, caveat: impl Into<Caveat>) {
        let caveat = caveat.into();
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }

    /// Ends the scenario early. The first reason stands.
    pub fn halt(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
    }

    /// Why the scenario is to end early, if it is.
    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// The same, and forgets it so that the tear-down can run.
    pub fn take_stop(&mut self) -> Option<Stop> {
        self.stop.take()
    }

    /// The worker that the world's threads act for, as a server does for its client.
    fn client(&self) -> Actor {
        if self.phase == Phase::Deliveries { self.turns.holder() } else { Actor::Settle }
    }

    /// A new point in the run.
    fn moment(&mut self) -> Moment {
        self.ticks += 1;
        Moment { tick: self.ticks, elapsed: self.now() }
    }

    /// When a wait of `length` that the scenario imposes will be over.
    fn impose_wait(&mut self, length: Duration) -> Duration {
        self.imposed += length;
        self.now() + length
    }

    /// Tells the journal, if there is one, so that what has happened outlives this process.
    fn note(&mut self, change: Change) {
        if let Some(journal) = &mut self.journal {
            journal(&self.recording, change);
        }
    }
}

/// A time soon after the first fault, if one worker had all deliveries and made a call after some wait.
fn between_attempts(recording: &Recording) -> Option<Duration> {
    let (calls, deliveries) = (&recording.operations, &recording.deliveries);
    let is_repeat = |delivery: usize| deliveries[delivery].attempt > 1;
    let fault = calls.windows(2).position(|it| !it[0].faults.is_empty() || it[1].delivery.is_some_and(is_repeat))?;
    let mut waits = calls[fault..].windows(2).map(|pair| (pair[0].began.elapsed, pair[1].began.elapsed));
    let (from, to) = waits.find(|(from, to)| from < to)?;
    let is_alone = deliveries.iter().all(|delivery| delivery.actor == Actor::A);
    is_alone.then(|| from + ((to - from) / 2).min(Duration::from_secs(1)))
}
