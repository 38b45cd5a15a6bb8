//! A Python process that has imported a program's libraries, and forks a run of the program on request.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;
use serde_json::json;

use crate::supervisor::{Capture, Diversion, Start, Supervisor};
use crate::wire::protocols::process::{self, Group, Leader, Status};

const LONGEST_IMPORT: Duration = Duration::from_secs(60);
/// The interpreter and the C library read variables with these prefixes where no library's look at them is seen.
const UNSEEN: [&str; 6] = ["PYTHON", "LD_", "LC_", "LANG", "TZ", "OPENSSL"];

pub(super) struct Parent {
    child: Child,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    /// What it was started with, and the names of the variables that its libraries have read.
    variables: BTreeMap<String, String>,
    read: Vec<String>,
}

impl Parent {
    /// Starts `command`, for whose imports the wall clock is `behind`. None if those leave it unfit to fork.
    pub fn start(mut command: Command, behind: Duration) -> Option<Self> {
        let supervisor = Supervisor::start().ok()?;
        supervisor.set_wall_clock(Start::At((SystemTime::now() - behind).duration_since(UNIX_EPOCH).ok()?));
        // Whatever an import connects to is led to port 0, where nothing listens.
        let nowhere = Capture::Divert(Diversion { takes_local: true, ..Diversion::default() });
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut child = supervisor.adopt(Some(nowhere), || command.spawn()).ok()?.ok()?;
        let pipes = Mutex::new((child.stdin.take()?, BufReader::new(child.stdout.take()?)));
        let mut parent = Self { child, pipes, variables: variables_of(&command), read: Vec::new() };
        let (replies, mut line) = (&mut parent.pipes.get_mut().ok()?.1, String::new());
        is_readable(replies.get_ref(), Some(LONGEST_IMPORT)).then(|| replies.read_line(&mut line))?.ok()?;
        parent.read = serde_json::from_str(&line).ok()?;
        supervisor.release().then_some(parent)
    }

    /// Forks what `command` would have started. None if its libraries would have been imported otherwise.
    pub fn fork(
        self: &Arc<Self>,
        (command, arguments): (&Command, &[String]),
        capture: Option<&Capture>,
        (input, output): (Option<&File>, &PipeWriter),
    ) -> Option<Group> {
        let mut variables = variables_of(command);
        let has_all = self.variables.keys().all(|name| variables.contains_key(name));
        variables.retain(|name, value| self.variables.get(name) != Some(value));
        let matters = |name: &String| self.read.contains(name) || UNSEEN.iter().any(|prefix| name.starts_with(prefix));
        if !has_all || variables.keys().any(matters) {
            return None;
        }
        let path = |file: i32| format!("/proc/{}/fd/{file}", std::process::id());
        let input = input.map_or("/dev/null".to_owned(), |file| path(file.as_raw_fd()));
        let request = json!({ "input": input, "output": path(output.as_raw_fd()), "variables": variables, "arguments": arguments });
        let id = {
            let ((requests, replies), mut line) =
                (&mut *self.pipes.lock().unwrap_or_else(PoisonError::into_inner), String::new());
            let ask =
                || requests.write_all(format!("{request}\n").as_bytes()).and_then(|()| replies.read_line(&mut line));
            process::supervisor()?.adopt_from(self.child.id() as i32, capture.cloned(), ask)?.ok()?;
            Pid::from_raw(line.trim().parse().ok()?)?
        };
        Group::of(Arc::new(Forked { id, notice: exit_notice(id).ok(), parent: self.clone() })).ok()
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        process::kill_child(&mut self.child);
    }
}

fn variables_of(command: &Command) -> BTreeMap<String, String> {
    let text = |(name, value): (&std::ffi::OsStr, Option<&std::ffi::OsStr>)| {
        Some((name.to_str()?.to_owned(), value?.to_str()?.to_owned()))
    };
    command.get_envs().filter_map(text).collect()
}

/// A child of a [`Parent`], which reaps it only when it is told to.
struct Forked {
    id: Pid,
    notice: Option<OwnedFd>,
    parent: Arc<Parent>,
}

impl Leader for Forked {
    fn id(&self) -> Pid {
        self.id
    }

    fn status(&self, waits: bool) -> Option<Status> {
        if self.notice.as_ref().is_some_and(|notice| !is_readable(notice, (!waits).then_some(Duration::ZERO))) {
            return None;
        }
        let folder = format!("/proc/{}", self.id.as_raw_nonzero());
        let status = crate::processes::Status::of(folder.as_ref()).and_then(|it| it.ending);
        let status = status.filter(|_| self.notice.is_some()).map(ExitStatus::from_raw);
        Some(
            status
                .and_then(|it| it.code())
                .map_or(Status::Signal(status.and_then(|it| it.signal()).unwrap_or(0)), Status::Code),
        )
    }
}

impl Drop for Forked {
    fn drop(&mut self) {
        let request = format!("{}\n", json!({ "reap": self.id.as_raw_nonzero() }));
        let _ = self.parent.pipes.lock().unwrap_or_else(PoisonError::into_inner).0.write_all(request.as_bytes());
    }
}

/// Whether a file that becomes readable when another's child exits can be had here.
pub(super) fn is_supported() -> bool {
    exit_notice(rustix::process::getpid()).is_ok()
}

#[cfg(target_os = "linux")]
fn exit_notice(process: Pid) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(process, rustix::process::PidfdFlags::empty())?)
}

#[cfg(not(target_os = "linux"))]
fn exit_notice(_: Pid) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

fn is_readable(file: &impl AsFd, limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| limit.try_into().ok());
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(file, PollFlags::IN)], limit.as_ref())) != Ok(0)
}
