//! A scenario from end to end: set-up, deliveries, settling, the end state, invariants and tear-down.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value as Json;

use super::conductor::Conductor;
use super::shared_state::SharedState;
use super::world::{Fixtures, Servers, Wiring, World};
use crate::interrupts::is_interrupted;
use crate::model::{
    Checked, Ending, FaultKind, FaultSet, Gap, Obstacle, Premise, Recording, Run, Scenario, Sign, SiteKind, Stop,
    Target, WallClock, Work,
};
use crate::search::Request;
use crate::secrets::{self, Place};
use crate::simulation::{Rules, Script, Simulation};
use crate::wire::protocols::command_line::CommandLine;
use crate::wire::protocols::gate::{self, Gate};
use crate::wire::protocols::process::{Process, Status};
use crate::{console, files};

/// A read that is called this often between deliveries is a poll.
const POLLS: u32 = 2;
/// The exit codes with which a shell says that it could not run a command.
const NOT_RUN: [Status; 2] = [Status::Code(126), Status::Code(127)];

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
    pub servers: Servers,
}

/// Runs the target's own commands.
struct Hooks<'a> {
    world: &'a World,
    shared: &'a Arc<SharedState>,
    time_limit: Duration,
    /// What they have started lives on until the scenario ends.
    left: Vec<(Process, Wiring)>,
}

impl Player {
    /// Carries out `request`, and gives the run and what it printed.
    pub async fn play(&mut self, request: &Request, time_limit: Duration) -> Result<(Run, String), String> {
        let config = &self.fixtures.program.config;
        let scenario = if let Work::Play(scenario) = &request.work { scenario } else { &Scenario::default() };
        if !scenario.variant.is_usual() && !matches!(scenario.variant.wall_clock, WallClock::Behind(_)) {
            return Err(format!("`{scenario}` has a variant, and a program runs in only one: leave it out"));
        }
        let shared = SharedState::new(self.simulation(request, scenario, time_limit), config.can_shut_down());
        let mut world = World::new(self.fixtures.clone(), self.job)?;
        let created =
            if request.work == Work::Prepare { Ok(()) } else { world.create_databases(&mut self.servers).await };
        let world = Arc::new(world);
        let mut hooks = Hooks { world: &world, shared: &shared, time_limit, left: Vec::new() };
        if request.work == Work::Prepare {
            let stop = hooks.run("prepare", config.prepare.as_ref()).await.err();
            self.fixtures.keep(hooks.left.into_iter().map(|(process, _)| process));
            let stop = stop.or(world.remove_databases(&self.servers).await.err().map(Stop::Failed));
            let mut state = shared.lock();
            let recording = state.simulation.end_recording();
            return Ok((state.simulation.conclude(recording, stop), world.log.text()));
        }

        // A run whose trace will be shown gives background work all of `quiet` in any case.
        let is_patient =
            request.known.is_none() || self.habits.lock().unwrap_or_else(PoisonError::into_inner).has_background;
        let mut conductor = Conductor::new(world.clone(), shared.clone(), &self.servers, time_limit, is_patient);
        let deliver = async {
            created.clone().map_err(Stop::Failed)?;
            hooks.run("setup", config.setup.as_ref()).await?;
            conductor.deliver().await?;
            hooks.settle().await
        };
        let mut stop = deliver.await.err();
        if let Some(Stop::Hang(hang)) = &mut stop {
            hang.stuck = shared.lock().simulation.stuck();
        }
        let mut recording = shared.lock().simulation.end_recording();
        let mut invariants = Vec::new();
        let polls = self.learn_habits(&shared, scenario);
        if stop.is_none() {
            forget_polls(&mut recording, &polls);
            stop = hooks.inspect(&mut recording, &mut invariants).await.err();
        }
        conductor.stop_workers().await;
        let torn_down = hooks.run("teardown", config.teardown.as_ref().filter(|_| created.is_ok())).await;
        drop(hooks);
        let removed = world.remove_databases(&self.servers).await.map_err(Stop::Failed);

        let mut state = shared.lock();
        for failure in [torn_down, removed] {
            if let Err(Stop::Failed(failure)) = failure {
                state.simulation.obstruct(Obstacle::HookFailed(failure));
            }
        }
        let mut run = Run { invariants, ..state.simulation.conclude(recording, stop) };
        // Which poll comes when is a matter of timing, so only the first is a place that another run finds again.
        run.offers.retain(|offer| offer.1 == 1 || !polls.contains(&offer.0));
        run.caveats.extend(polls.iter().map(|site| Premise::Poll.of(site)));
        run.caveats.extend(state.connected.iter().map(|wire| Sign::Connected.of(wire)));
        run.reliance.on_haste = conductor.has_left_process && !conductor.is_patient;
        if scenario.steps.is_empty() {
            self.review_baseline(&mut run, &state.connected, conductor.has_left_process);
        }
        Ok((run, world.log.text()))
    }

    fn simulation(&self, request: &Request, scenario: &Scenario, time_limit: Duration) -> Simulation {
        // A reset before the request is all that either of these can be on a wire.
        let repeated = FaultSet::NONE.with_if(request.wanted.contains(FaultKind::Refusal), FaultKind::Timeout);
        let script = Script::new(scenario, request.given, request.wanted.without(repeated));
        let recording = Recording::blank(&self.target.path, scenario.to_string(), SystemTime::now(), Arc::default());
        let has_boot = self.fixtures.program.config.serve.is_some();
        let rules = Rules::of(self.target.options, request.order, has_boot, request.reduces_schedules);
        // An outage must outlast a client's retries, and must not look like a hang.
        let rules = Rules { longest_outage: time_limit / 3, ..rules };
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
        let silent: Vec<&String> =
            program.wires().map(|(name, ..)| name.get_ref()).filter(|it| !connected.contains(*it)).collect();
        if silent.is_empty() || run.stop.is_some() {
            return;
        } else if !connected.is_empty() {
            return run.caveats.extend(silent.into_iter().map(|wire| Gap::UnusedWire(wire.clone()).into()));
        }
        let silent = silent.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
        let reason = |advice| format!("no request came through {silent}: {advice}");
        if run.recording.unacknowledged().next().is_some() {
            let advice = "if the program starts at all, see that it takes its address from that variable";
            run.obstacles.push(Obstacle::HookFailed(reason(advice)));
        } else {
            run.stop = Some(Stop::Failed(reason("the program must take its address from that variable")));
        }
    }
}

/// Leaves out the repeats of `polls` to which nothing happened, as no two runs have the same number of them.
fn forget_polls(recording: &mut Recording, polls: &BTreeSet<String>) {
    recording.operations.retain(|call| {
        call.site.kind != SiteKind::Read
            || call.occurrence == 1
            || !call.faults.is_empty()
            || !polls.contains(&call.site.name)
    });
}

impl Hooks<'_> {
    /// Runs `command` to its end, and gives how it failed if it did.
    async fn execute(
        &mut self,
        name: &str,
        command: &CommandLine,
        gate: Arc<dyn Gate>,
        stdout: Option<std::fs::File>,
    ) -> Result<Result<(), (Status, String)>, Stop> {
        let failed = |cause| Stop::Failed(format!("`{name}` failed: {cause}"));
        let port = self.shared.lock().workers.values().find_map(|worker| worker.port);
        let wiring = self.world.wire_up(&gate, port).map_err(failed)?;
        let mut command = command.build(&self.world.program().source.folder, &wiring.variables).map_err(failed)?;
        let logs_stdout = stdout.map(|file| command.stdout(file)).is_none();
        command.stdin(Stdio::null());
        let (process, started) =
            (Process::start(command, logs_stdout, &self.world.log).map_err(failed)?, Instant::now());
        let status = loop {
            match tokio::time::timeout(Duration::from_millis(50), process.group.ended()).await {
                Ok(status) => break status,
                Err(_) if is_interrupted() && name != "teardown" => return Err(Stop::Interrupted),
                Err(_) if started.elapsed() > self.time_limit => {
                    return Err(Stop::Failed(format!("`{name}` outran the time limit, which `--timeout` raises")));
                }
                Err(_) => {}
            }
        };
        let finished = process.finish().await.map_err(|how| (status, how));
        self.left.push((process, wiring));
        Ok(finished)
    }

    /// Runs a command that must succeed, if there is one.
    async fn run(&mut self, name: &str, command: Option<&CommandLine>) -> Result<(), Stop> {
        let Some(command) = command else { return Ok(()) };
        required(name, self.execute(name, command, gate::unrecorded(), None).await?)
    }

    async fn settle(&mut self) -> Result<(), Stop> {
        let Some(command) = &self.world.program().config.settle else { return Ok(()) };
        let shared = self.shared;
        shared.lock().simulation.begin_settling();
        shared.lock().horizon = Duration::MAX;
        while let Some(incarnation) = Conductor::await_settling(shared).await {
            // A crash drops the command, which kills it.
            tokio::select! {
                settled = self.execute("settle", command, shared.gate(Some(incarnation)), None) => {
                    let ending = settled?.map_or_else(|(_, how)| Ending::Failed(how), |()| Ending::Acknowledged);
                    shared.lock().simulation.ended(incarnation, ending);
                }
                () = Conductor::attend(shared) => {}
            }
        }
        Ok(())
    }

    /// Reads the end state, and checks the invariants.
    async fn inspect(&mut self, recording: &mut Recording, invariants: &mut Vec<Checked>) -> Result<(), Stop> {
        let (config, folder) = (&self.world.program().config, self.world.folder.path());
        let unwritable = |error| Stop::Failed(format!("a temporary file cannot be used: {error}"));
        let state = match &config.state {
            Some(command) => {
                let file = std::fs::File::create(folder.join("state")).map_err(unwritable)?;
                required("state", self.execute("state", command, gate::unrecorded(), Some(file)).await?)?;
                let bytes = std::fs::read(folder.join("state")).map_err(unwritable)?;
                Some(
                    serde_json::from_slice(&bytes)
                        .unwrap_or_else(|_| Json::from(String::from_utf8_lossy(&bytes).trim())),
                )
            }
            None => self.world.rows().await.map_err(Stop::Failed)?,
        };
        recording.state = state.map(|state| secrets::recorded(&state, Place::Body));
        if !config.invariants.is_empty() {
            std::fs::write(folder.join("trace.json"), files::to_json(recording)).map_err(unwritable)?;
        }
        for command in &config.invariants {
            let mut checked = Checked { name: console::printable(&command.to_string()), ..Checked::default() };
            match self.execute("invariants", command, gate::unrecorded(), None).await? {
                Err((status, how)) if NOT_RUN.contains(&status) => checked.invalid = Some(how),
                judged => {
                    checked.clauses.push((String::new(), true));
                    checked.violations.extend(judged.err().map(|(_, how)| (String::new(), how, Vec::new())));
                }
            }
            invariants.push(checked);
        }
        Ok(())
    }
}

fn required(name: &str, finished: Result<(), (Status, String)>) -> Result<(), Stop> {
    finished.map_err(|(_, how)| Stop::Failed(format!("`{name}` failed with {how}")))
}
