//! What the search asks of a back end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{RightRuns, Trial};
use crate::model::{FaultSet, Finding, Gap, Key, Order, Site, Work};

/// Carries out each request in processes that hold nothing of another, several requests at a time.
pub trait Runner {
    /// How many requests are worth having in flight.
    fn window(&self) -> usize;

    /// Sets what later requests are checked against. None is in flight at the time.
    fn set_right_runs(&mut self, right_runs: Arc<RightRuns>);

    /// Sets the real time that each request gets, also those that wait to start.
    fn set_time_limit(&mut self, limit: Duration);

    /// Sets the instant from which no request starts any more, also of those that wait.
    fn set_deadline(&mut self, deadline: Option<Instant>);

    /// Queues a request.
    fn submit(&mut self, request: Request);

    /// Waits for what came of the oldest request. None if it had not started by the deadline.
    fn collect(&mut self) -> Option<Trial>;

    /// Hears that `done` scenarios have run, of the `planned` ones so far.
    fn show_progress(&mut self, done: u64, planned: u64);

    /// Forgets the search so far, and gives every run a fresh process from now on.
    fn start_afresh(&mut self) {}

    /// What the back end itself cannot search, whatever the target.
    fn gap(&self) -> Option<Gap> {
        None
    }

    /// The table of sites, if it grows as they are called. It must cover every trial that has been collected.
    fn sites(&self) -> Option<Arc<[Arc<Site>]>> {
        None
    }
}

/// One run that is asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// What to do.
    pub work: Work,
    /// The kinds of step that the search may add to this scenario.
    pub wanted: FaultSet,
    /// How many of the scenario's first steps the search takes as a given.
    pub given: usize,
    /// Whether to leave out schedules that are equivalent to others.
    pub reduces_schedules: bool,
    /// Decides the random numbers.
    pub seed: u64,
    /// What is known about the order of messages.
    pub order: Order,
    /// Whether to test even the assumptions that are not worth a run for every scenario.
    pub is_thorough: bool,
    /// Whether a contract has offered the scenario.
    pub is_edge: bool,
    /// The findings that have been seen before. The trace is sent only if it shows another.
    /// With `None` it is sent in any case.
    pub known: Option<Vec<Key>>,
}

impl Request {
    /// A request that stands alone, and gets its trace.
    pub fn alone(work: Work, seed: u64, order: Order) -> Self {
        let wanted = FaultSet::NONE;
        Self {
            work,
            wanted,
            given: 0,
            reduces_schedules: true,
            seed,
            order,
            is_thorough: false,
            is_edge: false,
            known: None,
        }
    }

    /// Whether the search has seen this finding before.
    pub(super) fn knows(&self, finding: &Finding) -> bool {
        self.known.iter().flatten().any(|(code, subject)| (code, subject) == (&finding.code, &finding.subject))
    }
}
