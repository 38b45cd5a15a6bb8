//! What the operating system can say about this process's threads and connections.
//!
//! The code under test runs on its real dependencies, which tell us nothing. Only the kernel knows
//! whether a worker waits on a lock, on a timer or on a reply. Linux says so through `/proc`.
//! Elsewhere there is no [`Inspector`], and the conductor falls back on short real-time waits.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod syscalls;

use std::time::Duration;

#[cfg(target_os = "linux")]
pub(crate) use linux::{Inspector, note_inherited_files};
#[cfg(target_os = "linux")]
pub(crate) use syscalls::{lineage, set_lineage, thread_id};
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::*;

/// The kernel's id of a thread.
pub(crate) type ThreadId = u32;

/// How many bodies a [`Lineage`] can tell apart.
pub(crate) const BODY_MARKS: usize = 1024;

/// What a new thread inherits from the one that starts it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lineage {
    pub host: usize,
    /// Stands for the body that was running, or is 0.
    pub body: usize,
}

/// Changes which body this thread's lineage names, and gives the one that it named before.
pub(crate) fn mark_body(body: usize) -> usize {
    lineage().map_or(0, |before| {
        set_lineage(Lineage { body, ..before });
        before.body
    })
}

/// What a thread that is not running waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Wait {
    /// A lock or a channel: the address of its futex, and the time limit, if there is one.
    Lock(usize, Option<Duration>),
    /// Any of several files, with the time limit, if there is one.
    Events(Option<Duration>),
    /// This much real time to pass.
    Sleep(Duration),
    /// A blocking read or accept, which may have a time limit that we cannot see.
    Input,
    /// A child process or a file lock.
    Process,
}

impl Wait {
    /// The time limit, where one is set and can be seen.
    pub fn limit(self) -> Option<Duration> {
        if let Self::Lock(_, limit) | Self::Events(limit) = self { limit } else { None }
    }

    /// How long it lasts at most, be it a sleep or a wait with a time limit.
    pub fn length(self) -> Option<Duration> {
        if let Self::Sleep(length) = self { Some(length) } else { self.limit() }
    }
}

/// A thread that is not running.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiting {
    pub thread: ThreadId,
    pub wait: Wait,
    /// How often it has blocked so far.
    pub blocks: u64,
}

/// What this process's connections say about work that goes on elsewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Connections {
    /// Another process, or the kernel, owes us something.
    pub owed: bool,
    /// A server in this process owes one of its clients a reply.
    pub owed_within: bool,
    /// A TCP connection to another process is open.
    pub open: bool,
    /// A pipe or socket to another process is open, and cannot show whose turn it is to speak.
    pub opaque: bool,
    /// Changes whenever data moves.
    pub traffic: u64,
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use super::{Connections, Lineage, ThreadId, Waiting};

    pub(crate) enum Inspector {}

    impl Inspector {
        pub fn open() -> Option<Self> {
            None
        }

        pub fn thread_count(&self) -> usize {
            match *self {}
        }

        pub fn threads(&self) -> Vec<ThreadId> {
            match *self {}
        }

        pub fn all_waiting(&self, _: &[ThreadId]) -> Option<Vec<Waiting>> {
            match *self {}
        }

        pub fn still_wait(&self, _: &[Waiting]) -> bool {
            match *self {}
        }

        pub fn crowding(&self) -> u32 {
            match *self {}
        }

        pub fn connections(&mut self) -> Connections {
            match *self {}
        }

        pub fn adopt_children(&mut self) {
            match *self {}
        }

        pub fn processor_time(&self) -> std::time::Duration {
            match *self {}
        }
    }

    pub(crate) fn note_inherited_files() {}

    pub(crate) fn thread_id() -> ThreadId {
        0
    }

    pub(crate) fn set_lineage(_: Lineage) {}

    pub(crate) fn lineage() -> Option<Lineage> {
        None
    }
}
