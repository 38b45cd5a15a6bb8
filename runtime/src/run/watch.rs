//! Waits until the code under test has come to rest. The conductor decides only then, which is what
//! makes a scenario repeatable on a busy machine.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::host::{Host, HostId};
use super::os::{self, Inspector, ThreadId, Wait, Waiting};
use super::outcome::{Hang, HangCause, Stop};
use super::state::State;
use super::sync::{Guard, is_state_lock, lock};

/// Threads that compute for this long without reaching a site may be spinning until another moves.
const SPIN_LIMIT: Duration = Duration::from_millis(250);
/// The first and the longest pause between two looks at threads that do not report to us.
const FIRST_PAUSE: Duration = Duration::from_micros(40);
const LONGEST_PAUSE: Duration = Duration::from_millis(4);
/// The first pause when a host is running, which will say so itself if it reaches the engine.
const FIRST_PAUSE_FOR_HOST: Duration = Duration::from_micros(500);

/// The state of all threads at an instant when none was running.
#[derive(Default)]
pub(super) struct Rest {
    /// When each runtime next has to look at its timers.
    pub timers: Vec<(HostId, Duration)>,
    /// Every thread that was looked at.
    pub threads: Vec<Waiting>,
    /// Those that wait on something that is neither the engine nor a host's runtime.
    pub others: Vec<Waiting>,
    /// Whether only the conductor can make anything happen.
    pub is_total: bool,
    /// Whether a thread is running after all, and has been for too long to wait for it.
    pub is_forced: bool,
}

pub(super) struct Watch {
    pub inspector: Option<Inspector>,
    /// The conductor, and whatever else ran before the scenario, such as a test runner's main thread.
    bystanders: Vec<ThreadId>,
    pub deadline: Instant,
    /// Whether to give up when the harness is interrupted. Tear-down is not.
    pub is_interruptible: bool,
    /// The tick at which a look first failed, and the time used by then.
    restless_since: Option<(u32, Duration)>,
    started: Instant,
}

impl Watch {
    pub fn new() -> Self {
        let inspector = Inspector::open();
        let bystanders = match &inspector {
            Some(inspector) if inspector.thread_count() > 1 => inspector.threads(),
            _ => vec![os::thread_id()],
        };
        let now = Instant::now();
        Self { inspector, bystanders, deadline: now, is_interruptible: true, restless_since: None, started: now }
    }

    /// Fails if the scenario must not go on.
    fn check(&self, state: &State) -> Result<(), Stop> {
        if let Some(stop) = &state.stop {
            Err(stop.clone())
        } else if self.is_interruptible && state.settings.interrupted.load(Ordering::Relaxed) {
            Err(Stop::Interrupted)
        } else if Instant::now() > self.deadline + state.excused {
            Err(Stop::Hang(Hang { cause: HangCause::TimeLimit, stuck: Vec::new() }))
        } else {
            Ok(())
        }
    }

    /// Waits for rest. None as soon as `is_enough` holds, if that comes first.
    pub fn await_rest(&mut self, is_enough: impl Fn(&State) -> bool) -> Result<Option<(Guard, Rest)>, Stop> {
        let mut state = lock();
        let mut pause = Duration::ZERO;
        loop {
            self.check(&state)?;
            if is_enough(&state) {
                return Ok(None);
            }
            let hosts = || state.hosts.iter().filter(|host| !host.is_gone);
            let no_others = |inspector: &Inspector| inspector.thread_count() == self.bystanders.len() + hosts().count();
            if hosts().all(Host::is_still) && self.inspector.as_ref().is_none_or(no_others) {
                return Ok(Some((state, Rest { is_total: true, ..Rest::default() })));
            }
            let hosts_rest = hosts().all(|host| host.is_still() || host.parked_at.is_some());
            let epoch = state.epoch;
            if hosts_rest || pause >= FIRST_PAUSE_FOR_HOST {
                let rest;
                (state, rest) = self.look(state, hosts_rest);
                match rest {
                    Some(rest) if state.epoch == epoch || rest.is_forced => return Ok(Some((state, rest))),
                    _ if state.epoch != epoch => {
                        pause = Duration::ZERO;
                        continue;
                    }
                    _ => {}
                }
            }
            pause = (pause * 2).clamp(if hosts_rest { FIRST_PAUSE } else { FIRST_PAUSE_FOR_HOST }, LONGEST_PAUSE);
            state = state.wait_for_change(pause);
            if state.epoch != epoch {
                pause = Duration::ZERO;
            }
        }
    }

    /// One look at every thread. The state is unlocked meanwhile, or a thread that wants it would seem to rest.
    fn look(&mut self, state: Guard, hosts_rest: bool) -> (Guard, Option<Rest>) {
        let Some(inspector) = &self.inspector else {
            let is_forced = !hosts_rest && self.is_restless_too_long(state.ticks, self.started.elapsed());
            return (state, (hosts_rest || is_forced).then(|| Rest { is_forced, ..Rest::default() }));
        };
        let hosts = || state.hosts.iter().enumerate().filter(|(_, host)| !host.is_gone);
        let still: Vec<_> = hosts().filter(|(_, host)| host.is_still()).filter_map(|(_, host)| host.thread).collect();
        let parked: Vec<_> = hosts().filter_map(|(id, host)| Some((host.thread?, id, host.parked_at?))).collect();
        let known: Option<Vec<_>> = hosts().map(|(_, host)| host.thread).collect();
        let ticks = state.ticks;
        drop(state);

        let count = inspector.thread_count();
        let mut threads =
            known.filter(|known| self.bystanders.len() + known.len() == count).unwrap_or_else(|| inspector.threads());
        let listed = threads.len();
        threads.retain(|thread| !self.bystanders.contains(thread) && !still.contains(thread));
        // A thread that was started after the list was made has not been looked at.
        let is_complete =
            || inspector.thread_count() == count && (listed == count || listed + self.bystanders.len() == count);
        // Whoever holds the engine's own lock, or a parked runtime's, will let go of it at once.
        let is_held_up = |waiting: &Waiting| match waiting.wait {
            Wait::Lock(futex, _) => is_state_lock(futex) || parked.iter().any(|(own, ..)| *own == waiting.thread),
            _ => false,
        };
        let mut rest = Rest::default();
        let waiting = match inspector.all_waiting(&threads).filter(|all| !all.iter().any(is_held_up) && is_complete()) {
            Some(waiting) => waiting,
            None => {
                let used = inspector.processor_time();
                if !self.is_restless_too_long(ticks, used) {
                    return (lock(), None);
                }
                rest.is_forced = true;
                let one_by_one = threads.iter().filter_map(|thread| self.inspector.as_ref()?.all_waiting(&[*thread]));
                one_by_one.flatten().collect()
            }
        };
        for &thread in &waiting {
            match (parked.iter().find(|(own, ..)| *own == thread.thread), thread.wait) {
                // The timeout that a parked runtime gave to epoll is the distance to its next timer.
                (Some(&(_, host, since)), Wait::Events(Some(timeout))) => rest.timers.push((host, since + timeout)),
                (Some(_), _) => {}
                (None, _) => rest.others.push(thread),
            }
        }
        (lock(), Some(Rest { threads: waiting, ..rest }))
    }

    fn is_restless_too_long(&mut self, ticks: u32, used: Duration) -> bool {
        let (_, since) =
            *self.restless_since.insert(self.restless_since.filter(|(at, _)| *at == ticks).unwrap_or((ticks, used)));
        used.saturating_sub(since) > SPIN_LIMIT
    }
}
