//! Which call's body a call is made from.
//!
//! On one thread a thread-local says so. But a body may hand its work to a task or a thread that it
//! starts, and a write over there is nested in it all the same. That takes evidence, as a write that
//! is wrongly taken for a wrapper is never counted: work that merely runs meanwhile is not nested.

use std::cell::Cell;

use tokio::task::{self, LocalSet};

use super::os;
use super::state::State;
use super::sync::lock;
use crate::model::Actor;

thread_local! {
    /// The operation whose body this thread is in.
    static ENCLOSING: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A body that has started and not stopped.
pub(super) struct OpenBody {
    pub operation: usize,
    /// What the threads that it starts inherit, if they are marked.
    mark: Option<usize>,
    /// For each time that it has run: task ids from before and after. Those between are its own.
    spawned: Vec<(task::Id, Option<task::Id>)>,
}

impl OpenBody {
    pub fn new(operation: usize, marks_threads: bool) -> Self {
        Self { operation, mark: marks_threads.then(|| mark_of(operation)), spawned: Vec::new() }
    }
}

/// A body that is about to run, and how much to note about what it starts.
#[derive(Clone, Copy)]
pub(super) struct Enclosure {
    pub operation: Option<usize>,
    pub tracks_tasks: bool,
    pub marks_threads: bool,
    /// Whether other code runs on its thread before it has ended.
    pub is_polled: bool,
}

/// Where a call comes from, as far as its own thread knows.
#[derive(Clone, Copy)]
pub(super) enum Provenance {
    /// Straight from the body of this operation.
    Body(usize),
    /// From this task, or blocking task.
    Task(task::Id),
    /// From a plain thread, which inherited this mark from the body that started it.
    Thread(usize),
    Nowhere,
}

impl Provenance {
    pub fn current(at_home: bool) -> Self {
        let thread = || if at_home { None } else { os::lineage().map(|lineage| Self::Thread(lineage.body)) };
        let elsewhere = || task::try_id().map(Self::Task).or_else(thread);
        ENCLOSING.get().map(Self::Body).or_else(elsewhere).unwrap_or(Self::Nowhere)
    }

    /// The operation that a call by `actor` is nested in.
    pub fn parent(self, state: &mut State, actor: Actor, index: usize) -> Option<usize> {
        let has_started_it = |open: &&OpenBody| match self {
            Self::Task(id) => {
                open.spawned.iter().any(|(before, after)| *before < id && after.is_none_or(|after| id < after))
            }
            Self::Thread(mark) => open.mark == Some(mark),
            Self::Body(_) | Self::Nowhere => false,
        };
        if let Self::Body(parent) = self {
            return Some(parent);
        }
        let mut own = state.open_bodies.iter().filter(|open| state.recording.operations[open.operation].actor == actor);
        let parent = own.rfind(has_started_it)?.operation;
        state.handed_over.push(index);
        Some(parent)
    }
}

fn mark_of(operation: usize) -> usize {
    1 + operation % (os::BODY_MARKS - 1)
}

/// An id above that of every task so far. tokio counts them up, which a test holds it to.
fn next_task_id() -> task::Id {
    LocalSet::new().spawn_local(async {}).id()
}

/// Runs a body, or one poll of it.
pub(super) fn within<T>(enclosure: Enclosure, body: impl FnOnce() -> T) -> T {
    struct Leave {
        enclosing: Option<usize>,
        mark: Option<usize>,
        has_tasks: bool,
    }

    fn note(change: impl FnOnce(&mut Vec<(task::Id, Option<task::Id>)>, task::Id)) {
        let (id, mut state) = (next_task_id(), lock());
        if let Some(open) = state.open_bodies.iter_mut().rfind(|open| Some(open.operation) == ENCLOSING.get()) {
            change(&mut open.spawned, id);
        }
    }

    impl Drop for Leave {
        fn drop(&mut self) {
            if self.has_tasks {
                note(|spawned, id| {
                    if let Some((_, after)) = spawned.last_mut() {
                        *after = Some(id);
                    }
                });
            }
            if let Some(mark) = self.mark {
                os::mark_body(mark);
            }
            ENCLOSING.set(self.enclosing);
        }
    }

    let Enclosure { operation, tracks_tasks, marks_threads, is_polled } = enclosure;
    let enclosing = ENCLOSING.replace(operation);
    let mark = operation.filter(|_| marks_threads).map(|operation| os::mark_body(mark_of(operation)));
    let leave = Leave {
        enclosing,
        // The mark of a body that has ended matches no open one, so a system call can be saved.
        mark: mark.filter(|_| is_polled || enclosing.is_some()),
        has_tasks: tracks_tasks && tokio::runtime::Handle::try_current().is_ok(),
    };
    if leave.has_tasks {
        note(|spawned, id| spawned.push((id, None)));
    }
    body()
}

/// Called when a body has returned. What it started and did not wait for is no part of it.
pub(super) fn release_unfinished(state: &mut State, parent: usize) {
    let operations = &mut state.recording.operations;
    state.handed_over.retain(|child| {
        let child = &mut operations[*child];
        let is_own = child.parent == Some(parent);
        if is_own && child.answered.is_none() {
            child.parent = None;
        }
        !is_own
    });
}
