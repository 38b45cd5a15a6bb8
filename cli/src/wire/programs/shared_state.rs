//! What the tasks of one scenario share: the simulation, and what is known of each worker's processes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use retrial::__engine::backend::{Entry, Returned};
use tokio::sync::{Notify, oneshot};

use super::threads::Members;
use crate::model::{Caveat, Fault, FaultKind, FaultSet, Obstacle, SiteKind, Stop, goes_by_server_time};
use crate::simulation::{Arrival, CallId, Command, Crashed, Incarnation, Move, Phase, Simulation};
use crate::supervisor::Endpoint;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::{Awaited, GUESSED_LULL, Gate, Ticket};
use crate::wire::protocols::process::Process;
use crate::wire::protocols::protocol::Pending;

pub(super) struct SharedState {
    state: Mutex<State>,
    /// Tells the conductor that there may be something for it to do.
    pub changed: Notify,
}

pub(super) struct State {
    pub simulation: Simulation,
    pub workers: BTreeMap<Incarnation, Presence>,
    /// The commands that are about processes, and so are left to the conductor.
    pub commands: VecDeque<Command>,
    /// The calls that wait for their turn or for the clock, and whose they are.
    pub held: BTreeMap<CallId, (Incarnation, Waker)>,
    /// These hear of the next rest.
    pub lulls: Vec<oneshot::Sender<()>>,
    /// The names of the wires that have been used.
    pub connected: BTreeSet<String>,
    /// On the real clock the scenario's follows that, which was last read at this time, but stops at the `horizon`.
    read_at: Option<Instant>,
    pub horizon: Duration,
    /// The sites that a worker called between its deliveries, with how often if they are reads.
    pub background: BTreeMap<String, u32>,
    /// Whether a worker went on after a call of its had failed, and so may try that again later.
    pub may_retry_later: bool,
    pub can_shut_down: bool,
    /// Whether the second worker's messages go to the first one's process, and which incarnation of it has no process.
    pub is_one_process: bool,
    pub guest: Option<Incarnation>,
    /// The messages whose commands have run, or are running.
    pub sent: BTreeSet<u32>,
    /// Where the supervised processes listen.
    pub listeners: Vec<Endpoint>,
    /// Counts all that the workers do. It also numbers their exchanges.
    pub activity: usize,
}

/// What is known of one incarnation's processes.
#[derive(Default)]
pub(super) struct Presence {
    /// The program's latest process, and all that have been started for it, the commands of its messages included.
    pub program: Weak<Process>,
    pub started: Vec<Weak<Process>>,
    /// The port that a service has been given, and that same port once it listens there.
    pub promised_port: Option<u16>,
    pub port: Option<u16>,
    /// Hears when it has done all that it does on starting.
    pub awaits_calm: Option<oneshot::Sender<()>>,
    /// Whether it is starting or handling a message.
    pub is_working: bool,
    /// Whether it has been sent SIGTERM, and whether it has yet to come to rest since.
    pub is_stopping: bool,
    pub is_signalled: bool,
    pub has_failed_call: bool,
    /// When it was last seen to do something.
    pub active_at: Option<Instant>,
    /// When its wires last carried something.
    pub heard_at: Option<Instant>,
    /// Its requests that an upstream has yet to answer, each with when it was made.
    pub exchanges: BTreeMap<usize, (Awaited, Instant)>,
    pub open_calls: usize,
    pub members: Members,
}

impl Presence {
    pub fn processes(&self) -> impl Iterator<Item = Arc<Process>> {
        self.started.iter().filter_map(Weak::upgrade)
    }

    /// The replies that are sure to come.
    pub fn replies(&self) -> impl Iterator<Item = &Awaited> {
        self.exchanges.values().map(|(awaited, _)| awaited).filter(|awaited| !awaited.is_open_ended)
    }
}

impl SharedState {
    pub fn new(simulation: Simulation, can_shut_down: bool, is_one_process: bool, is_clock_real: bool) -> Arc<Self> {
        let (workers, commands, held, connected, background, may_retry_later, sent, listeners, activity) =
            Default::default();
        let (read_at, horizon) = (is_clock_real.then(Instant::now), Duration::MAX);
        let state = State {
            simulation,
            workers,
            commands,
            held,
            lulls: Vec::new(),
            connected,
            read_at,
            horizon,
            background,
            may_retry_later,
            can_shut_down,
            is_one_process,
            guest: None,
            sent,
            listeners,
            activity,
        };
        Arc::new(Self { state: Mutex::new(state), changed: Notify::new() })
    }

    pub fn lock(&self) -> Guard<'_> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(passed) = state.read_at.as_mut().map(|read_at| std::mem::replace(read_at, Instant::now()).elapsed())
        {
            let before = state.simulation.now();
            let now = (before + passed).min(state.horizon).max(before);
            state.simulation.set_now(now);
        }
        Guard { state, shared: self }
    }

    /// The gate for an incarnation's proxies.
    pub fn gate(self: &Arc<Self>, incarnation: Incarnation) -> Arc<dyn Gate> {
        Arc::new(Caller { shared: self.clone(), incarnation })
    }
}

impl State {
    /// Notes that an incarnation does something, and gives what is known of it.
    pub fn touch(&mut self, incarnation: Incarnation) -> &mut Presence {
        self.activity += 1;
        let worker = self.workers.entry(incarnation).or_default();
        (worker.active_at, worker.heard_at) = (Some(Instant::now()), Some(Instant::now()));
        worker
    }

    pub fn is_clock_real(&self) -> bool {
        self.read_at.is_some()
    }

    /// The backends of an unsupervised PostgreSQL that are waited for.
    pub fn backends(&self) -> Vec<i32> {
        let is_unseen = |it: &&Awaited| it.upstream.as_ref().is_some_and(|upstream| !self.listeners.contains(upstream));
        self.workers.values().flat_map(Presence::replies).filter(is_unseen).filter_map(|it| it.backend).collect()
    }

    /// Whose a new call is that comes from the process of `owner`. Of two deliveries in one process, it is that of the one
    /// which has no call open, and else of the one that has the turn.
    fn caller(&self, owner: Incarnation) -> Incarnation {
        let simulation = &self.simulation;
        let guest = self.guest.filter(|guest| simulation.first_worker_beside(*guest) == Some(owner));
        let rank = |life: &Incarnation| {
            let worker = &self.workers[life];
            (worker.is_working, worker.open_calls == 0, simulation.holder() == Some(*life))
        };
        guest.filter(|guest| self.workers[guest].is_working && rank(guest) > rank(&owner)).unwrap_or(owner)
    }

    /// Tells of a rest. False if nobody waits for one.
    pub fn release_lulls(&mut self) -> bool {
        self.lulls.drain(..).filter_map(|lull| lull.send(()).ok()).count() > 0
    }

    /// Tells the workers that are starting that all is calm, but for one whose own call is `next`. False if none is told.
    pub fn release_calm_waiters(&mut self, next: Move) -> bool {
        let simulation = &self.simulation;
        let calm = self.workers.iter_mut().filter(|(life, _)| next != Move::Turn(simulation.actor_of(**life)));
        calm.filter_map(|(_, worker)| worker.awaits_calm.take()?.send(()).ok()).count() > 0
    }
}

/// Access to the state. Dropping it carries out the simulation's commands, or leaves them to the conductor.
pub(super) struct Guard<'a> {
    state: MutexGuard<'a, State>,
    shared: &'a SharedState,
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        while let Some(command) = self.simulation.next_command() {
            if let Command::Resume(call) = command {
                let Some((incarnation, waker)) = self.held.remove(&call) else { continue };
                self.touch(incarnation);
                waker.wake();
            } else {
                self.commands.push_back(command);
                self.shared.changed.notify_one();
            }
        }
    }
}

impl Deref for Guard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

#[derive(Clone)]
struct Caller {
    shared: Arc<SharedState>,
    incarnation: Incarnation,
}

impl Gate for Caller {
    fn arrive(&self, mut arrival: Arrival) -> Option<Box<dyn Ticket>> {
        let mut state = self.shared.lock();
        // A service stays up, so that `state` and the invariants can ask it.
        if state.simulation.phase() == Phase::Over {
            return None;
        }
        let incarnation = state.caller(self.incarnation);
        let worker = state.touch(incarnation);
        worker.open_calls += 1;
        if !worker.is_working && state.simulation.phase() == Phase::Deliveries {
            let reads = u32::from(arrival.site.kind == SiteKind::Read);
            *state.background.entry(arrival.site.name.clone()).or_default() += reads;
        }
        arrival.possible = arrival.possible.with_if(state.can_shut_down, FaultKind::Shutdown);
        if state.is_one_process {
            arrival.possible = arrival.possible.without(FaultSet::of(&[FaultKind::Crash, FaultKind::Shutdown]));
        }
        let id = state.simulation.arrive(Arrival { incarnation: Some(incarnation), ..arrival })?;
        Some(Box::new(WorkerTicket { caller: Self { incarnation, ..self.clone() }, id, is_closed: false }))
    }

    /// Which delivery has ended shows only at a rest.
    fn hold(&self) -> Option<Pending<'static, ()>> {
        let has_guest = self.shared.lock().guest.is_some();
        has_guest.then(|| self.lull())
    }

    fn vary(&self, ways: FaultSet, answers: &[String]) -> Option<FaultKind> {
        self.shared.lock().simulation.vary(Some(self.incarnation), ways, answers)
    }

    fn has_tool_failed(&self) -> bool {
        self.shared.lock().simulation.has_tool_failed(Some(self.incarnation))
    }

    fn seed(&self) -> u64 {
        self.shared.lock().simulation.seed()
    }

    fn exchange(&self, awaited: Awaited) -> Option<Box<dyn Send + Sync>> {
        let (incarnation, mut state) = (self.incarnation, self.shared.lock());
        let number = state.activity;
        state.touch(incarnation).exchanges.insert(number, (awaited, Instant::now()));
        Some(Box::new(Exchange { shared: self.shared.clone(), incarnation, number }))
    }

    fn ask_store(&self, variable: &str, store: &Address, request: &[u8]) {
        let mut state = self.shared.lock();
        if !state.listeners.contains(&store.endpoint()) {
            state.simulation.speak_to_other_clock(variable, goes_by_server_time(request));
        }
    }

    fn connected(&self, variable: &str) {
        let mut state = self.shared.lock();
        state.touch(self.incarnation);
        state.connected.insert(variable.to_owned());
    }

    fn lull(&self) -> Pending<'static, ()> {
        let ((sender, lull), mut state) = (oneshot::channel(), self.shared.lock());
        // Once the recording has ended, nobody looks for a rest.
        if state.is_clock_real() || state.simulation.phase() == Phase::Over {
            return Box::pin(tokio::time::sleep(GUESSED_LULL));
        }
        state.lulls.push(sender);
        self.shared.changed.notify_one();
        Box::pin(async { drop(lull.await) })
    }

    fn qualify(&self, caveat: Caveat) {
        self.shared.lock().simulation.qualify(caveat);
    }

    fn obstruct(&self, reason: String) {
        self.shared.lock().simulation.obstruct(Obstacle::HookFailed(reason));
    }

    fn halt(&self, reason: String) {
        self.shared.lock().simulation.halt(Stop::Failed(reason));
        self.shared.changed.notify_one();
    }
}

struct Exchange {
    shared: Arc<SharedState>,
    incarnation: Incarnation,
    number: usize,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.shared.lock().touch(self.incarnation).exchanges.remove(&self.number);
    }
}

struct WorkerTicket {
    caller: Caller,
    id: CallId,
    is_closed: bool,
}

impl WorkerTicket {
    fn poll<T>(&self, cx: &Context<'_>, step: impl FnOnce(&mut Simulation) -> Poll<Result<T, Crashed>>) -> Poll<T> {
        let mut state = self.caller.shared.lock();
        match step(&mut state.simulation) {
            Poll::Ready(Ok(value)) => return Poll::Ready(value),
            // The conductor is about to kill the caller, which must hear nothing first.
            Poll::Ready(Err(Crashed)) => {}
            Poll::Pending => {
                state.held.insert(self.id, (self.caller.incarnation, cx.waker().clone()));
                self.caller.shared.changed.notify_one();
            }
        }
        Poll::Pending
    }
}

impl Ticket for WorkerTicket {
    fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry> {
        // A rest on the real clock is a slow guess, so there only two workers wait for one.
        let is_clock_real = self.caller.shared.lock().is_clock_real();
        self.poll(cx, |simulation| simulation.enter(self.id, is_clock_real && !simulation.is_contended()))
    }

    fn returned(&mut self, returned: Returned) -> Option<Fault> {
        self.caller.shared.lock().simulation.returned(self.id, returned)
    }

    fn replaced(&mut self, returned: Returned) {
        let mut state = self.caller.shared.lock();
        state.simulation.replaced(self.id, returned);
        let worker = state.touch(self.caller.incarnation);
        worker.has_failed_call = true;
        state.may_retry_later |= !worker.is_working;
    }

    fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let left = self.poll(cx, |simulation| simulation.leave(self.id));
        self.is_closed = left.is_ready();
        left
    }
}

impl Drop for WorkerTicket {
    fn drop(&mut self) {
        let mut state = self.caller.shared.lock();
        state.touch(self.caller.incarnation).open_calls -= 1;
        if !self.is_closed {
            state.held.remove(&self.id);
            state.simulation.abandon(self.id, false);
        }
    }
}
