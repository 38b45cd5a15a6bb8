//! The back end for programs: the targets of a configuration, and the threads that play their scenarios.

mod conductor;
mod end_state;
mod files;
mod fixtures;
mod hooks;
mod messages;
mod python;
mod real_time;
mod resolver;
mod scenario;
mod shared_state;
mod switchboard;
mod threads;
mod virtual_time;
mod wiring;
mod worker;
mod world;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tokio::runtime::Runtime;

use self::fixtures::{Fixtures, Met};
use self::python::{Mode, Played, Starter};
use self::scenario::Player;
use crate::back_end::{BackEnd, Runners};
use crate::console;
use crate::error::{Error, Result};
use crate::isolation::Dispatcher;
use crate::model::{Run, Site, Stop, Target, TargetOptions};
use crate::scratch::Scratch;
use crate::search::{self, Outcome, Request, RightRuns, Runner, Trial};
use crate::supervisor::Supervisor;
use crate::wire::config::Program;
use crate::wire::protocols::gate;
use crate::wire::protocols::listener::{hear_out, runtime};
use crate::wire::protocols::process;

/// How many requests wait for each lane, so that one slow scenario does not idle the others.
const QUEUED_PER_LANE: usize = 4;

pub(crate) struct Programs {
    programs: &'static [Program],
    targets: Vec<Target>,
    /// The sites so far. The reports hold on to each version of the table, so none is ever freed.
    sites: Mutex<&'static Arc<[Arc<Site>]>>,
    /// The arguments that lead to these programs: those before a target's name, or else all around a search's flags.
    arguments: [Vec<String>; 2],
    /// Why there can be no supervisor here, if a target wants one and there cannot.
    lack_of_supervisor: Option<String>,
    met: Met,
}

impl Programs {
    pub fn new(programs: Vec<Program>, arguments: [Vec<String>; 2]) -> &'static Self {
        let programs: &'static [Program] = programs.leak();
        let lack_of_supervisor =
            programs.iter().any(|it| !it.config.wants_real_clock()).then(Supervisor::lack).flatten();
        let is_clock_real = |program: &Program| program.config.wants_real_clock() || lack_of_supervisor.is_some();
        let target = |program: &'static Program| Target {
            path: program.name.clone(),
            location: program.location.clone(),
            options: Box::leak::<'static>(Box::<TargetOptions>::new(program.config.options(is_clock_real(program)))),
        };
        let (targets, sites) = (programs.iter().map(target).collect(), Mutex::new(&*Box::leak(Box::default())));
        let all =
            Box::leak(Box::new(Self { programs, targets, sites, arguments, lack_of_supervisor, met: Met::default() }));
        // A rule that no call fits is reported as not reached.
        for (program, named) in programs.iter().flat_map(|it| it.config.wires().map(move |wire| (it, wire))) {
            let (wire, protocol) = (fixtures::wire(program, named, gate::unrecorded()), named.protocol());
            for (position, (rule, _)) in wire.rules.iter().enumerate() {
                let Some(draft) = protocol.draft_of(rule) else { continue };
                all.position_of(&Arc::new(wire.site(&draft, Some(position))));
            }
        }
        all
    }

    /// The position of `site` in the table, to which it is added if it is new.
    fn position_of(&self, site: &Arc<Site>) -> usize {
        let mut sites = self.sites.lock().unwrap_or_else(PoisonError::into_inner);
        sites.iter().position(|known| known == site).unwrap_or_else(|| {
            *sites = Box::leak(Box::new(sites.iter().chain([site]).cloned().collect()));
            sites.len() - 1
        })
    }

    pub fn all(&self) -> &'static [Program] {
        self.programs
    }

    /// What has been [`Met`] so far.
    pub fn met(&self) -> Vec<(Option<&'static str>, String)> {
        self.met.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    fn program(&self, target: &Target) -> &'static Program {
        self.programs.iter().find(|program| program.name == target.path).expect("each target comes of a program")
    }
}

impl BackEnd for Programs {
    fn targets(&'static self) -> &'static [Target] {
        &self.targets
    }

    fn sites(&'static self) -> &'static Arc<[Arc<Site>]> {
        *self.sites.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_in_process(&self) -> bool {
        false
    }

    fn start(&'static self, targets: &[&Target], _: usize) -> Result<Box<dyn Runners>> {
        for program in targets.iter().map(|target| self.program(target)) {
            program.check_environment()?;
            let lack =
                self.lack_of_supervisor.as_ref().map(|reason| format!("there can be no supervisor here: {reason}"));
            let lack =
                program.config.wants_real_clock().then(|| "the real clock has no supervisor".to_owned()).or(lack);
            lack.map_or(Ok(()), |lack| program.check_without_supervisor(&lack))?;
        }
        // The programs are in groups of their own, so nothing but this process can end them.
        crate::interrupts::wind_down_on(&[SIGINT, SIGTERM, SIGHUP, SIGQUIT]);
        Ok(Box::new(self))
    }

    fn arguments_for(&self, target: &str) -> [Vec<String>; 2] {
        let [mut before, after] = self.arguments.clone();
        before.extend(after.is_empty().then(|| target.to_owned()));
        [before, after]
    }
}

impl Runners for &'static Programs {
    fn runner(&mut self, target: &'static Target, jobs: usize, progress: ProgressBar) -> Box<dyn Runner + '_> {
        let (programs, fixtures) = (*self, Arc::new(Fixtures::new(self.program(target), &self.met)));
        let habits = Arc::default();
        let lack_of_supervisor =
            programs.lack_of_supervisor.as_deref().filter(|_| !fixtures.program.config.wants_real_clock());
        let lane = |job| {
            let (fixtures, habits) = (fixtures.clone(), Arc::clone(&habits));
            let (runtime, mut player) = (runtime(), Player { target, fixtures, habits, job, lack_of_supervisor });
            move |request, settings| match &runtime {
                Ok(runtime) => work(programs, runtime, &mut player, &request, settings),
                Err(error) => Outcome::stopped(Stop::Failed(format!("the proxies cannot be started: {error}"))).into(),
            }
        };
        let dispatcher = Dispatcher::start((0..jobs).map(lane));
        Box::new(Lanes { programs, fixtures, dispatcher, window: jobs * QUEUED_PER_LANE, progress })
    }
}

#[derive(Clone, Default)]
struct Settings {
    right_runs: Option<Arc<RightRuns>>,
    time_limit: Duration,
}

/// Has one lane carry out `request`.
fn work(programs: &Programs, runtime: &Runtime, player: &mut Player, request: &Request, settings: Settings) -> Trial {
    let Settings { right_runs, time_limit } = settings;
    let options = player.target.options;
    let fixtures = player.fixtures.clone();
    let mode = if options.real_clock { Mode::Cold } else { fixtures.confirmer.mode(request, right_runs.is_some()) };
    let mut run_once = |request: &Request, mode| {
        let starter = Arc::new(Starter::new(fixtures.pythons.clone(), mode));
        let played = match crate::interrupts::is_interrupted() {
            true => Err(Stop::Interrupted),
            false => play(runtime, player, request, starter.clone(), time_limit).map_err(Stop::Failed),
        };
        let (mut run, output) = match played {
            Ok(played) => played,
            Err(stop) => {
                return Played { outcome: Outcome::stopped(stop), is_warm: starter.has_forked(), writes: Vec::new() };
            }
        };
        let mut sites: Vec<_> = run.recording.operations.iter().map(|call| call.site.clone()).collect();
        sites.sort_by(|a, b| (&a.path, &a.location).cmp(&(&b.path, &b.location)));
        sites.dedup();
        let (reached, writes) =
            (sites.iter().map(|site| programs.position_of(site)).collect(), Played::writes_of(&run.recording));
        run.recording.registered = sites.into();
        let mut outcome = Outcome::judge(options, request, run, right_runs.as_ref().map(|it| &*it.baseline));
        (outcome.coverage.reached, outcome.output) = (reached, output);
        Played { outcome, is_warm: starter.has_forked(), writes }
    };
    let mut refutes_reuse = false;
    let trial = search::carry_out(options, right_runs.as_deref(), request, |request| {
        let (outcome, refutes) = fixtures.confirmer.run(mode, |mode| run_once(request, mode));
        refutes_reuse |= refutes;
        outcome
    });
    Trial { refutes_reuse, ..trial }
}

/// Plays one run: under a supervisor of its own, under that of what `prepare` has left, or on the real clock.
fn play(
    runtime: &Runtime,
    player: &mut Player,
    request: &Request,
    starter: Arc<Starter>,
    limit: Duration,
) -> std::result::Result<(Run, String), String> {
    let fixtures = player.fixtures.clone();
    let turn = Some(fixtures.supervisor.lock().unwrap_or_else(PoisonError::into_inner))
        .filter(|shared| shared.is_some() || fixtures.has_shared_server.load(Relaxed));
    let supervisor = match turn.as_deref().cloned().flatten() {
        None if !player.target.options.real_clock => {
            Some(Supervisor::start().map_err(|cause| format!("no supervisor can be started: {cause}"))?.into())
        }
        supervisor => supervisor,
    };
    process::supervise(supervisor.clone());
    let played = runtime.block_on(player.play(request, supervisor.as_ref(), starter, limit));
    // Tasks that have been aborted end now, and with them the processes that they hold.
    runtime.block_on(hear_out());
    process::supervise(None);
    played
}

/// Runs the scenarios of one target.
struct Lanes {
    programs: &'static Programs,
    fixtures: Arc<Fixtures>,
    dispatcher: Dispatcher<Settings>,
    window: usize,
    progress: ProgressBar,
}

impl Runner for Lanes {
    fn window(&self) -> usize {
        self.window
    }

    fn set_right_runs(&mut self, right_runs: Arc<RightRuns>) {
        self.dispatcher.change(|settings| settings.right_runs = Some(right_runs));
    }

    fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.dispatcher.set_deadline(deadline);
    }

    fn set_time_limit(&mut self, limit: Duration) {
        self.dispatcher.change(|settings| settings.time_limit = limit);
    }

    fn submit(&mut self, request: Request) {
        self.dispatcher.submit(request);
    }

    fn collect(&mut self) -> Option<Trial> {
        self.dispatcher.collect(|| self.progress.tick())
    }

    fn show_progress(&mut self, done: u64, planned: u64) {
        self.progress.set_length(planned);
        self.progress.set_position(done);
    }

    fn start_afresh(&mut self) {
        self.dispatcher.change(|settings| settings.right_runs = None);
    }

    fn sites(&self) -> Option<Arc<[Arc<Site>]>> {
        Some(self.programs.sites().clone())
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
        self.dispatcher.close();
        let cleared = runtime().map_err(|error| error.to_string()).and_then(|it| it.block_on(self.fixtures.clear()));
        if let Err(cause) = cleared {
            console::complain(&Error::new(cause, "drop the databases whose names start with `retrial_` yourself"));
        }
        Scratch::current().remove();
    }
}
