//! Spreads requests over the lanes, and hands their outcomes back in order.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::ProgressBar;

use super::is_interrupted;
use super::lane::{Lane, carry_out};
use super::slots::Slots;
use super::wire::{Context, Custody, Order};
use crate::model::{Recording, Stop, Target, Work};
use crate::search::{Outcome, Request, Runner};

/// How many requests wait for each lane, so that one slow scenario does not idle the others.
const QUEUED_PER_LANE: usize = 16;
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// The lanes. Dropping it waits for their processes to end.
pub(crate) struct Pool {
    shared: Arc<Shared>,
    outcomes: Receiver<(u64, Outcome)>,
    interrupters: Vec<Box<dyn Fn() + Send>>,
    threads: Vec<JoinHandle<()>>,
    _slots: Slots,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<(u64, Request)>,
    /// What the requests are about.
    subject: Option<(&'static Target, Arc<Context>)>,
    time_limit: Duration,
    /// How many of the lanes take part.
    lanes: usize,
    is_closed: bool,
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pool {
    pub(super) fn new(lanes: Vec<Box<dyn Lane>>, slots: Slots) -> Self {
        let (shared, (sender, outcomes)) = (Arc::<Shared>::default(), mpsc::channel());
        let interrupters = lanes.iter().map(|lane| lane.interrupter()).collect();
        let start = |(position, (lane, job))| {
            let (shared, sender) = (shared.clone(), sender.clone());
            std::thread::spawn(move || work(lane, position, job, &shared, &sender))
        };
        let threads = lanes.into_iter().zip(slots.indices.iter().copied()).enumerate().map(start).collect();
        Self { shared, outcomes, interrupters, threads, _slots: slots }
    }

    /// A runner for `target` that uses up to `jobs` lanes.
    pub fn runner(&mut self, target: &'static Target, jobs: usize, progress: ProgressBar) -> TargetRunner<'_> {
        let (mut queue, statics) = (self.shared.queue(), crate::in_process::statics().unwrap_or_default().to_vec());
        queue.subject =
            Some((target, Arc::new(Context { target: target.path.clone(), statics, ..Context::default() })));
        queue.lanes = jobs.min(self.threads.len());
        let window = queue.lanes * QUEUED_PER_LANE;
        drop(queue);
        TargetRunner { pool: self, window, progress, submitted: 0, collected: 0, early: HashMap::new() }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.queue().is_closed = true;
        self.shared.changed.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn work(mut lane: Box<dyn Lane>, position: usize, job: usize, shared: &Shared, outcomes: &Sender<(u64, Outcome)>) {
    loop {
        // A run whose trace will be shown goes to the first lane, so that its `job_index()` is always the same.
        let is_mine = |queue: &Queue| {
            position < queue.lanes
                && queue.requests.front().is_some_and(|(_, request)| position == 0 || request.known.is_some())
        };
        let waited = shared.changed.wait_while(shared.queue(), |queue| !queue.is_closed && !is_mine(queue));
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let (Some((number, request)), Some((target, context))) = (queue.requests.pop_front(), queue.subject.clone())
        else {
            return;
        };
        let time_limit = queue.time_limit;
        drop(queue);
        // A process keeps its own limits, one for each phase. With a real clock, its waits come on top.
        let kill_after =
            if target.options.real_clock { Duration::MAX } else { time_limit * 7 + Duration::from_secs(2) };
        let custody = Custody {
            kill_after,
            grace: time_limit + Duration::from_secs(2),
            spares_children: request.work == Work::Prepare,
        };
        let order = Order { request, job, time_limit, keeps_journal: false, custody };
        let _ = outcomes.send((number, carry_out(&mut *lane, target, &context, &order)));
    }
}

/// Runs the scenarios of one target.
pub(crate) struct TargetRunner<'a> {
    pool: &'a Pool,
    window: usize,
    progress: ProgressBar,
    submitted: u64,
    collected: u64,
    /// Outcomes that have overtaken an earlier one.
    early: HashMap<u64, Outcome>,
}

impl TargetRunner<'_> {
    /// Has the pool's wrapper go around the target, and tells it this.
    #[cfg_attr(not(feature = "behave"), expect(dead_code))]
    pub fn set_brief(&mut self, brief: &impl serde::Serialize, has_teardown: bool) {
        self.change_context(|context| {
            (context.brief, context.has_teardown) = (serde_json::to_value(brief).ok(), has_teardown)
        });
    }

    fn change_context(&mut self, change: impl FnOnce(&mut Context)) {
        if let Some((_, context)) = &mut self.pool.shared.queue().subject {
            // A new allocation is how the lanes tell that it has changed.
            let mut changed = Context::clone(context);
            change(&mut changed);
            *context = Arc::new(changed);
        }
    }
}

impl Runner for TargetRunner<'_> {
    fn window(&self) -> usize {
        self.window
    }

    fn set_baseline(&mut self, baseline: &Recording, fresh: &[String]) {
        self.change_context(|context| context.baseline = Some((baseline.clone(), fresh.to_vec())));
    }

    fn set_time_limit(&mut self, limit: Duration) {
        self.pool.shared.queue().time_limit = limit;
    }

    fn submit(&mut self, request: Request) {
        self.pool.shared.queue().requests.push_back((self.submitted, request));
        self.pool.shared.changed.notify_all();
        self.submitted += 1;
    }

    fn collect(&mut self) -> Outcome {
        self.collected += 1;
        loop {
            if let Some(outcome) = self.early.remove(&(self.collected - 1)) {
                return outcome;
            }
            match self.pool.outcomes.recv_timeout(INTERRUPT_POLL) {
                Ok((number, outcome)) => drop(self.early.insert(number, outcome)),
                Err(RecvTimeoutError::Timeout) if is_interrupted() => {
                    self.pool.interrupters.iter().for_each(|interrupt| interrupt())
                }
                Err(RecvTimeoutError::Timeout) if !self.pool.threads.iter().any(JoinHandle::is_finished) => {
                    self.progress.tick()
                }
                Err(_) => {
                    return Outcome::stopped(Stop::Failed("one of the harness's own threads has ended".to_owned()));
                }
            }
        }
    }

    fn show_progress(&mut self, done: u64, planned: u64) {
        if self.progress.length() != Some(planned) {
            self.progress.set_length(planned);
        }
        self.progress.set_position(done);
    }
}

impl Drop for TargetRunner<'_> {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}
