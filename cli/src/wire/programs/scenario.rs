//! A scenario from end to end: set-up, deliveries, settling, the end state, invariants and tear-down.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::conductor::{Conductor, Time};
use super::fixtures::Fixtures;
use super::hooks::Hooks;
use super::python::Starter;
use super::real_time::RealTime;
use super::shared_state::SharedState;
use super::virtual_time::VirtualTime;
use super::world::World;
use crate::model::{
    FaultKind, FaultSet, Gap, Obstacle, Premise, Recording, Run, Scenario, Sign, SiteKind, Stop, Target, Variant,
    WallClock, Work,
};
use crate::search::Request;
use crate::simulation::{Rules, Script, Simulation};
use crate::supervisor::{Start, Supervisor};

/// On the real clock, a read that is called this often between deliveries is a poll.
const POLLS: u32 = 2;
/// A wall clock that is set starts this much earlier for `setup`, and comes to its time with the first delivery.
const SETUP_TIME: Duration = Duration::from_secs(120);

/// What the runs of one target have shown of its work between deliveries.
#[derive(Default)]
pub(super) struct Habits {
    has_background: bool,
    polls: BTreeSet<String>,
}

/// What a lane needs to play one target's scenarios.
pub(super) struct Player {
    pub target: &'static Target,
    pub fixtures: Arc<Fixtures>,
    pub habits: Arc<Mutex<Habits>>,
    pub job: usize,
    /// Why the target has the real clock, if it has not asked for that.
    pub lack_of_supervisor: Option<&'static str>,
}

impl Player {
    /// Carries out `request`, and gives the run and what it printed. With no `supervisor`, the clock is real.
    pub async fn play(
        &mut self,
        request: &Request,
        supervisor: Option<&Arc<Supervisor>>,
        starter: Arc<Starter>,
        time_limit: Duration,
    ) -> Result<(Run, String), String> {
        let config = &self.fixtures.program.config;
        let scenario = if let Work::Play(scenario) = &request.work { scenario } else { &Scenario::default() };
        let Variant { wall_clock, first_redelivery, is_one_process, .. } = scenario.variant;
        let is_set = matches!(wall_clock, WallClock::Set { .. });
        if scenario.variant != (Variant { wall_clock, first_redelivery, is_one_process, ..Variant::default() }) {
            return Err(format!("`{scenario}` has a variant that only annotated targets have: leave it out"));
        } else if is_set && supervisor.is_none() {
            return Err(format!("`{scenario}` sets the wall clock, and this target has the real one: leave that out"));
        }
        let simulation = self.simulation(request, scenario, time_limit);
        let shared = SharedState::new(simulation, config.can_shut_down(), is_one_process, supervisor.is_none());
        let world = Arc::new(World::new(self.fixtures.clone(), self.job, starter)?);
        if request.work == Work::Prepare {
            return self.prepare(&world, &shared, supervisor, time_limit).await;
        }
        let start = wall_clock.start(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        supervisor.inspect(|supervisor| {
            let early = start.saturating_sub(if is_set { SETUP_TIME } else { Duration::ZERO });
            supervisor.set_wall_clock(if wall_clock == WallClock::Ahead {
                Start::Today(start)
            } else {
                Start::At(early)
            });
        });
        let created = world.open(false, supervisor.is_none()).await;
        let mut hooks = Hooks { world: &world, shared: &shared, time_limit, left: Vec::new() };

        // A run whose trace will be shown gives background work all of `quiet` in any case.
        let is_patient =
            request.known.is_none() || self.habits.lock().unwrap_or_else(PoisonError::into_inner).has_background;
        let time = match supervisor {
            Some(supervisor) => Time::Virtual(VirtualTime::new(&world, &shared, supervisor, wall_clock, time_limit)),
            None => Time::Real(RealTime::new(&world, &shared, time_limit, self.target.options.gap(), is_patient)),
        };
        let mut conductor = Conductor::new(&world, &shared, time, time_limit);
        let deliver = async {
            created.clone().map_err(Stop::Failed)?;
            hooks.run("setup", config.setup.as_ref()).await?;
            // Such a run is to show which values are new in every run, as the ids after a rollback are.
            let varies = matches!(wall_clock, WallClock::Behind(_) | WallClock::Later(_)) && config.state.is_none();
            world.begin(varies).await.map_err(Stop::Failed)?;
            supervisor.inspect(|supervisor| _ = supervisor.hold(Duration::ZERO));
            supervisor.filter(|_| is_set).inspect(|supervisor| _ = supervisor.set_wall_clock(Start::At(start)));
            conductor.play().await
        };
        let mut stop = deliver.await.err();
        supervisor.inspect(|supervisor| supervisor.let_flow());
        if let Some(Stop::Hang(hang)) = &mut stop {
            hang.stuck = shared.lock().simulation.stuck();
        }
        let polls = if supervisor.is_none() { self.learn_habits(&shared, scenario) } else { BTreeSet::new() };
        let mut recording = shared.lock().simulation.end_recording();
        shared.lock().release_lulls();
        let mut invariants = Vec::new();
        if stop.is_none() {
            forget_polls(&mut recording, &polls, shared.lock().simulation.idle_calls());
            stop = hooks.inspect(&mut recording, self.target.options.ignore, &mut invariants).await.err();
        }
        conductor.stop_workers().await;
        let torn_down = hooks.run("teardown", config.teardown.as_ref().filter(|_| created.is_ok())).await;
        drop(hooks);
        let removed = world.close().await.map_err(Stop::Failed);

        let mut state = shared.lock();
        for failure in [torn_down, removed] {
            if let Err(Stop::Failed(failure)) = failure {
                state.simulation.obstruct(Obstacle::HookFailed(failure));
            }
        }
        self.lack_of_supervisor.inspect(|reason| state.simulation.lack_supervisor(reason));
        let mut run = Run { invariants, ..state.simulation.conclude(recording, stop) };
        // Which poll comes when is a matter of timing, so only the first is a place that another run finds again.
        run.offers.retain(|offer| offer.1 == 1 || !polls.contains(&offer.0));
        run.caveats.extend(polls.iter().map(|site| Premise::Poll.of(site)));
        run.caveats.extend(state.connected.iter().map(|wire| Sign::Connected.of(wire)));
        let has_port = config.serve.is_some() && !self.fixtures.program.speaks_stdio();
        run.reliance.on_two_processes = has_port && state.simulation.is_contended();
        let has_left_process = matches!(&conductor.time, Time::Real(time) if time.has_left_process);
        if let Time::Real(time) = &conductor.time {
            (run.reliance.on_haste, run.reliance.on_cutoff) = (has_left_process && !time.is_patient, has_left_process);
        } else {
            // Nothing says whether a program reads the clock.
            run.reliance.on_time = true;
            run.caveats.extend([Sign::Timed.of(""), Premise::Midnight.of("")]);
        }
        if scenario.steps.is_empty() {
            self.review_baseline(&mut run, &state.connected, has_left_process);
        }
        Ok((run, world.log.text()))
    }

    async fn prepare(
        &self,
        world: &Arc<World>,
        shared: &SharedState,
        supervisor: Option<&Arc<Supervisor>>,
        time_limit: Duration,
    ) -> Result<(Run, String), String> {
        world.open(true, supervisor.is_none()).await?;
        let mut hooks = Hooks { world, shared, time_limit, left: Vec::new() };
        let stop = hooks.run("prepare", self.fixtures.program.config.prepare.as_ref()).await.err();
        self.fixtures.keep(hooks.left.into_iter().map(|(process, _)| process), supervisor.cloned());
        let stop = stop.or(world.close().await.err().map(Stop::Failed));
        let simulation = &mut shared.lock().simulation;
        let recording = simulation.end_recording();
        Ok((simulation.conclude(recording, stop), world.log.text()))
    }

    fn simulation(&self, request: &Request, scenario: &Scenario, time_limit: Duration) -> Simulation {
        // A reset before the request is all that either of these can be on a wire.
        let repeated = FaultSet::NONE.with_if(request.wanted.contains(FaultKind::Refusal), FaultKind::Timeout);
        let script = Script::new(scenario, request.given, request.wanted.without(repeated));
        let recording = Recording::blank(&self.target.path, scenario.to_string(), SystemTime::now(), Arc::default());
        let (options, has_boot) = (self.target.options, self.fixtures.program.config.lasting().is_some());
        let rules = Rules::of(options, &scenario.variant, request.order, has_boot, request.reduces_schedules);
        // A real outage must outlast a client's retries, and must not look like a hang.
        let rules = if options.real_clock { Rules { longest_outage: time_limit / 3, ..rules } } else { rules };
        Simulation::new(rules, script, Recording { seed: request.seed, ..recording }, None)
    }

    /// Gives the reads that poll. Only runs with no fault teach it, so that the order of the others does not matter.
    fn learn_habits(&self, shared: &SharedState, scenario: &Scenario) -> BTreeSet<String> {
        let (mut habits, state) = (self.habits.lock().unwrap_or_else(PoisonError::into_inner), shared.lock());
        if scenario.steps.is_empty() {
            habits.has_background |= !state.background.is_empty();
            habits
                .polls
                .extend(state.background.iter().filter(|(_, reads)| **reads >= POLLS).map(|(site, _)| site.clone()));
        }
        habits.polls.clone()
    }

    /// Says what the verdict rests on, and refuses one if the program went around its proxies.
    fn review_baseline(&self, run: &mut Run, connected: &BTreeSet<String>, has_left_process: bool) {
        let program = self.fixtures.program;
        if has_left_process {
            let quiet = humantime::format_duration(program.config.quiet());
            run.caveats
                .push(Premise::Waits.of(format!("background work is done once the wires have been quiet for {quiet}")));
        }
        let calls = &run.recording.operations;
        let overlaps =
            |pair: &[crate::model::Operation]| pair[0].answered.is_some_and(|end| pair[1].began.tick < end.tick);
        if calls.windows(2).any(overlaps) && program.messages.iter().all(|message| message.tool.is_none()) {
            run.caveats.push(Premise::CallOrder.of(""));
        }
        if self.target.options.real_clock {
            run.caveats.push(Premise::OnlyWires.of(""));
        }
        let silent: Vec<&str> =
            program.config.wires().map(|wire| wire.name()).filter(|it| !connected.contains(*it)).collect();
        let has_an_end = run.recording.state.is_some() || !program.config.invariants.is_empty();
        let is_acknowledged = run.recording.unacknowledged().next().is_none();
        if run.stop.is_none() && silent.is_empty() && connected.is_empty() && !has_an_end && is_acknowledged {
            let reason = "the program made no connection and left no file under `$RETRIAL_DIR`, so nothing that it does can \
                          be judged: give it a message that leads to its work, or a `state` command";
            run.stop = Some(Stop::Failed(reason.to_owned()));
        }
        if silent.is_empty() || run.stop.is_some() {
            return;
        } else if !connected.is_empty() {
            return run.caveats.extend(silent.into_iter().map(|wire| Gap::UnusedWire(wire.to_owned()).into()));
        }
        let silent = silent.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
        let reason = |advice| format!("no request came through {silent}: {advice}");
        if !is_acknowledged {
            let advice = "if the program starts at all, see that it takes its address from that variable, or connects to that host";
            run.obstacles.push(Obstacle::HookFailed(reason(advice)));
        } else {
            run.stop = Some(Stop::Failed(reason(
                "the program must take its address from that variable, or connect to that host",
            )));
        }
    }
}

/// Leaves out the `idle` calls, and the repeats of `polls` to which nothing happened, as their number is in no two runs
/// the same.
fn forget_polls(recording: &mut Recording, polls: &BTreeSet<String>, idle: &[usize]) {
    let (idle, mut indices): (BTreeSet<usize>, _) = (idle.iter().copied().collect(), 0..);
    recording.operations.retain(|_| indices.next().is_some_and(|index| !idle.contains(&index)));
    recording.operations.retain(|call| {
        call.site.kind != SiteKind::Read
            || call.occurrence == 1
            || !call.faults.is_empty()
            || !polls.contains(&call.site.name)
    });
}
