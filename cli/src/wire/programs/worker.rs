//! One incarnation of a worker: a process for each delivery of a job, or one for all those of a service.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::messages::{self, Recipient};
use super::shared_state::SharedState;
use super::world::{Wiring, World};
use crate::model::{Ending, Stop};
use crate::simulation::{Incarnation, Phase};
use crate::wire::config::Message;
use crate::wire::protocols::command_line::{CommandLine, Variables};
use crate::wire::protocols::gate::Gate;
use crate::wire::protocols::listener::hear_out;
use crate::wire::protocols::mcp;
use crate::wire::protocols::ports;
use crate::wire::protocols::process::{Process, Status};

/// A service that listens gets its message once it has been calm this often in a row, or after this long.
const CALM_LOOKS: usize = 2;
const LONGEST_START: Duration = Duration::from_millis(500);

/// The fields are dropped in this order, so the processes die before they could see their connections end.
pub(super) struct Worker {
    processes: Vec<Arc<Process>>,
    wiring: Option<Wiring>,
    /// How to reach the service, once it is up.
    service: Option<Recipient>,
    world: Arc<World>,
    shared: Arc<SharedState>,
    incarnation: Incarnation,
}

/// Why a delivery did not succeed.
enum Failure {
    /// The program failed, and may be tried again.
    Program(String),
    /// It cannot be run at all.
    Fatal(String),
}

impl Worker {
    pub fn new(world: Arc<World>, shared: Arc<SharedState>, incarnation: Incarnation) -> Self {
        Self { processes: Vec::new(), wiring: None, service: None, world, shared, incarnation }
    }

    /// Delivers each message of `orders`, counted from 1. For none, a service is only started.
    pub async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Option<u32>>) {
        loop {
            let service = self.processes.last().filter(|_| self.service.is_some()).cloned();
            let ended = async { Some(service?.finish().await) };
            tokio::select! {
                biased;
                Some(how) = ended => self.bury(how),
                order = orders.recv() => match order {
                    Some(number) => self.deliver(number).await,
                    None => return,
                },
            }
        }
    }

    /// Takes a service that has ended unasked for crashed, as whatever supervises it would.
    fn bury(&mut self, how: Result<(), String>) {
        (self.service, self.wiring) = (None, None);
        let mut state = self.shared.lock();
        let worker = state.touch(self.incarnation);
        worker.port = None;
        if !worker.is_stopping
            && state.simulation.phase() == Phase::Deliveries
            && !state.simulation.is_dead(self.incarnation)
        {
            state.simulation.ended(self.incarnation, Ending::Failed(has_ended(how)));
            state.simulation.crash(self.incarnation);
        }
    }

    async fn deliver(&mut self, number: Option<u32>) {
        let program = self.world.program();
        let message = number.map(|number| &program.messages[number as usize - 1]);
        let delivered = match (&program.config.run, &program.config.serve, message) {
            (Some(command), _, Some(message)) => self.run_job(command, message).await,
            (_, Some(command), _) => self.serve(command, message).await,
            _ => Ok(()),
        };
        let mut state = self.shared.lock();
        let worker = state.touch(self.incarnation);
        worker.is_working = false;
        state.may_retry_later |= std::mem::take(&mut worker.has_failed_call) && delivered.is_ok();
        match delivered {
            Ok(()) => state.simulation.ended(self.incarnation, Ending::Acknowledged),
            Err(Failure::Program(how)) => state.simulation.ended(self.incarnation, Ending::Failed(how)),
            Err(Failure::Fatal(cause)) => state.simulation.halt(Stop::Failed(cause)),
        }
        self.shared.changed.notify_one();
    }

    fn gate(&self) -> Arc<dyn Gate> {
        self.shared.gate(Some(self.incarnation))
    }

    /// The variables for a new process. Its proxies are started if need be.
    fn variables(&mut self, port: Option<u16>) -> Result<Variables, Failure> {
        let wiring = self.wiring.take().map_or_else(|| self.world.wire_up(&self.gate(), port), Ok);
        Ok(self.wiring.insert(wiring.map_err(Failure::Fatal)?).variables.clone())
    }

    fn start(&mut self, command: Command, logs_stdout: bool) -> Result<Arc<Process>, Failure> {
        let process = Arc::new(Process::start(command, logs_stdout, &self.world.log).map_err(Failure::Fatal)?);
        self.shared.lock().touch(self.incarnation).program = Arc::downgrade(&process);
        self.processes.retain(|process| !process.is_gone());
        self.processes.push(process.clone());
        Ok(process)
    }

    async fn run_job(&mut self, command: &CommandLine, message: &Message) -> Result<(), Failure> {
        let variables = self.variables(None)?;
        let mut command = command.build(&self.world.program().source.folder, &variables).map_err(Failure::Fatal)?;
        let text = messages::body(message, &variables).map_err(Failure::Fatal)?;
        // Unlike a pipe, a file takes a message of any size whether or not the job reads it.
        let input = tempfile::tempfile_in(self.world.folder.path()).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.rewind().map(|()| file)
        });
        command.stdin(input.map_err(|error| Failure::Fatal(format!("the message cannot be stored: {error}")))?);
        let process = self.start(command, true)?;
        let finished = process.finish().await;
        if matches!(process.group.status(), Some(Status::Signal(_))) && process.is_gone() {
            self.wiring = None;
        }
        hear_out().await;
        finished.map_err(Failure::Program)
    }

    async fn serve(&mut self, command: &CommandLine, message: Option<&Message>) -> Result<(), Failure> {
        if self.service.is_none() {
            self.service = Some(self.boot(command).await?);
            self.shared.lock().simulation.booted(self.incarnation);
        }
        let (Some(message), Some(service), Some(wiring)) = (message, &self.service, &self.wiring) else {
            return Ok(());
        };
        let Some(command) = &message.run else {
            let sent = service.send(message, &wiring.variables, &self.world.fixtures.own_tools, self.gate()).await;
            return sent.map_err(Failure::Fatal)?.map_err(Failure::Program);
        };
        // The sender's own requests to the upstreams are not the service's.
        let port = self.shared.lock().touch(self.incarnation).port;
        let own = self.world.wire_up(&super::gate::unrecorded(), port).map_err(Failure::Fatal)?;
        let mut command = command.build(&self.world.program().source.folder, &own.variables).map_err(Failure::Fatal)?;
        command.stdin(Stdio::null());
        let sender = Arc::new(Process::start(command, true, &self.world.log).map_err(Failure::Fatal)?);
        self.shared.lock().touch(self.incarnation).sender = Arc::downgrade(&sender);
        sender.finish().await.map_err(Failure::Program)
    }

    async fn boot(&mut self, command: &CommandLine) -> Result<Recipient, Failure> {
        let program = self.world.program();
        let port = ports::free().map_err(|error| Failure::Fatal(format!("no port is free: {error}")))?;
        self.processes.clear();
        self.wiring = None;
        let mut command =
            command.build(&program.source.folder, &self.variables(Some(port))?).map_err(Failure::Fatal)?;
        command.stdin(Stdio::null());
        let pipes = program.speaks_stdio().then(|| mcp::Pipes::attach(&mut command, None)).transpose();
        let pipes = pipes.map_err(|error| Failure::Fatal(format!("no pipe can be made: {error}")))?;
        let process = self.start(command, pipes.is_none())?;
        let come_up = async {
            if let Some(pipes) = pipes {
                let client = mcp::Client::connect(mcp::Server::Stdio(Arc::new(pipes))).await;
                // Its exit code says more than that its output has ended.
                tokio::time::sleep(Duration::from_secs(client.is_err().into())).await;
                return client.map(|client| Recipient::Stdio(client.into()));
            }
            Ok(Recipient::Port(ports::await_listener(port).await))
        };
        let service = tokio::select! {
            service = come_up => service.map_err(Failure::Program)?,
            how = process.finish() => return Err(Failure::Program(format!("before it was up, {}", has_ended(how)))),
        };
        self.shared.lock().touch(self.incarnation).port = Some(port);
        self.await_calm(&process).await;
        Ok(service)
    }

    /// Lets a service finish what it does on starting, so that this does not race the first message.
    async fn await_calm(&self, process: &Process) {
        let (started, mut calm_looks) = (Instant::now(), 0);
        while calm_looks < CALM_LOOKS && started.elapsed() < LONGEST_START {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let state = self.shared.lock();
            let worker = &state.workers[&self.incarnation];
            let is_calm = worker.exchanges.is_empty() && !worker.members.is_running(&[process.group.id()]);
            calm_looks = if is_calm { calm_looks + 1 } else { 0 };
        }
    }
}

fn has_ended(how: Result<(), String>) -> String {
    format!("the service ended with {}", how.err().unwrap_or_else(|| "exit code 0".to_owned()))
}
