//! The target's own commands, which build, inspect and clear away the world. They get no faults.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use super::end_state;
use super::shared_state::SharedState;
use super::wiring::Wiring;
use super::world::World;
use crate::interrupts::is_interrupted;
use crate::model::{Checked, Recording, Stop};
use crate::secrets::{self, Place};
use crate::wire::protocols::command_line::CommandLine;
use crate::wire::protocols::process::{Process, Status};
use crate::{console, files};

/// The exit codes with which a shell says that it could not run a command.
const NOT_RUN: [Status; 2] = [Status::Code(126), Status::Code(127)];

pub(super) struct Hooks<'a> {
    pub world: &'a Arc<World>,
    pub shared: &'a SharedState,
    pub time_limit: Duration,
    /// What they have started lives on until the scenario ends.
    pub left: Vec<(Process, Wiring)>,
}

impl Hooks<'_> {
    /// Runs `command` to its end, and gives how it failed if it did.
    async fn execute(
        &mut self,
        name: &str,
        command: &CommandLine,
        stdout: Option<std::fs::File>,
    ) -> Result<Result<(), (Status, String)>, Stop> {
        let failed = |cause| Stop::Failed(format!("`{name}` failed: {cause}"));
        let port = self.shared.lock().workers.values().find_map(|worker| worker.port);
        let wiring = self.world.wire_up(None, port).map_err(failed)?;
        let mut command = command.build(&self.world.program().source.folder, &wiring.variables).map_err(failed)?;
        let logs_stdout = stdout.map(|file| command.stdout(file)).is_none();
        command.stdin(Stdio::null());
        let (process, started) = (
            Process::start(command, wiring.capture.as_ref(), logs_stdout, &self.world.log).map_err(failed)?,
            Instant::now(),
        );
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
    pub async fn run(&mut self, name: &str, command: Option<&CommandLine>) -> Result<(), Stop> {
        let Some(command) = command else { return Ok(()) };
        required(name, self.execute(name, command, None).await?)
    }

    /// Reads the end state, and checks the invariants.
    pub async fn inspect(
        &mut self,
        recording: &mut Recording,
        ignored: &[&str],
        invariants: &mut Vec<Checked>,
    ) -> Result<(), Stop> {
        let (config, folder) = (&self.world.program().config, self.world.folder.path());
        let unwritable = |error| Stop::Failed(format!("a temporary file cannot be used: {error}"));
        let state = match &config.state {
            Some(command) => {
                let file = std::fs::File::create(folder.join("state")).map_err(unwritable)?;
                required("state", self.execute("state", command, Some(file)).await?)?;
                let bytes = std::fs::read(folder.join("state")).map_err(unwritable)?;
                Some(
                    serde_json::from_slice(&bytes)
                        .unwrap_or_else(|_| Json::from(String::from_utf8_lossy(&bytes).trim())),
                )
            }
            None => {
                let (state, gaps) = end_state::read(self.world, recording, ignored).await.map_err(Stop::Failed)?;
                gaps.into_iter().for_each(|gap| self.shared.lock().simulation.qualify(gap));
                state
            }
        };
        recording.state = state.map(|state| secrets::recorded(&state, Place::Body));
        if !config.invariants.is_empty() {
            std::fs::write(folder.join("trace.json"), files::to_json(recording)).map_err(unwritable)?;
        }
        for command in &config.invariants {
            let mut checked = Checked { name: console::printable(&command.to_string()), ..Checked::default() };
            match self.execute("invariants", command, None).await? {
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
