//! Spreads requests over a thread for each lane, and hands their outcomes back in order.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::model::Stop;
use crate::search::{Outcome, Request};

const POLL: Duration = Duration::from_millis(50);

/// Each request is carried out with the settings `S` as they are when it starts. Dropping this waits for the lanes.
pub(crate) struct Dispatcher<S> {
    shared: Arc<Shared<S>>,
    threads: Vec<JoinHandle<()>>,
    outcomes: Receiver<(u64, Outcome)>,
    submitted: u64,
    collected: u64,
    /// Outcomes that have overtaken an earlier one.
    early: HashMap<u64, Outcome>,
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
    is_closed: bool,
}

impl<S> Shared<S> {
    fn queue(&self) -> MutexGuard<'_, Queue<S>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Clone> Shared<S> {
    /// Waits for work for the lane at `position`. None once there will be no more.
    fn take(&self, position: usize) -> Option<(u64, Request, S)> {
        // A run whose trace will be shown goes to the first lane, so that its job's index is always the same.
        let is_mine = |queue: &Queue<S>| {
            position < queue.lanes
                && queue.requests.front().is_some_and(|(_, request)| position == 0 || request.known.is_some())
        };
        let waited = self.changed.wait_while(self.queue(), |queue| !queue.is_closed && !is_mine(queue));
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let (number, request) = queue.requests.pop_front().filter(|_| !queue.is_closed)?;
        Some((number, request, queue.settings.clone()))
    }
}

impl<S: Clone + Default + Send + 'static> Dispatcher<S> {
    pub fn start(lanes: impl Iterator<Item = impl FnMut(Request, S) -> Outcome + Send + 'static>) -> Self {
        let queue = Queue { requests: VecDeque::new(), settings: S::default(), lanes: usize::MAX, is_closed: false };
        let shared = Arc::new(Shared { queue: Mutex::new(queue), changed: Condvar::new() });
        let (sender, outcomes) = mpsc::channel();
        let threads = lanes.enumerate().map(|(position, mut carry_out)| {
            let (shared, sender) = (shared.clone(), sender.clone());
            std::thread::spawn(move || {
                while let Some((number, request, settings)) = shared.take(position) {
                    let _ = sender.send((number, carry_out(request, settings)));
                }
            })
        });
        Self { threads: threads.collect(), shared, outcomes, submitted: 0, collected: 0, early: HashMap::new() }
    }

    /// Has only the first `count` lanes take requests, and gives how many that is.
    pub fn use_lanes(&mut self, count: usize) -> usize {
        self.shared.queue().lanes = count;
        count.min(self.threads.len())
    }

    pub fn change(&mut self, change: impl FnOnce(&mut S)) {
        change(&mut self.shared.queue().settings);
    }

    pub fn submit(&mut self, request: Request) {
        self.shared.queue().requests.push_back((self.submitted, request));
        self.shared.changed.notify_all();
        self.submitted += 1;
    }

    /// Waits for the outcome of the oldest request, and calls `meanwhile` now and then.
    pub fn collect(&mut self, meanwhile: impl Fn()) -> Outcome {
        self.collected += 1;
        loop {
            if let Some(outcome) = self.early.remove(&(self.collected - 1)) {
                return outcome;
            }
            match self.outcomes.recv_timeout(POLL) {
                Ok((number, outcome)) => drop(self.early.insert(number, outcome)),
                Err(RecvTimeoutError::Timeout) if !self.threads.iter().any(JoinHandle::is_finished) => meanwhile(),
                Err(_) => return Outcome::stopped(Stop::Failed("one of retrial's own threads has ended".to_owned())),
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
