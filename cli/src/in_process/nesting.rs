//! Which strand a call belongs to, and which call's body it is made from.
//!
//! On one thread a thread-local says so. But a body may hand its work to a thread or a task that it starts, and a write
//! over there is nested in it all the same. That takes evidence, as a write that is wrongly taken for a wrapper is never
//! counted. The boundary sees every thread start. tokio tells nobody of a new task, but it does count them.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task;

use crate::boundary::statics;
use crate::boundary::thread::{BODY, Origin, STARTED_FROM, Thread};
use crate::simulation::{CallId, Nesting, Strand};

thread_local! {
    /// Whether this thread is in the body of a read or a write.
    static IS_IN_SITE: Cell<bool> = const { Cell::new(false) };
}

/// The tasks that one run of a body has started.
#[derive(Clone, Copy)]
pub(super) struct Started {
    /// How many the runtime had before, and how many more it has now.
    before: usize,
    count: usize,
}

/// An open body that has started tasks.
struct Starter {
    call: CallId,
    started: Started,
    at: Duration,
    /// How many tasks have been taken for its own.
    claimed: usize,
}

#[derive(Default)]
pub(super) struct Tasks {
    /// The tasks that have made a call: the number of each, and the body that started it.
    known: HashMap<task::Id, (usize, Option<CallId>)>,
    starters: Vec<Starter>,
    /// Whether any call has come from a task or thread.
    pub has_strands: bool,
}

impl Tasks {
    /// Where a call that `thread` makes now comes from.
    pub fn place(&mut self, thread: &Thread, now: Duration) -> (Strand, Option<Nesting>) {
        let (strand, starter) = match task::try_id() {
            Some(task) => {
                if !self.known.contains_key(&task) {
                    // A blocking task has a thread of its own, as the engine's runtimes keep no idle ones.
                    let starter = self.claim(now).or(STARTED_FROM.get());
                    self.known.insert(task, (self.known.len(), starter));
                }
                let (number, starter) = self.known[&task];
                (Strand::Task(number), starter)
            }
            None if thread.origin == Origin::Main => (Strand::Main, None),
            None => (Strand::Thread(thread.id), STARTED_FROM.get()),
        };
        self.has_strands |= strand != Strand::Main;
        (strand, BODY.get().map(Nesting::Direct).or(starter.map(Nesting::HandedOver)))
    }

    /// The body that started a task which makes its first call now, if the counts leave no other way.
    fn claim(&mut self, now: Duration) -> Option<CallId> {
        let (first, alive) = (self.starters.first()?, alive_tasks()?);
        let is_accounted_for =
            alive <= first.started.before + self.starters.iter().map(|it| it.started.count).sum::<usize>();
        // Older tasks were all waiting when the body began, and only time could have woken one since.
        let is_new = |starter: &&mut Starter| starter.at == now || starter.started.before == 0;
        let has_room = |starter: &&mut Starter| starter.claimed < starter.started.count;
        let starter = self.starters.iter_mut().filter(is_new).find(has_room).filter(|_| is_accounted_for)?;
        starter.claimed += 1;
        Some(starter.call)
    }

    pub fn note_started(&mut self, call: CallId, started: Started, now: Duration) {
        match self.starters.iter_mut().find(|starter| starter.call == call) {
            Some(starter) => (starter.started.count, starter.at) = (starter.started.count + started.count, now),
            None => self.starters.push(Starter { call, started, at: now, claimed: 0 }),
        }
    }

    pub fn note_ended(&mut self, call: CallId) {
        self.starters.retain(|starter| starter.call != call);
    }
}

fn alive_tasks() -> Option<usize> {
    Handle::try_current().ok().map(|runtime| runtime.metrics().num_alive_tasks())
}

/// Runs a body, or one poll of it, and tells `note` of the tasks that it starts.
pub(super) fn within(call: CallId, touches_world: bool, body: &mut dyn FnMut(), note: impl FnOnce(Started)) {
    struct Leave(Option<CallId>, bool);

    impl Drop for Leave {
        fn drop(&mut self) {
            BODY.set(self.0);
            statics::look(IS_IN_SITE.replace(self.1));
        }
    }

    let was_in_site = IS_IN_SITE.replace(IS_IN_SITE.get() || touches_world);
    // What a body changes on its way to another site is the work of a wrapper, and not of a fake.
    statics::look(was_in_site && !touches_world);
    let (before, _leave) = (alive_tasks(), Leave(BODY.replace(Some(call)), was_in_site));
    body();
    if let Some((before, count @ 1..)) = before.and_then(|before| Some((before, alive_tasks()?.checked_sub(before)?))) {
        note(Started { before, count });
    }
}
