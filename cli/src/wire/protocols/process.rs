//! A child process in a process group of its own.
//!
//! A group's id is that of its first process, and the system does not give it out again until that process has been
//! reaped. So the process is reaped only after the last signal, and a signal can never reach a stranger.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use tokio::sync::watch;

use crate::secrets;
use crate::supervisor::{Capture, Family, Supervisor};

/// How much of the end of the output is shown. Twice as much is kept, so that no secret is cut in two unseen.
const SHOWN_BYTES: usize = 16 << 10;
const KEPT_BYTES: usize = 2 * SHOWN_BYTES;

thread_local! {
    /// Each lane has its own scenario, and so its own clock.
    static SUPERVISOR: RefCell<Option<Arc<Supervisor>>> = const { RefCell::new(None) };
}

/// Has the processes that this thread starts from now on keep the clock of `supervisor`. Gives the one before.
pub(crate) fn supervise(supervisor: Option<Arc<Supervisor>>) -> Option<Arc<Supervisor>> {
    SUPERVISOR.replace(supervisor)
}

/// The one that this thread starts its processes under.
pub(crate) fn supervisor() -> Option<Arc<Supervisor>> {
    SUPERVISOR.with_borrow(Clone::clone)
}

/// Starts `command`, under this thread's supervisor if it has one.
pub(crate) fn spawn(command: &mut Command, capture: Option<Capture>) -> io::Result<Child> {
    match supervisor() {
        Some(supervisor) => {
            supervisor.adopt(capture, || command.spawn()).map_err(|(_, cause)| io::Error::other(cause))?
        }
        None => command.spawn(),
    }
}

/// The end of what one or more processes have printed.
#[derive(Clone, Default)]
pub(crate) struct Output(Arc<Mutex<VecDeque<u8>>>);

impl Output {
    pub fn add(&self, bytes: &[u8]) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    pub fn text(&self) -> String {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        secrets::tail(&String::from_utf8_lossy(kept.make_contiguous()), SHOWN_BYTES)
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Code(i32),
    Signal(i32),
}

/// The first process of a group. Dropping it reaps the process.
pub(crate) trait Leader: Send + Sync {
    fn id(&self) -> Pid;

    /// How it has ended. Unless this `waits`, None while it has not.
    fn status(&self, waits: bool) -> Option<Status>;
}

struct OwnChild(Pid);

impl Leader for OwnChild {
    fn id(&self) -> Pid {
        self.0
    }

    fn status(&self, waits: bool) -> Option<Status> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let options = if waits { options } else { options | WaitIdOptions::NOHANG };
        let Ok(ended) = retry_on_intr(|| waitid(WaitId::Pid(self.0), options)) else { return Some(Status::Signal(0)) };
        ended.map(|it| it.exit_status().map_or(Status::Signal(it.terminating_signal().unwrap_or(0)), Status::Code))
    }
}

impl Drop for OwnChild {
    fn drop(&mut self) {
        let _ = retry_on_intr(|| waitid(WaitId::Pid(self.0), WaitIdOptions::EXITED));
    }
}

/// A process and all that it starts. Dropping it kills them.
pub(crate) struct Group {
    leader: Arc<dyn Leader>,
    id: Pid,
    waiter: Option<JoinHandle<()>>,
    status: watch::Receiver<Option<Status>>,
    /// It also knows the descendants that have left the group.
    supervisor: Option<Arc<Supervisor>>,
}

impl Group {
    pub fn start(command: &mut Command, capture: Option<Capture>) -> io::Result<Self> {
        Self::of(Arc::new(OwnChild(Pid::from_child(&spawn(command.process_group(0), capture)?))))
    }

    /// That of a process which has just been started, under this thread's supervisor if it has one.
    pub fn of(leader: Arc<dyn Leader>) -> io::Result<Self> {
        let id = leader.id();
        assert!(id.as_raw_nonzero().get() > 1, "a child is never the first process");
        let (sender, status) = watch::channel(None);
        let mut group = Self { leader: leader.clone(), id, waiter: None, status, supervisor: supervisor() };
        group.waiter = Some(thread::Builder::new().spawn(move || _ = sender.send_replace(leader.status(true)))?);
        Ok(group)
    }

    pub fn id(&self) -> Pid {
        self.id
    }

    pub fn family(&self) -> Family {
        self.id.as_raw_nonzero().get()
    }

    /// Sends SIGTERM: to the whole group, or to its first process alone.
    pub fn terminate(&self, is_for_all: bool) {
        let _ =
            if is_for_all { kill_process_group(self.id, Signal::TERM) } else { kill_process(self.id, Signal::TERM) };
    }

    /// Sends SIGKILL.
    pub fn kill(&self) {
        let _ = kill_process_group(self.id, Signal::KILL);
        self.supervisor.iter().for_each(|supervisor| supervisor.kill(self.family()));
    }

    /// How the first process has ended, if it has.
    pub fn status(&self) -> Option<Status> {
        *self.status.borrow()
    }

    pub async fn ended(&self) -> Status {
        let mut status = self.status.clone();
        status.wait_for(Option::is_some).await.ok().and_then(|status| *status).unwrap_or(Status::Signal(0))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        // It may have moved itself to another group.
        let _ = kill_process(self.id, Signal::KILL);
        self.waiter.take().map(JoinHandle::join);
    }
}

/// Kills and reaps a child that has no group of its own. Unlike [`Child::kill`], it works in a crashed worker too.
pub(crate) fn kill_child(child: &mut Child) {
    if matches!(child.try_wait(), Ok(None)) {
        let id = Pid::from_child(child);
        let _ = kill_process(id, Signal::KILL);
        let _ = waitid(WaitId::Pid(id), WaitIdOptions::EXITED);
    }
}

/// A [`Group`] whose output is kept.
pub(crate) struct Process {
    pub group: Group,
    /// What it has printed itself.
    pub output: Output,
    /// It is closed once no process of the group can print any more.
    printing: watch::Receiver<()>,
    pipe: Arc<PipeReader>,
    /// How many tasks know of its end, and wait for its last words.
    listeners: AtomicUsize,
}

/// Counts as one of a process's listeners until it is dropped.
struct Listening<'a>(&'a AtomicUsize);

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Process {
    /// Starts `command`. Its standard error goes to `log`, and with `logs_stdout` so does its standard output.
    pub fn start(
        mut command: Command,
        capture: Option<&Capture>,
        logs_stdout: bool,
        log: &Output,
    ) -> Result<Self, String> {
        secrets::learn_command(&command);
        let start = |writer: PipeWriter| {
            if logs_stdout {
                command.stdout(writer.try_clone()?);
            }
            Group::start(command.stderr(writer), capture.cloned())
        };
        Self::printing_to(log, start)
            .map_err(|error| format!("`{}` cannot be started: {error}", command.get_program().display()))
    }

    /// Has `start` start a group that prints to the pipe which it is given.
    pub fn printing_to(log: &Output, start: impl FnOnce(PipeWriter) -> io::Result<Group>) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let group = start(writer)?;
        let (output, (is_printing, printing)) = (Output::default(), watch::channel(()));
        let (sinks, pipe) = ([output.clone(), log.clone()], Arc::new(reader));
        let reader = pipe.clone();
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; KEPT_BYTES];
            while let Ok(length @ 1..) = (&*reader).read(&mut buffer) {
                sinks.iter().for_each(|sink| sink.add(&buffer[..length]));
            }
            drop(is_printing);
        })?;
        Ok(Self { group, output, printing, pipe, listeners: AtomicUsize::new(0) })
    }

    /// Whether it has ended, and has left no child. With no supervisor, only one that holds its output open is seen.
    pub fn is_gone(&self) -> bool {
        let has_left_none = || match &self.group.supervisor {
            Some(supervisor) => !supervisor.is_alive(self.group.family()),
            None => self.printing.has_changed().is_err(),
        };
        self.group.status().is_some() && has_left_none()
    }

    /// Whether it has done something that another thread of ours has yet to pass on: it has ended, or has printed.
    pub fn is_unheard(&self) -> bool {
        (self.group.status().is_none() && self.group.leader.status(false).is_some())
            || self.listeners.load(Relaxed) > 0
            || rustix::io::ioctl_fionread(&*self.pipe).is_ok_and(|bytes| bytes > 0)
    }

    /// Waits for it to end. An error says how it failed, with its last line of output.
    pub async fn finish(&self) -> Result<(), String> {
        let status = self.group.ended().await;
        self.listeners.fetch_add(1, Relaxed);
        let _listening = Listening(&self.listeners);
        let _ = tokio::time::timeout(std::time::Duration::from_millis(50), self.printing.clone().changed()).await;
        let how = match status {
            Status::Code(0) => return Ok(()),
            Status::Code(code) => format!("exit code {code}"),
            Status::Signal(number) => format!("signal {number}"),
        };
        let output = self.output.text();
        let last = output.lines().map(str::trim).rfind(|line| !line.is_empty());
        Err(last.map_or(how.clone(), |line| format!("{how}: {}", crate::text::clipped(line, 300))))
    }
}
