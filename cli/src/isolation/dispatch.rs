//! Spreads requests over a thread for each lane, and hands their trials back in order.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::model::Stop;
use crate::search::{Outcome, Request, Trial};

const POLL: Duration = Duration::from_millis(50);
const THREAD_ENDED: &str = "one of retrial's own threads has ended";

/// Each request is carried out with the settings `S` as they are when it starts. Dropping this waits for the lanes.
pub(crate) struct Dispatcher<S> {
    shared: Arc<Shared<S>>,
    threads: Vec<JoinHandle<()>>,
    trials: Receiver<(u64, Option<Trial>)>,
    submitted: u64,
    collected: u64,
    /// Trials that have overtaken an earlier one.
    early: HashMap<u64, Option<Trial>>,
}

struct Shared<S> {
    queue: Mutex<Queue<S>>,
    changed: Condvar,
}

struct Queue<S> {
    requests: VecDeque<(u64, Request)>,
    settings: S,
    /// How many of the lanes take part.
    lanes: usize,
    /// From this instant on, no request starts.
    deadline: Option<Instant>,
    is_closed: bool,
}

impl<S> Shared<S> {
    fn queue(&self) -> MutexGuard<'_, Queue<S>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Clone> Shared<S> {
    /// Waits for work for the lane at `position`, which is none if it comes too late. None once there will be no more.
    fn take(&self, position: usize) -> Option<(u64, Option<(Request, S)>)> {
        // A run whose trace will be shown goes to the first lane, so that its job's index is always the same.
        let is_mine = |queue: &Queue<S>| {
            position < queue.lanes
                && queue.requests.front().is_some_and(|(_, request)| position == 0 || request.known.is_some())
        };
        let waited = self.changed.wait_while(self.queue(), |queue| !queue.is_closed && !is_mine(queue));
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let (number, request) = queue.requests.pop_front().filter(|_| !queue.is_closed)?;
        let is_in_time = queue.deadline.is_none_or(|deadline| Instant::now() < deadline);
        Some((number, is_in_time.then(|| (request, queue.settings.clone()))))
    }
}

impl<S: Clone + Default + Send + 'static> Dispatcher<S> {
    pub fn start(lanes: impl Iterator<Item = impl FnMut(Request, S) -> Trial + Send + 'static>) -> Self {
        let (requests, settings, deadline, is_closed) = Default::default();
        let queue = Queue { requests, settings, lanes: usize::MAX, deadline, is_closed };
        let shared = Arc::new(Shared { queue: Mutex::new(queue), changed: Condvar::new() });
        let (sender, trials) = mpsc::channel();
        let threads = lanes.enumerate().map(|(position, mut carry_out)| {
            let (shared, sender) = (shared.clone(), sender.clone());
            std::thread::spawn(move || {
                while let Some((number, work)) = shared.take(position) {
                    let _ = sender.send((number, work.map(|(request, settings)| carry_out(request, settings))));
                }
            })
        });
        Self { threads: threads.collect(), shared, trials, submitted: 0, collected: 0, early: HashMap::new() }
    }

    /// Has only the first `count` lanes take requests, and gives how many that is.
    pub fn use_lanes(&mut self, count: usize) -> usize {
        self.shared.queue().lanes = count;
        count.min(self.threads.len())
    }

    pub fn change(&mut self, change: impl FnOnce(&mut S)) {
        change(&mut self.shared.queue().settings);
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.shared.queue().deadline = deadline;
    }

    pub fn submit(&mut self, request: Request) {
        self.shared.queue().requests.push_back((self.submitted, request));
        self.shared.changed.notify_all();
        self.submitted += 1;
    }

    /// Waits for the trial of the oldest request, and calls `meanwhile` now and then.
    pub fn collect(&mut self, meanwhile: impl Fn()) -> Option<Trial> {
        self.collected += 1;
        loop {
            if let Some(trial) = self.early.remove(&(self.collected - 1)) {
                return trial;
            }
            match self.trials.recv_timeout(POLL) {
                Ok((number, trial)) => drop(self.early.insert(number, trial)),
                Err(RecvTimeoutError::Timeout) if !self.threads.iter().any(JoinHandle::is_finished) => meanwhile(),
                Err(_) => return Some(Outcome::stopped(Stop::Failed(THREAD_ENDED.to_owned())).into()),
            }
        }
    }
}

impl<S> Dispatcher<S> {
    /// Drops the requests that have not started, and waits for the lanes to end.
    pub fn close(&mut self) {
        self.shared.queue().is_closed = true;
        self.shared.changed.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl<S> Drop for Dispatcher<S> {
    fn drop(&mut self) {
        self.close();
    }
}
