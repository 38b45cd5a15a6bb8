//! Whether a thread sleeps, and has slept since it was last looked at.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::process::inspect;

/// A thread's files in `/proc`, which are kept open because they are read so often.
pub struct Probe {
    status: Option<File>,
    /// This one changes whenever the thread has run.
    runs: Option<File>,
    call: Option<File>,
    /// What `runs` said when the thread was last found asleep.
    asleep_at: Option<Vec<u8>>,
}

pub enum Seen {
    Running,
    /// It sleeps, but has run since the last look. If it is in a system call, these are its number and first argument.
    FallenAsleep(Option<(libc::c_long, i32)>),
    StillAsleep,
}

fn read(file: Option<&File>) -> Vec<u8> {
    let mut bytes = [0; 128];
    let length = file.and_then(|file| file.read_at(&mut bytes, 0).ok());
    bytes[..length.unwrap_or(0)].to_vec()
}

impl Probe {
    pub fn of(process: i32, thread: i32) -> Self {
        let open = |name: &str| inspect(process, &format!("task/{thread}/{name}"), File::open).ok();
        Self { status: open("stat"), runs: open("schedstat"), call: open("syscall"), asleep_at: None }
    }

    /// Its state, which follows its name in brackets.
    fn state(&self) -> Option<u8> {
        let status = read(self.status.as_ref());
        status.get(status.iter().rposition(|byte| *byte == b')')? + 2).copied()
    }

    pub fn is_running(&self) -> bool {
        self.state() == Some(b'R')
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state(), None | Some(b'Z' | b'X'))
    }

    /// `is_stopped` says that a signal has stopped it. Otherwise a stop is one for the supervisor to deal with.
    pub fn look(&mut self, is_stopped: bool) -> Seen {
        let before = self.asleep_at.take();
        // A first thread that has exited stays a zombie while the others live.
        if !matches!(self.state(), Some(b'S' | b'Z')) && !is_stopped {
            return Seen::Running;
        }
        let runs = read(self.runs.as_ref());
        if before.as_ref() == Some(&runs) {
            self.asleep_at = before;
            return Seen::StillAsleep;
        }
        // A thread has that state a moment before it sleeps, and may still find that it need not. This file knows.
        let call = String::from_utf8_lossy(&read(self.call.as_ref())).into_owned();
        if call.starts_with("running") {
            return Seen::Running;
        }
        self.asleep_at = Some(read(self.runs.as_ref()));
        let mut words = call.split(' ');
        let number = words.next().and_then(|number| number.parse().ok());
        Seen::FallenAsleep(number.zip(words.next().and_then(|it| i32::from_str_radix(it.strip_prefix("0x")?, 16).ok())))
    }
}
