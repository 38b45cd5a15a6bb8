//! One incarnation of a worker: a process for each delivery of a job, or one for all those of a service or a queue's worker.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::messages::{self, Recipient};
use super::shared_state::SharedState;
use super::wiring::Wiring;
use super::world::World;
use crate::model::{Ending, Stop};
use crate::simulation::{Incarnation, Phase};
use crate::wire::config::{Message, Program};
use crate::wire::protocols::command_line::{CommandLine, Variables};
use crate::wire::protocols::gate::Gate;
use crate::wire::protocols::listener::hear_out;
use crate::wire::protocols::mcp;
use crate::wire::protocols::ports;
use crate::wire::protocols::process::{Process, Status};

/// On the real clock, a service that listens gets its message once it has been calm this often in a row, or after this long.
const CALM_LOOKS: usize = 2;
const LONGEST_START: Duration = Duration::from_millis(500);

/// The fields are dropped in this order, so the processes die before they could see their connections end.
pub(super) struct Worker {
    processes: Vec<Arc<Process>>,
    wiring: Option<Wiring>,
    /// The process that stays up between messages once it is up, and how to reach it if it listens.
    service: Option<(Arc<Process>, Option<Recipient>)>,
    world: Arc<World>,
    shared: Arc<SharedState>,
    incarnation: Incarnation,
}

/// What a worker is to do next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Handle this message, counted from 1. For none, a service is only started.
    Deliver(Option<u32>),
    Settle,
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

    pub async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        loop {
            let service = self.service.as_ref().map(|(process, _)| process.clone());
            let ended = async { Some(service?.finish().await) };
            tokio::select! {
                biased;
                Some(how) = ended => self.bury(how),
                order = orders.recv() => match order {
                    Some(order) => self.obey(order).await,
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
        (worker.port, worker.promised_port) = (None, None);
        if !worker.is_stopping
            && state.simulation.phase() == Phase::Deliveries
            && !state.simulation.is_dead(self.incarnation)
        {
            state.simulation.ended(self.incarnation, Ending::Failed(has_ended(how)));
            state.simulation.crash(self.incarnation);
        }
    }

    async fn obey(&mut self, order: Order) {
        let Program { config, messages, .. } = self.world.program();
        let delivered = match (order, &config.settle, &config.run, config.lasting()) {
            (Order::Settle, Some(command), ..) => self.settle(command).await,
            (Order::Deliver(Some(number)), _, Some(command), _) => {
                self.run_job(command, &messages[number as usize - 1]).await
            }
            (Order::Deliver(number), .., Some(command)) => self.serve(command, number).await,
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
        self.shared.gate(self.incarnation)
    }

    /// The variables for a new process. Its proxies are started if need be.
    fn variables(&mut self, port: Option<u16>) -> Result<Variables, Failure> {
        let wiring = self.wiring.take().map_or_else(|| self.world.wire_up(Some(self.gate()), port), Ok);
        Ok(self.wiring.insert(wiring.map_err(Failure::Fatal)?).variables.clone())
    }

    /// Makes `process` the worker's own program.
    fn own(&mut self, process: Arc<Process>) -> Arc<Process> {
        self.shared.lock().touch(self.incarnation).program = Arc::downgrade(&process);
        self.processes.retain(|process| !process.is_gone());
        self.processes.push(process.clone());
        process
    }

    /// Starts a process that the worker waits for, and that ends when it is dropped.
    fn start(&self, command: Command, input: Option<File>, wiring: Option<&Wiring>) -> Result<Arc<Process>, Failure> {
        let capture = wiring.and_then(|wiring| wiring.capture.as_ref());
        self.note(self.world.starter.start(command, input, capture, &self.world.log))
    }

    fn note(&self, started: Result<Process, String>) -> Result<Arc<Process>, Failure> {
        let process = Arc::new(started.map_err(Failure::Fatal)?);
        self.shared.lock().touch(self.incarnation).started.push(Arc::downgrade(&process));
        Ok(process)
    }

    async fn settle(&mut self, command: &CommandLine) -> Result<(), Failure> {
        let failed = |cause| Failure::Fatal(format!("`settle` failed: {cause}"));
        let port = self.shared.lock().workers.values().find_map(|worker| worker.port);
        let command = command.build(&self.world.program().source.folder, &self.variables(port)?).map_err(failed)?;
        self.own(self.start(command, None, self.wiring.as_ref())?).finish().await.map_err(Failure::Program)
    }

    async fn run_job(&mut self, command: &CommandLine, message: &Message) -> Result<(), Failure> {
        let variables = self.variables(None)?;
        let command = command.build(&self.world.program().source.folder, &variables).map_err(Failure::Fatal)?;
        let text = messages::body(message, &variables).map_err(Failure::Fatal)?;
        // Unlike a pipe, a file takes a message of any size whether or not the job reads it.
        let input = tempfile::tempfile_in(self.world.folder.path()).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.rewind().map(|()| file)
        });
        let input = input.map_err(|error| Failure::Fatal(format!("the message cannot be stored: {error}")))?;
        let process = self.own(self.start(command, Some(input), self.wiring.as_ref())?);
        let finished = process.finish().await;
        if matches!(process.group.status(), Some(Status::Signal(_))) && process.is_gone() {
            self.wiring = None;
        }
        hear_out().await;
        finished.map_err(Failure::Program)
    }

    async fn serve(&mut self, command: &CommandLine, number: Option<u32>) -> Result<(), Failure> {
        if let Some(port) = self.service.is_none().then(|| self.port_of_host()).flatten() {
            return self.serve_as_guest(port, number).await;
        }
        if self.service.is_none() {
            self.service = Some(self.boot(command).await?);
            self.shared.lock().simulation.booted(self.incarnation);
        }
        let (Some(number), Some((_, recipient)), Some(wiring)) = (number, &self.service, &self.wiring) else {
            return Ok(());
        };
        let message = &self.world.program().messages[number as usize - 1];
        match (&message.run, recipient) {
            (Some(command), Some(_)) => self.send_by(command).await,
            (Some(command), None) => self.enqueue(command, number).await,
            (None, Some(recipient)) => {
                let sent =
                    recipient.send(message, &wiring.variables, &self.world.fixtures.own_tools, self.gate()).await;
                sent.map_err(Failure::Fatal)?.map_err(Failure::Program)
            }
            (None, None) => unreachable!("each message for `work` has a command"),
        }
    }

    /// Where the first worker listens, if this is the second and the two are to be one process.
    fn port_of_host(&self) -> Option<u16> {
        let state = self.shared.lock();
        let host = state.simulation.first_worker_beside(self.incarnation).filter(|_| state.is_one_process)?;
        state.workers.get(&host)?.port.filter(|_| !self.world.program().speaks_stdio())
    }

    async fn serve_as_guest(&mut self, port: u16, number: Option<u32>) -> Result<(), Failure> {
        {
            let mut state = self.shared.lock();
            (state.guest, state.touch(self.incarnation).port) = (Some(self.incarnation), Some(port));
            state.simulation.booted(self.incarnation);
        }
        let Some(message) = number.map(|number| &self.world.program().messages[number as usize - 1]) else {
            return Ok(());
        };
        if let Some(command) = &message.run {
            return self.send_by(command).await;
        }
        // The message may hold a proxy's address, which must work for as long as this worker lives.
        let (variables, recipient) = (self.variables(Some(port))?, Recipient::Port(ports::await_listener(port).await));
        let sent = recipient.send(message, &variables, &self.world.fixtures.own_tools, self.gate()).await;
        sent.map_err(Failure::Fatal)?.map_err(Failure::Program)
    }

    /// Runs a message's command. Its own requests to the upstreams are not the worker's.
    async fn send_by(&self, command: &CommandLine) -> Result<(), Failure> {
        let port = self.shared.lock().touch(self.incarnation).port;
        let own = self.world.wire_up(None, port).map_err(Failure::Fatal)?;
        let command = command.build(&self.world.program().source.folder, &own.variables).map_err(Failure::Fatal)?;
        let sent = self.start(command, None, Some(&own))?.finish().await;
        hear_out().await;
        sent.map_err(Failure::Program)
    }

    /// Puts a message in its queue, unless it is there. From then on it is the queue that hands it to each worker.
    async fn enqueue(&self, command: &CommandLine, number: u32) -> Result<(), Failure> {
        let is_due = {
            let mut state = self.shared.lock();
            state.sent.insert(number) || state.simulation.has_duplicate(self.incarnation)
        };
        let sent = if is_due { self.send_by(command).await } else { Ok(()) };
        sent.inspect_err(|_| _ = self.shared.lock().sent.remove(&number))
    }

    async fn boot(&mut self, command: &CommandLine) -> Result<(Arc<Process>, Option<Recipient>), Failure> {
        let program = self.world.program();
        let port = program.config.serve.as_ref().map(|_| ports::free()).transpose();
        let port = port.map_err(|error| Failure::Fatal(format!("no port is free: {error}")))?;
        self.processes.clear();
        self.wiring = None;
        let mut command = command.build(&program.source.folder, &self.variables(port)?).map_err(Failure::Fatal)?;
        let pipes = program.speaks_stdio().then(|| mcp::Pipes::attach(&mut command, None)).transpose();
        let pipes = pipes.map_err(|error| Failure::Fatal(format!("no pipe can be made: {error}")))?;
        let capture = self.wiring.as_ref().and_then(|wiring| wiring.capture.as_ref());
        let process = self.own(match pipes {
            Some(_) => self.note(Process::start(command, capture, false, &self.world.log))?,
            None => self.start(command, None, self.wiring.as_ref())?,
        });
        self.shared.lock().touch(self.incarnation).promised_port = port.filter(|_| pipes.is_none());
        let come_up = async {
            let recipient = match (pipes, port) {
                (Some(pipes), _) => {
                    let client = mcp::Client::connect(mcp::Server::Stdio(Arc::new(pipes))).await;
                    // Its exit code says more than that its output has ended.
                    if client.is_err() {
                        tokio::time::sleep(Duration::from_millis(500)).await;
                    }
                    Some(Recipient::Stdio(client?.into()))
                }
                (None, Some(port)) => Some(Recipient::Port(ports::await_listener(port).await)),
                (None, None) => None,
            };
            self.shared.lock().touch(self.incarnation).port = port;
            self.await_calm(&process).await;
            Ok(recipient)
        };
        let recipient = tokio::select! {
            recipient = come_up => recipient,
            how = process.finish() => Err(format!("before it was up, {}", has_ended(how))),
        };
        self.shared.lock().touch(self.incarnation).promised_port = None;
        Ok((process, recipient.map_err(Failure::Program)?))
    }

    /// Lets a service finish what it does on starting, so that this does not race the first message.
    async fn await_calm(&self, process: &Process) {
        if !self.shared.lock().is_clock_real() {
            let (sender, calm) = oneshot::channel();
            self.shared.lock().touch(self.incarnation).awaits_calm = Some(sender);
            self.shared.changed.notify_one();
            return drop(calm.await);
        }
        let (started, mut calm_looks) = (Instant::now(), 0);
        while calm_looks < CALM_LOOKS && started.elapsed() < LONGEST_START {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let state = self.shared.lock();
            let worker = &state.workers[&self.incarnation];
            let is_calm = worker.replies().next().is_none() && !worker.members.is_running(&[process.group.id()]);
            calm_looks = if is_calm { calm_looks + 1 } else { 0 };
        }
    }
}

fn has_ended(how: Result<(), String>) -> String {
    format!("the service ended with {}", how.err().unwrap_or_else(|| "exit code 0".to_owned()))
}
