//! The lanes of a harness, as a runner for one target after another.

use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;

use super::dispatch::Dispatcher;
use super::is_interrupted;
use super::lane::{Lane, carry_out};
use super::slots::Slots;
use super::wire::{Context, Custody, Order};
use crate::model::{Recording, Target, Work};
use crate::search::{Outcome, Request, Runner};

/// How many requests wait for each lane, so that one slow scenario does not idle the others.
const QUEUED_PER_LANE: usize = 16;

/// The lanes. Dropping it waits for their processes to end.
pub(crate) struct Pool {
    dispatcher: Dispatcher<Settings>,
    interrupters: Vec<Box<dyn Fn() + Send>>,
    _slots: Slots,
}

#[derive(Clone, Default)]
struct Settings {
    target: Option<&'static Target>,
    context: Arc<Context>,
    time_limit: Duration,
}

impl Pool {
    pub(super) fn new(lanes: Vec<Box<dyn Lane>>, slots: Slots) -> Self {
        let interrupters = lanes.iter().map(|lane| lane.interrupter()).collect();
        let lanes = lanes.into_iter().zip(slots.indices.iter().copied());
        let lanes = lanes.map(|(mut lane, job)| move |request, settings| work(&mut *lane, job, request, settings));
        Self { dispatcher: Dispatcher::start(lanes), interrupters, _slots: slots }
    }

    /// A runner for `target` that uses up to `jobs` lanes.
    pub fn runner(&mut self, target: &'static Target, jobs: usize, progress: ProgressBar) -> TargetRunner<'_> {
        let statics = crate::in_process::statics().unwrap_or_default().to_vec();
        let context = Arc::new(Context { target: target.path.clone(), statics, ..Context::default() });
        self.dispatcher.change(|settings| (settings.target, settings.context) = (Some(target), context));
        TargetRunner { window: self.dispatcher.use_lanes(jobs) * QUEUED_PER_LANE, pool: self, progress }
    }
}

fn work(lane: &mut dyn Lane, job: usize, request: Request, settings: Settings) -> Outcome {
    let Settings { target, context, time_limit } = settings;
    let target = target.expect("requests come from a target's runner");
    // A process keeps its own limits, one for each phase. With a real clock, its waits come on top.
    let kill_after = if target.options.real_clock { Duration::MAX } else { time_limit * 7 + Duration::from_secs(2) };
    let custody = Custody {
        kill_after,
        grace: time_limit + Duration::from_secs(2),
        spares_children: request.work == Work::Prepare,
    };
    carry_out(lane, target, &context, &Order { request, job, time_limit, keeps_journal: false, custody })
}

/// Runs the scenarios of one target.
pub(crate) struct TargetRunner<'a> {
    pool: &'a mut Pool,
    window: usize,
    progress: ProgressBar,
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
        self.pool.dispatcher.change(|settings| {
            // A new allocation is how the lanes tell that it has changed.
            let mut changed = Context::clone(&settings.context);
            change(&mut changed);
            settings.context = Arc::new(changed);
        });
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
        self.pool.dispatcher.change(|settings| settings.time_limit = limit);
    }

    fn submit(&mut self, request: Request) {
        self.pool.dispatcher.submit(request);
    }

    fn collect(&mut self) -> Outcome {
        self.pool.dispatcher.collect(|| match is_interrupted() {
            true => self.pool.interrupters.iter().for_each(|interrupt| interrupt()),
            false => self.progress.tick(),
        })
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
