//! The lanes of a harness, as a runner for one target after another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::dispatch::Dispatcher;
use super::frames::{Context, Custody, Task};
use super::lane::Lane;
use super::reuse::Reuse;
use super::slots::Slots;
use crate::interrupts::is_interrupted;
use crate::model::{Gap, Static, Target, Work};
use crate::scratch::Scratch;
use crate::search::{Request, RightRuns, Runner, Trial};

/// How many requests wait for each lane, so that one slow scenario does not idle the others.
const QUEUED_PER_LANE: usize = 16;

/// The lanes. Dropping it waits for their processes to end.
pub(crate) struct Pool {
    dispatcher: Dispatcher<Settings>,
    interrupters: Vec<Box<dyn Fn() + Send>>,
    /// Whether a process may run several scenarios.
    reuses: bool,
    _slots: Slots,
    /// It comes last, so that it is dropped when no scenario runs any more.
    scratch: OwnScratch,
}

struct OwnScratch(Scratch);

impl Drop for OwnScratch {
    fn drop(&mut self) {
        self.0.remove();
    }
}

#[derive(Clone, Default)]
struct Settings {
    target: Option<&'static Target>,
    context: Arc<Context>,
    right_runs: Option<Arc<RightRuns>>,
    time_limit: Duration,
}

impl Pool {
    pub(super) fn new(lanes: Vec<Box<dyn Lane>>, reuses: bool, slots: Slots) -> Self {
        let interrupters = lanes.iter().map(|lane| lane.interrupter()).collect();
        let lanes = lanes.into_iter().zip(slots.indices.iter().copied());
        let lanes = lanes.map(|(mut lane, job)| {
            let mut reuse = Reuse::default();
            move |request, settings| work(&mut *lane, &mut reuse, job, request, settings)
        });
        let scratch = OwnScratch(Scratch::new());
        Self { dispatcher: Dispatcher::start(lanes), interrupters, reuses, _slots: slots, scratch }
    }

    /// A runner for `target` that uses up to `jobs` lanes.
    pub fn runner(&mut self, target: &'static Target, jobs: usize, progress: ProgressBar) -> TargetRunner<'_> {
        let (statics, scratch) = (crate::in_process::statics(), self.scratch.0.clone());
        // These two are for what a scenario leaves outside.
        let may_reuse = self.reuses && !target.options.has_teardown && !target.options.has_prepare;
        let known_statics = if may_reuse { known_statics() } else { Vec::new() };
        let context =
            Arc::new(Context { target: target.path.clone(), statics, known_statics, scratch, ..Context::default() });
        self.dispatcher.change(|settings| {
            (settings.target, settings.context, settings.right_runs) = (Some(target), context, None);
        });
        self.dispatcher.set_deadline(None);
        TargetRunner { window: self.dispatcher.use_lanes(jobs) * QUEUED_PER_LANE, pool: self, progress }
    }
}

fn known_statics() -> Vec<Static> {
    #[cfg(has_boundary)]
    return crate::in_process::Reusable::known_statics();
    #[cfg(not(has_boundary))]
    Vec::new()
}

fn work(lane: &mut dyn Lane, reuse: &mut Reuse, job: usize, request: Request, settings: Settings) -> Trial {
    let Settings { target, context, right_runs, time_limit } = settings;
    let target = target.expect("requests come from a target's runner");
    // A process keeps its own limits, one for each phase and more for the two that wait. A real clock's waits have none.
    let limits = time_limit * (7 + 2 * crate::simulation::LIMITS_FOR_WAITS);
    let kill_after = if target.options.real_clock { Duration::MAX } else { limits + Duration::from_secs(2) };
    let custody = Custody {
        kill_after,
        grace: time_limit + Duration::from_secs(2),
        spares_children: request.work == Work::Prepare,
    };
    let task = Task { request, job, time_limit, keeps_journal: false, custody };
    reuse.carry_out(lane, target, right_runs.as_deref(), &context, &task)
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
            (context.brief, context.has_teardown) = (serde_json::to_value(brief).ok(), has_teardown);
            context.known_statics.clear();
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

    fn set_right_runs(&mut self, right_runs: Arc<RightRuns>) {
        let baseline = &right_runs.baseline;
        self.change_context(|context| context.baseline = Some((baseline.recording.clone(), baseline.fresh.clone())));
        self.pool.dispatcher.change(|settings| settings.right_runs = Some(right_runs));
    }

    fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.pool.dispatcher.set_deadline(deadline);
    }

    fn set_time_limit(&mut self, limit: Duration) {
        self.pool.dispatcher.change(|settings| settings.time_limit = limit);
    }

    fn submit(&mut self, request: Request) {
        self.pool.dispatcher.submit(request);
    }

    fn collect(&mut self) -> Option<Trial> {
        let trial = self.pool.dispatcher.collect(|| match is_interrupted() {
            true => self.pool.interrupters.iter().for_each(|interrupt| interrupt()),
            false => self.progress.tick(),
        })?;
        if trial.outcome.reliance.on_prepared_server {
            self.window = self.pool.dispatcher.use_lanes(1) * QUEUED_PER_LANE;
        }
        Some(trial)
    }

    fn start_afresh(&mut self) {
        self.change_context(|context| (context.baseline, context.known_statics) = Default::default());
        self.pool.dispatcher.change(|settings| settings.right_runs = None);
    }

    fn gap(&self) -> Option<Gap> {
        let reason = crate::in_process::unseen_statics().filter(|_| crate::boundary::is_owned());
        reason.map(|reason| Gap::UnseenStatics(reason.to_owned()))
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
