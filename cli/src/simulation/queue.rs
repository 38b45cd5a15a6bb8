//! The queue: which worker gets which message when, and what follows when a delivery ends.

use std::collections::VecDeque;
use std::time::Duration;

use super::script::Point;
use super::{Command, Incarnation, Phase, Simulation};
use crate::model::{Actor, Change, Delivery, Ending, FaultKind, FaultSet, message_place};

pub(super) const WORKERS: [Actor; 2] = [Actor::A, Actor::B];

/// What a worker is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Duty {
    #[default]
    Idle,
    /// A delivery beside the other worker's is on its way, by this fault. It arrives when the turn is passed to it, and at the
    /// latest when the other worker's delivery ends. Until then it does not hold up the clock.
    Expected(FaultKind),
    /// Its message comes at this time, brought about by these faults.
    Due(Duration, FaultSet),
    Delivering,
    /// Its delivery has ended, and what follows is decided at the next rest.
    Ended,
    /// It has ended, and has no message to handle but a `boot` to run at this time.
    Restart(Duration),
    /// It is running that `boot`.
    Booting,
    /// It is no worker but `settle`, and it is running.
    Settling,
}

#[derive(Default)]
pub(super) struct Worker {
    pub duty: Duty,
    /// Its latest delivery, as an index into the recording.
    pub delivery: Option<usize>,
    /// Its latest incarnation, which may have crashed.
    pub incarnation: Option<Incarnation>,
    /// The message that its duty is about, from 1.
    message: u32,
    /// Whether its wall clock falls behind.
    is_skewed: bool,
    /// How often it has been restarted since its latest message or crash, and how often a restart has failed in all.
    pub restarts: u32,
    pub failed_restarts: u32,
    /// Why its latest `boot` failed, unless a fault may have been the reason.
    pub boot_failure: Option<String>,
}

/// One incarnation of a worker.
pub(super) struct Life {
    pub actor: Actor,
    pub is_dead: bool,
    pub has_booted: bool,
    /// Whether it has been asked to stop gracefully.
    pub is_stopping: bool,
    /// Whether a fault has fired since it was last given something to do.
    pub has_met_fault: bool,
    /// Whether its delivery is a future that could be dropped now.
    pub is_cancellable: bool,
    /// Whether that future is being dropped.
    pub is_cancelled: bool,
}

/// What has happened to one message.
#[derive(Clone, Copy, Default)]
struct History {
    /// For each worker, how often it has arrived there.
    arrivals: [u32; 2],
    /// For each worker, how often it has failed there since it was last sent afresh.
    failures: [u32; 2],
    redeliveries: u32,
    duplicates: u32,
    /// How often it has been at the front of the queue with others behind it.
    times_first: u32,
    /// Whether it has been put behind the later ones, and has yet to come.
    is_overtaken: bool,
    /// Whether it has been acknowledged since it was last sent afresh.
    is_acknowledged: bool,
}

#[derive(Default)]
pub(super) struct Queue {
    /// The two workers, and `settle`.
    workers: [Worker; 3],
    pub lives: Vec<Life>,
    histories: Vec<History>,
    /// Whether the second worker takes the following messages for as long as the first is busy.
    is_overlapping: bool,
    /// The incarnations that have ended gracefully, and may have left threads behind.
    stopped: Vec<Incarnation>,
    /// The messages that wait for a worker.
    unsent: VecDeque<u32>,
    /// Whether nothing more will be sent.
    pub is_drained: bool,
}

pub(super) fn position_of(actor: Actor) -> usize {
    match actor {
        Actor::A => 0,
        Actor::B => 1,
        Actor::Settle => 2,
    }
}

impl Queue {
    pub fn of(messages: u32) -> Self {
        let histories = vec![History::default(); messages as usize];
        Self { histories, unsent: (1..=messages).collect(), ..Self::default() }
    }

    pub fn worker(&self, actor: Actor) -> &Worker {
        &self.workers[position_of(actor)]
    }

    pub fn worker_mut(&mut self, actor: Actor) -> &mut Worker {
        &mut self.workers[position_of(actor)]
    }

    fn history(&mut self, message: u32) -> &mut History {
        &mut self.histories[message as usize - 1]
    }

    /// `actor`'s incarnation, unless it has crashed or never started.
    pub fn living(&self, actor: Actor) -> Option<Incarnation> {
        self.worker(actor).incarnation.filter(|incarnation| !self.lives[*incarnation].is_dead)
    }

    /// The same, or else a new one, which is about to be given something to do.
    pub fn awaken(&mut self, actor: Actor, has_booted: bool) -> Incarnation {
        let incarnation = self.living(actor).unwrap_or_else(|| {
            let (is_dead, is_stopping, has_met_fault, is_cancellable, is_cancelled) = Default::default();
            self.lives.push(Life {
                actor,
                is_dead,
                has_booted,
                is_stopping,
                has_met_fault,
                is_cancellable,
                is_cancelled,
            });
            self.lives.len() - 1
        });
        self.lives[incarnation].has_met_fault = false;
        *self.worker_mut(actor).incarnation.insert(incarnation)
    }

    /// Whether `actor` is in a delivery, a restart or `settle`.
    pub fn is_busy(&self, actor: Actor) -> bool {
        matches!(self.worker(actor).duty, Duty::Delivering | Duty::Booting | Duty::Settling)
    }

    /// Whether something would start at `actor` now if it had the turn.
    pub fn is_due(&self, actor: Actor, now: Duration) -> bool {
        matches!(self.worker(actor).duty, Duty::Due(at, _) | Duty::Restart(at) if at <= now)
    }

    /// Whether a delivery beside the other worker's is on its way to `actor`.
    pub fn is_expected(&self, actor: Actor) -> bool {
        matches!(self.worker(actor).duty, Duty::Expected(_))
    }

    /// `actor`'s incarnation, if that has been asked to stop.
    pub fn stopping(&self, actor: Actor) -> Option<Incarnation> {
        self.living(actor).filter(|incarnation| self.lives[*incarnation].is_stopping)
    }

    /// When the next message comes.
    pub fn next_due(&self) -> Option<Duration> {
        self.workers.iter().filter_map(|worker| if let Duty::Due(at, _) = worker.duty { Some(at) } else { None }).min()
    }

    /// Whether an earlier message than this one still waits in the queue.
    fn is_early(&self, message: u32) -> bool {
        self.unsent.iter().any(|waiting| *waiting < message)
    }

    /// Sends the message that `actor` has failed to the back, unless the other worker still has it.
    fn put_back(&mut self, actor: Actor) {
        self.worker_mut(actor).duty = Duty::Idle;
        let message = self.worker(actor).message;
        if self.workers.iter().all(|worker| worker.message != message || worker.duty == Duty::Idle) {
            self.unsent.push_back(message);
        }
    }

    /// Notes that a fault has fired, which may be why a `boot` fails.
    pub fn note_fault(&mut self) {
        self.lives.iter_mut().for_each(|life| life.has_met_fault = true);
    }
}

impl Simulation {
    /// The event that what a [`Command::Deliver`] or a [`Command::Settle`] started has ended.
    pub fn ended(&mut self, incarnation: Incarnation, ending: Ending) {
        let life = &mut self.queue.lives[incarnation];
        // A crash has ended it already, and the worker may be in its next life by now.
        if life.is_dead || self.phase == Phase::Over {
            return;
        }
        life.is_cancelled = false;
        let (actor, is_own_failure) = (life.actor, !life.has_booted && !life.has_met_fault);
        let failure = ending.text();
        let worker = self.queue.worker_mut(actor);
        worker.boot_failure = failure.filter(|_| is_own_failure).map(str::to_owned);
        match (worker.duty, worker.delivery) {
            (Duty::Delivering, Some(index)) => {
                worker.duty = Duty::Ended;
                self.recording.deliveries[index].ended = Some((self.moment(), ending));
                self.linger();
                self.note(Change::Delivery(index));
                self.polling.note_event(self.now());
            }
            (Duty::Settling, _) => self.settled(incarnation, &ending),
            (Duty::Booting, _) => self.restarted(actor, failure.is_some()),
            _ => {}
        }
    }

    /// Sends worker A the next message, or a duplicate if the scenario has one. With neither, the queue is drained.
    pub(super) fn send_next(&mut self) {
        while let Some(message) = self.queue.unsent.pop_front() {
            self.queue.history(message).times_first += 1;
            let occurrence = self.queue.history(message).times_first;
            if self.queue.unsent.is_empty() || !self.picks(FaultKind::Reorder, message, occurrence) {
                return self.send(Actor::A, message);
            }
            self.queue.unsent.push_back(message);
            (self.queue.history(message).is_overtaken, self.rules.is_unordered) = (true, true);
        }
        if !self.queue.is_drained && (1..=self.recording.messages).any(|message| self.send_duplicate(message)) {
            return;
        }
        match self.stopping_worker() {
            // Its next `boot` may finish what it left.
            Some(actor) => self.queue.worker_mut(actor).duty = Duty::Restart(self.now()),
            None => self.queue.is_drained = true,
        }
    }

    /// Sends a message from the queue, where it may have gone back to after a failure.
    fn send(&mut self, actor: Actor, message: u32) {
        let is_overtaken = std::mem::take(&mut self.queue.history(message).is_overtaken);
        let causes = FaultSet::NONE.with_if(is_overtaken, FaultKind::Reorder);
        let due = Duty::Due(self.now(), causes);
        let worker = self.queue.worker_mut(actor);
        (worker.message, worker.duty) = (message, due);
        if self.queue.history(message).arrivals != [0; 2] {
            self.send_again(actor, causes);
        }
    }

    fn send_duplicate(&mut self, message: u32) -> bool {
        let History { duplicates, is_acknowledged, .. } = *self.queue.history(message);
        if !(is_acknowledged || duplicates > 0) || !self.picks(FaultKind::DuplicateDelivery, message, duplicates + 1) {
            return false;
        }
        let history = self.queue.history(message);
        (history.duplicates, history.is_acknowledged, history.failures) = (duplicates + 1, false, [0; 2]);
        self.queue.worker_mut(Actor::A).message = message;
        self.send_again(Actor::A, FaultSet::of(&[FaultKind::DuplicateDelivery]));
        true
    }

    fn send_again(&mut self, actor: Actor, causes: FaultSet) {
        let message = self.queue.worker(actor).message;
        self.queue.history(message).redeliveries += 1;
        let occurrence = self.queue.history(message).redeliveries;
        let expiry = self.longest_key_ttl.filter(|_| self.picks(FaultKind::LateRedelivery, message, occurrence));
        let usual = self.rules.gap_after(self.queue.history(message).failures[position_of(actor)]);
        let gap =
            self.rules.first_redelivery.filter(|_| occurrence == 1).or(usual).unwrap_or(self.rules.redeliver_after);
        let gap = expiry.map_or(gap, |ttl| gap.max(ttl + Duration::from_secs(1)));
        let causes = causes.with_if(expiry.is_some(), FaultKind::LateRedelivery);
        self.queue.worker_mut(actor).duty = Duty::Due(self.impose_wait(gap), causes);
    }

    /// Decides what follows the deliveries that have ended.
    pub(super) fn review(&mut self) {
        for actor in WORKERS {
            let Worker { duty, delivery, message, .. } = *self.queue.worker(actor);
            let ending = delivery.and_then(|index| self.recording.deliveries[index].ending());
            if duty == Duty::Ended && ending == Some(&Ending::Acknowledged) {
                self.queue.history(message).is_acknowledged = true;
            }
        }
        for actor in WORKERS {
            let Worker { duty, message, incarnation, .. } = *self.queue.worker(actor);
            if matches!(duty, Duty::Ended | Duty::Due(..)) {
                // One that has come too early may well have to wait, so that uses up none of its redeliveries.
                let is_counted = duty == Duty::Ended && !self.queue.is_early(message);
                let history = self.queue.history(message);
                let failures = &mut history.failures[position_of(actor)];
                *failures += u32::from(is_counted);
                if history.is_acknowledged || self.rules.gap_after(*failures).is_none() {
                    self.queue.worker_mut(actor).duty = Duty::Idle;
                } else if duty == Duty::Ended && self.rules.is_unordered && !self.queue.unsent.is_empty() {
                    self.queue.put_back(actor);
                } else if duty == Duty::Ended {
                    self.send_again(actor, FaultSet::NONE);
                }
            }
            // A crashed worker restarts even with nothing to do, and its `boot` may finish what it left.
            let has_crashed = incarnation.is_some() && self.queue.living(actor).is_none();
            if has_crashed && self.queue.worker(actor).duty == Duty::Idle && self.rules.has_boot {
                self.restart(actor);
            }
        }
        self.queue.is_overlapping &= self.queue.worker(Actor::A).duty == Duty::Delivering;
        if self.queue.is_overlapping && self.queue.worker(Actor::B).duty == Duty::Idle {
            self.queue.unsent.pop_front().into_iter().for_each(|message| self.send(Actor::B, message));
        }
    }

    /// Starts what is due at `actor`, which has just been given the turn.
    pub(super) fn start(&mut self, actor: Actor) {
        if actor == Actor::Settle {
            return self.start_settling();
        }
        // A worker that has been asked to stop ends first. What is due starts at the next rest, in a new incarnation.
        if let Some(incarnation) = self.queue.stopping(actor) {
            self.commands.push_back(Command::Stop(incarnation));
            self.queue.stopped.push(incarnation);
            return self.retire(incarnation);
        }
        self.commands.extend(self.queue.stopped.drain(..).map(Command::Kill));
        let message = match self.queue.worker(actor).duty {
            Duty::Due(_, causes) => Some(self.begin_delivery(actor, causes)),
            Duty::Expected(cause) => Some(self.begin_delivery(actor, FaultSet::of(&[cause]))),
            _ => {
                self.queue.worker_mut(actor).duty = Duty::Booting;
                None
            }
        };
        let incarnation = self.queue.awaken(actor, !self.rules.has_boot);
        self.commands.push_back(Command::Deliver(incarnation, message));
        self.commands.extend(self.queue.worker(actor).is_skewed.then_some(Command::Skew(incarnation)));
        self.polling.note_event(self.now());
    }

    fn begin_delivery(&mut self, actor: Actor, mut causes: FaultSet) -> u32 {
        let message = self.queue.worker(actor).message;
        let arrivals = &mut self.queue.history(message).arrivals[position_of(actor)];
        *arrivals += 1;
        let attempt = *arrivals;
        let could_race = actor == Actor::A && self.queue.worker(Actor::B).duty == Duty::Idle;
        if could_race && self.picks(FaultKind::ConcurrentDelivery, message, attempt) {
            self.queue.history(message).failures[position_of(Actor::B)] = 0;
            let second = self.queue.worker_mut(Actor::B);
            (second.duty, second.message) = (Duty::Expected(FaultKind::ConcurrentDelivery), message);
        } else if could_race && !self.queue.unsent.is_empty() && self.picks(FaultKind::Overlap, message, attempt) {
            (self.queue.is_overlapping, self.rules.is_unordered) = (true, true);
            let following = self.queue.unsent.pop_front().unwrap_or(message);
            let second = self.queue.worker_mut(Actor::B);
            (second.duty, second.message) = (Duty::Expected(FaultKind::Overlap), following);
        }
        if actor == Actor::A
            && !self.queue.worker(actor).is_skewed
            && self.picks(FaultKind::ClockSkew, message, attempt)
        {
            (self.queue.worker_mut(actor).is_skewed, causes) = (true, causes.with_if(true, FaultKind::ClockSkew));
        }
        let (index, began, faults) = (self.recording.deliveries.len(), self.moment(), causes.iter().collect());
        self.recording.deliveries.push(Delivery { message, attempt, actor, faults, began, ended: None });
        self.note(Change::Delivery(index));
        let worker = self.queue.worker_mut(actor);
        (worker.duty, worker.delivery, worker.restarts) = (Duty::Delivering, Some(index), 0);
        message
    }

    fn picks(&mut self, kind: FaultKind, message: u32, occurrence: u32) -> bool {
        self.script.pick(&Point::new(&message_place(message), occurrence, FaultSet::of(&[kind]))).is_some()
    }
}
