//! The queue: which worker gets the message when, and what follows when a delivery ends.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::host::{self, Job, Local};
use super::outcome::{Change, Stop};
use super::state::State;
use super::sync::lock;
use super::turns::{Duty, WORKERS, position_of};
use crate::model::{Actor, Delivery, Ending, FaultKind, FaultSet};
use crate::registry::{Hooks, Inputs, Shared};
use crate::scenario::{Point, message_place};

/// What the target's functions borrow.
pub(super) struct Stage {
    pub hooks: Arc<Hooks>,
    pub world: Shared,
    pub messages: Vec<Shared>,
}

/// How often each thing has happened to one message.
#[derive(Clone, Copy, Default)]
struct Counts {
    arrivals: [u32; 2],
    redeliveries: u32,
    duplicates: u32,
}

pub(super) struct Deliveries {
    stage: Arc<Stage>,
    counts: Vec<Counts>,
    /// The message in flight, from 1.
    message: u32,
    is_acknowledged: bool,
    redeliveries_left: [u32; 2],
}

impl Deliveries {
    pub fn new(stage: Arc<Stage>) -> Self {
        let counts = vec![Counts::default(); stage.messages.len()];
        Self { stage, counts, message: 0, is_acknowledged: false, redeliveries_left: [0; 2] }
    }

    /// Sends `message` to worker A for the first time.
    pub fn send(&mut self, state: &mut State, message: u32) {
        (self.message, self.is_acknowledged) = (message, false);
        self.redeliveries_left[0] = state.options.redeliveries;
        state.turns.worker_mut(Actor::A).duty = Duty::Due(state.now(), [None; 2]);
    }

    /// Sends an acknowledged message again, if the scenario says so.
    pub fn send_duplicate(&mut self, state: &mut State, message: u32) -> bool {
        let occurrence = self.counts[message as usize - 1].duplicates + 1;
        if !state.recording.is_acknowledged(message) || !picks(state, FaultKind::DuplicateDelivery, message, occurrence)
        {
            return false;
        }
        self.send(state, message);
        self.counts().duplicates = occurrence;
        self.send_again(state, Actor::A, Some(FaultKind::DuplicateDelivery));
        true
    }

    fn send_again(&mut self, state: &mut State, actor: Actor, cause: Option<FaultKind>) {
        self.counts().redeliveries += 1;
        let (message, occurrence) = (self.message, self.counts().redeliveries);
        let expiry = state.longest_key_ttl.filter(|_| picks(state, FaultKind::LateRedelivery, message, occurrence));
        let gap = expiry.map_or(Duration::ZERO, |ttl| ttl + Duration::from_secs(1)).max(state.options.redeliver_after);
        let causes = [cause, expiry.map(|_| FaultKind::LateRedelivery)];
        state.turns.worker_mut(actor).duty = Duty::Due(state.impose_wait(gap), causes);
    }

    fn counts(&mut self) -> &mut Counts {
        &mut self.counts[self.message as usize - 1]
    }

    /// Decides what follows the deliveries that have ended.
    pub fn review(&mut self, state: &mut State) {
        for worker in
            WORKERS.map(|actor| state.turns.worker(actor)).into_iter().filter(|worker| worker.duty == Duty::Ended)
        {
            let ending = worker.delivery.and_then(|index| state.recording.deliveries[index].ending());
            self.is_acknowledged |= ending == Some(&Ending::Acknowledged);
        }
        for (position, actor) in WORKERS.into_iter().enumerate() {
            match state.turns.worker(actor).duty {
                Duty::Ended if !self.is_acknowledged && self.redeliveries_left[position] > 0 => {
                    self.redeliveries_left[position] -= 1;
                    self.send_again(state, actor, None);
                }
                Duty::Ended => state.turns.worker_mut(actor).duty = Duty::Idle,
                Duty::Due(..) if self.is_acknowledged => state.turns.worker_mut(actor).duty = Duty::Idle,
                _ => {}
            }
            // A crashed worker restarts even with nothing to do, and its `boot` may finish what it left.
            let worker = state.turns.worker(actor);
            let has_crashed = worker.host.is_some_and(|host| state.hosts[host].is_dead);
            if has_crashed && worker.duty == Duty::Idle && self.stage.hooks.boot.is_some() {
                state.turns.worker_mut(actor).duty = Duty::Restart;
            }
        }
    }

    /// Starts what is due at `actor`, which has just been given the turn.
    pub fn start(&mut self, state: &mut State, actor: Actor) -> Result<(), Stop> {
        let faults = match state.turns.worker(actor).duty {
            Duty::Due(_, causes) => causes.into_iter().flatten().collect(),
            Duty::Expected => {
                self.redeliveries_left[1] = state.options.redeliveries;
                vec![FaultKind::ConcurrentDelivery]
            }
            _ => {
                state.turns.worker_mut(actor).duty = Duty::Booting;
                return self.assign(state, actor, None);
            }
        };
        let arrivals = &mut self.counts().arrivals[position_of(actor)];
        *arrivals += 1;
        let (attempt, message) = (*arrivals, self.message);
        let could_race = actor == Actor::A && state.turns.worker(Actor::B).duty == Duty::Idle;
        if could_race && picks(state, FaultKind::ConcurrentDelivery, message, attempt) {
            state.turns.worker_mut(Actor::B).duty = Duty::Expected;
        }
        let (index, began) = (state.recording.deliveries.len(), state.moment());
        state.recording.deliveries.push(Delivery { message, attempt, actor, faults, began, ended: None });
        state.note(Change::Delivery(index));
        let worker = state.turns.worker_mut(actor);
        (worker.duty, worker.delivery) = (Duty::Delivering, Some(index));
        self.assign(state, actor, Some(message as usize - 1))
    }

    fn assign(&self, state: &mut State, actor: Actor, message: Option<usize>) -> Result<(), Stop> {
        let stage = self.stage.clone();
        let job: Job = Box::new(move |local| {
            let ending = handle(local, &stage, message).err().unwrap_or(Ending::Acknowledged);
            drop(stage);
            // A crash has ended the delivery already, and the worker may be in its next life by now.
            if ending != Ending::Crashed {
                lock().end_delivery(actor, ending);
            }
        });
        match state.turns.worker(actor).host.filter(|host| !state.hosts[*host].is_dead) {
            Some(host) => state.hosts[host].assign(job),
            None => {
                let hooks = &self.stage.hooks;
                let is_async = hooks.deliver.is_async || hooks.boot.as_ref().is_some_and(|boot| boot.is_async);
                state.turns.worker_mut(actor).host = Some(host::start(state, Some(actor), is_async, job)?);
            }
        }
        Ok(())
    }
}

/// Boots the worker if it has no memory yet, and hands it the message with this index.
fn handle(local: &mut Local, stage: &Stage, message: Option<usize>) -> Result<(), Ending> {
    let world: &dyn Any = &*stage.world;
    if let (Some(boot), None) = (&stage.hooks.boot, &local.memory) {
        local.memory = Some(local.complete(|| (boot.call)(Inputs { world, worker: &(), message: &() }))?);
    }
    let Some(message) = message else { return Ok(()) };
    let inputs = Inputs { world, worker: local.memory.as_deref().unwrap_or(&()), message: &*stage.messages[message] };
    local.complete(|| (stage.hooks.deliver.call)(inputs))
}

fn picks(state: &mut State, kind: FaultKind, message: u32, occurrence: u32) -> bool {
    state.script.pick(&Point::new(&message_place(message), occurrence, FaultSet::of(&[kind]))).is_some()
}
