//! How long to wait in real time before acting on a rest.
//!
//! Threads at rest may still wait for something real: a reply from a database, a child process, a
//! `thread::sleep`. Moving the clock then would time out real I/O, and passing the turn would make
//! the schedule depend on the machine. But a worker may also wait inside that database for the other
//! worker's lock, which looks the same, so the patience has to end somewhere.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::os::{Connections, Inspector, ThreadId, Wait, Waiting};
use super::state::State;
use super::watch::Rest;

/// A worker whose real wait lasts longer than this is taken to wait for the other worker.
const RIVAL_BLOCKED: Duration = Duration::from_millis(100);
/// The same for a child process, which is slower and less likely to wait for a lock.
const PROCESS_BLOCKED: Duration = Duration::from_secs(1);
/// The longest real wait for work that nobody seems to need.
const SIDE_WORK: Duration = Duration::from_secs(2);
/// For a connection that owes nothing, but may have more to say.
const OPEN_CONNECTION: Duration = Duration::from_millis(2);
/// For a pipe or Unix socket, which cannot show whether it owes a reply.
const OPAQUE_CONNECTION: Duration = Duration::from_millis(500);
/// For a site's body, which is likely to wait for I/O even if none can be seen, such as a reply's next part.
const IN_BODY: Duration = Duration::from_secs(1);
/// A deadlock is an error, so it has to last this long before it is believed.
const DEADLOCK: Duration = Duration::from_millis(10);
/// Where threads and connections cannot be seen.
const UNSEEN: Duration = Duration::from_millis(3);
/// A wait with a time limit of up to this is a nap. A longer limit is a safety net.
const LONGEST_NAP: Duration = Duration::from_secs(2);
/// A wait with a limit beyond this has none.
const NEVER: Duration = Duration::from_secs(3600);
/// A thread that naps this often and this long with nothing to show for it is a ticker.
const TICKER_NAPS: u64 = 2;
const TICKER_TIME: Duration = Duration::from_millis(250);

/// What the conductor is about to do.
#[derive(Clone, Copy, Debug)]
pub(super) enum Intent {
    /// Let a call go on.
    Turn,
    /// Move the clock this far.
    Advance(Duration),
    /// Declare the message done with.
    Finish,
    /// Declare a deadlock.
    GiveUp,
}

pub(super) struct Patience {
    /// The latest sign of life: the tick and the connections, and when they were first seen.
    sign: (u32, Connections),
    sign_seen: Instant,
    clock_moved: Instant,
    /// The longest that a real wait has lasted before it ended by itself.
    slowest_reply: Duration,
    is_waiting: bool,
    /// Each napping thread's count of blocks when the latest sign of life was seen.
    nappers: HashMap<ThreadId, u64>,
    tickers: Vec<ThreadId>,
    /// The threads that `setup` left, as they waited then.
    world_threads: Vec<Waiting>,
}

impl Patience {
    pub fn new() -> Self {
        Self {
            sign: Default::default(),
            sign_seen: Instant::now(),
            clock_moved: Instant::now(),
            slowest_reply: Duration::ZERO,
            is_waiting: false,
            nappers: HashMap::new(),
            tickers: Vec::new(),
            world_threads: Vec::new(),
        }
    }

    /// Notes the threads that `setup` left. One that naps with nothing to do is a ticker.
    pub fn note_world(&mut self, state: &State, rest: &Rest) {
        self.world_threads = rest.others.clone();
        self.tickers =
            rest.others.iter().filter(|other| nap_of(state, other).is_some()).map(|other| other.thread).collect();
    }

    /// Whether a thread that is at work would have gone on within `redeliver_after`, had we waited.
    pub fn leaves_thread_behind(&self, state: &State, rest: &Rest) -> bool {
        let is_at_work = |other: &&Waiting| {
            let was_on_a_timer = self.in_world(other).is_some_and(|idle| idle.wait.length().is_some());
            !was_on_a_timer || state.retrying_threads.contains(&other.thread)
        };
        let mut lengths = rest.others.iter().filter(is_at_work).filter_map(|other| other.wait.length());
        rest.is_forced || lengths.any(|length| length < state.options.redeliver_after)
    }

    /// Whether work that no delivery waits for is still owed a reply.
    pub fn leaves_reply_behind(&self, state: &State, rest: &Rest) -> bool {
        let is_waiting = self.has_background(state, rest) || state.is_in_body();
        !rest.is_total && self.sign.1.owed && state.turns.busy_workers() == 0 && is_waiting
    }

    /// How a thread waited when `setup` ended, if it was there.
    fn in_world(&self, thread: &Waiting) -> Option<&Waiting> {
        self.world_threads.iter().find(|idle| idle.thread == thread.thread)
    }

    fn is_reading(&self, rest: &Rest) -> bool {
        rest.others.iter().any(|other| other.wait == Wait::Input && self.in_world(other).is_none())
    }

    fn has_background(&self, state: &State, rest: &Rest) -> bool {
        self.is_reading(rest)
            || state.hosts.iter().any(|host| (host.worker.is_some() || !state.is_delivering()) && host.has_tasks())
    }

    pub fn note_clock_moved(&mut self) {
        self.clock_moved = Instant::now();
    }

    /// Whether to wait some more before acting on `intent`.
    pub fn holds_back(
        &mut self,
        intent: Intent,
        state: &State,
        rest: &Rest,
        mut inspector: Option<&mut Inspector>,
    ) -> bool {
        let is_blind = inspector.is_none();
        let has_rival = state.turns.is_contended();
        if (rest.is_total && !is_blind) || (matches!(intent, Intent::Turn) && !has_rival) {
            self.is_waiting = false;
            return false;
        }
        let connections = inspector.as_deref_mut().map(Inspector::connections).unwrap_or_default();
        self.note_sign((state.ticks, connections));
        let allowance =
            if is_blind { blind_allowance(state, rest) } else { self.allowance(intent, state, rest, connections) };

        let is_anyone_asleep = state.turns.sleepers().next().is_some();
        let is_contested = matches!(intent, Intent::Turn) || state.turns.busy_workers() == 2;
        let usual = if awaits_process(state, rest, connections) { PROCESS_BLOCKED } else { RIVAL_BLOCKED };
        let is_overdue = is_contested && self.sign_seen.elapsed() >= usual;
        let crowding = inspector.as_deref().filter(|_| is_overdue).map_or(1, Inspector::crowding);
        let rival_blocked = (usual * crowding).max(self.slowest_reply * 3);
        let cap = match (intent, state.turns.busy_workers()) {
            (Intent::Turn, _) => rival_blocked,
            (Intent::GiveUp, _) => Duration::MAX,
            (_, 2) if is_anyone_asleep => rival_blocked,
            (_, 0) if state.is_delivering() || matches!(intent, Intent::Finish) => state.background_limit(),
            (_, busy) if busy == 2 || is_anyone_asleep => SIDE_WORK,
            _ => Duration::MAX,
        };
        // Once a timer's whole length has passed in real time, it would have fired in production too.
        let has_really_expired =
            matches!(intent, Intent::Advance(by) if self.sign_seen.max(self.clock_moved).elapsed() >= by);
        let would_expire = real_timeout(intent, state, rest).is_some_and(|limit| limit <= state.background_limit());
        let patience = if would_expire { state.background_limit() + TICKER_TIME } else { allowance.min(cap) };
        self.is_waiting = self.sign_seen.elapsed() < patience && !has_really_expired;
        // The connections were read after the threads. A reply may have come, and been dealt with, in between.
        self.is_waiting || (!rest.is_forced && inspector.is_some_and(|inspector| !inspector.still_wait(&rest.threads)))
    }

    fn note_sign(&mut self, sign: (u32, Connections)) {
        if std::mem::replace(&mut self.sign, sign) != sign {
            if self.is_waiting {
                self.slowest_reply = self.slowest_reply.max(self.sign_seen.elapsed());
            }
            self.sign_seen = Instant::now();
            self.nappers.clear();
        }
    }

    /// How long what is going on deserves, if nothing else is at stake.
    fn allowance(&mut self, intent: Intent, state: &State, rest: &Rest, connections: Connections) -> Duration {
        let is_awaited =
            state.turns.busy_workers() > 0 || state.hosts.iter().any(|host| host.worker.is_none() && host.has_job);
        let own_threads = || rest.others.iter().filter(|other| self.in_world(other).is_none());
        let (is_reading, has_background) = (self.is_reading(rest), self.has_background(state, rest));
        let is_connected = connections.open || connections.opaque;

        let could_wake = |other: &Waiting| {
            matches!(other.wait, Wait::Sleep(_) | Wait::Process)
                || other.wait.limit().is_some_and(|limit| limit < NEVER)
        };
        let is_serving = connections.owed_within && rest.others.iter().any(could_wake);
        let is_alive =
            matches!(intent, Intent::GiveUp) && (is_connected || is_reading || rest.others.iter().any(could_wake));
        let awaits_process =
            awaits_process(state, rest, connections) || own_threads().any(|other| other.wait == Wait::Process);
        let awaits_reply = connections.owed || is_serving;
        if rest.is_forced
            || is_alive
            || awaits_process
            || (awaits_reply && (is_awaited || state.is_in_body()))
            || self.has_napper(state, rest)
        {
            Duration::MAX
        } else if awaits_reply && has_background {
            SIDE_WORK
        } else if is_connected && state.is_in_body() {
            IN_BODY
        } else if connections.opaque
            && is_awaited
            && state.turns.sleepers().next().is_none()
            && !matches!(intent, Intent::Turn)
        {
            OPAQUE_CONNECTION
        } else if matches!(intent, Intent::GiveUp) {
            DEADLOCK
        } else if is_connected && (is_awaited || has_background) {
            OPEN_CONNECTION
        } else {
            Duration::ZERO
        }
    }

    /// Whether a thread sleeps in real time and may do something of interest when it wakes.
    fn has_napper(&mut self, state: &State, rest: &Rest) -> bool {
        let mut found = false;
        for (napper, length) in rest.others.iter().filter_map(|other| Some((other, nap_of(state, other)?))) {
            let naps = napper.blocks.saturating_sub(*self.nappers.entry(napper.thread).or_insert(napper.blocks));
            let is_ticker = self.tickers.contains(&napper.thread);
            if !is_ticker && naps >= TICKER_NAPS && self.sign_seen.elapsed() >= TICKER_TIME {
                self.tickers.push(napper.thread);
            }
            // A ticker may poll for work, so it gets to look once more if that is soon. The world's are mostly
            // servers, which are waited for only when they have a failed call to repeat.
            let may_poll = self.in_world(napper).is_none() || state.retrying_threads.contains(&napper.thread);
            found |= !is_ticker || (may_poll && naps < 2 && length < TICKER_TIME);
        }
        found
    }
}

/// The shortest time limit on the real clock, such as that of `recv_timeout`, that a worker's own
/// thread has set and that would expire during the wait that the scenario imposes.
pub(super) fn real_timeout(intent: Intent, state: &State, rest: &Rest) -> Option<Duration> {
    let Intent::Advance(by) = intent else { return None };
    state.turns.sleepers().next()?;
    let limits = rest.others.iter().filter(|other| state.is_host(other)).filter_map(|other| other.wait.limit());
    limits.min().filter(|limit| *limit < by && !state.options.real_clock)
}

/// Whether a host's own thread is blocked on a child process, or on its output.
fn awaits_process(state: &State, rest: &Rest, connections: Connections) -> bool {
    let mut hosts = rest.others.iter().filter(|other| state.is_host(other));
    hosts.any(|host| {
        host.wait == Wait::Process || (connections.opaque && matches!(host.wait, Wait::Input | Wait::Events(_)))
    })
}

/// For how long a thread sleeps, if its waking is worth waiting for.
fn nap_of(state: &State, thread: &Waiting) -> Option<Duration> {
    match thread.wait {
        Wait::Sleep(length) => {
            Some(length).filter(|length| *length <= state.background_limit() || state.is_host(thread))
        }
        wait => wait.limit().filter(|limit| *limit <= LONGEST_NAP),
    }
}

fn blind_allowance(state: &State, rest: &Rest) -> Duration {
    if rest.is_forced {
        Duration::MAX
    } else if state.is_in_body() {
        IN_BODY
    } else {
        UNSEEN
    }
}

impl State {
    fn is_host(&self, thread: &Waiting) -> bool {
        self.hosts.iter().any(|host| host.thread == Some(thread.thread))
    }

    /// The real time that work gets which nobody waits for.
    pub(super) fn background_limit(&self) -> Duration {
        self.settings.time_limit / 2
    }

    /// Whether the workers are at work, rather than one of the world's functions.
    fn is_delivering(&self) -> bool {
        self.phase == super::state::Phase::Deliveries
    }

    /// Whether a read or write is in its body, and not merely around a call that waits for the engine.
    fn is_in_body(&self) -> bool {
        self.open_bodies.iter().map(|open| &self.recording.operations[open.operation]).any(|call| {
            call.site.kind.touches_world() && self.turns.waiters.iter().all(|waiter| waiter.caller.actor != call.actor)
        })
    }
}
