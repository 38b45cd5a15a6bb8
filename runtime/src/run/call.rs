//! The engine's side of a shim: one call of a site, from its arrival to its answer.
//!
//! A shim goes through these steps in order. Dropping the [`Call`] closes its record, also when
//! the body panics or its future is dropped.
//!
//! 1. [`active`], and if that is false nothing else.
//! 2. [`Call::arrive`]. With `None`, just run the body.
//! 3. [`Call::enter`] or [`Call::poll_enter`], and do as the [`Entry`] says.
//! 4. For [`Entry::Run`]: the body, or each poll of it, inside [`Call::within`]. Then
//!    [`Call::returned`], which may ask for the result to be replaced by a fault.
//! 5. If the caller gets anything but the body's own result, [`Call::replaced`].
//! 6. [`Call::leave`] or [`Call::poll_leave`].

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use super::passage::{Died, Passage};
pub use super::sync::active;
use super::sync::{self, lock};
pub use super::unwind::freeze;
use super::{caller, nesting, unwind};
use crate::model::{ErrorClass, Fault, FaultKind, Usage, Value, Verdict};
use crate::registry::SiteDeclaration;

/// Whether a site can be made to return an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The shim can build its return value from a [`Fault`].
    Buildable,
    /// It returns no `Result`, and has no `fault = ..`.
    Impossible,
    /// It returns a `Result` whose error type, named here, cannot be built.
    Unbuildable(&'static str),
}

/// What is known about a call before its body runs.
pub struct Arrival {
    /// What is being called.
    pub site: &'static SiteDeclaration,
    /// Whether the shim polls, rather than blocks.
    pub is_async: bool,
    /// Whether it can be made to return an error.
    pub failure: Failure,
    /// The arguments that are not skipped.
    pub args: Vec<(Cow<'static, str>, Value)>,
    /// A write's identity, a task's id or a gate's subject. An opaque one means that it could not
    /// be recorded, and leaves the target with no verdict.
    pub identity: Option<Value>,
    /// A write's key. An opaque one is treated like an opaque identity.
    pub key: Option<Value>,
    /// For an `eventually_consistent` read: a fingerprint of all its arguments, skipped ones too.
    pub question: Option<u128>,
}

/// A copy of what an `eventually_consistent` read returned.
pub type Answer = Arc<Mutex<dyn Any + Send>>;

/// What a call is to do.
pub enum Entry {
    /// Run the body.
    Run,
    /// Do not run the body, and return what this fault builds.
    Fail(Fault),
    /// Do not run the body, and return a clone of this earlier answer.
    Stale(Answer),
    /// The worker has crashed, and this is one of its `Drop` guards or panic handlers, which cannot
    /// unwind again. Do not run the body, and skip the remaining steps. Return a harmless value if
    /// there is one (`Default`, `Ok(Default)`, else a built error), or else call [`freeze`].
    /// Only a blocking [`Call::enter`] gives this.
    Dead(Fault),
}

/// A call's return value, as recorded.
#[derive(Default)]
pub struct Returned {
    /// The `Ok` value, or the whole of a value that is no `Result`. None if it is skipped.
    pub result: Option<Value>,
    /// The text of an `Err`.
    pub error: Option<String>,
    /// What `applied = ..` says, or else that it is no `Err`.
    pub applied: bool,
    /// What `class = ..` says.
    pub class: Option<ErrorClass>,
    /// What a gate's `verdict = ..` says.
    pub verdict: Option<Verdict>,
    /// What `usage = ..` says.
    pub usage: Option<Usage>,
    /// For an `eventually_consistent` read that did not fail: a copy, and its fingerprint.
    pub answer: Option<(Answer, u128)>,
}

/// A call in progress. It is `Send`, `Sync` and small.
pub struct Call(Box<Passage>);

impl Call {
    /// Announces a call. None if calls are not being recorded, as in `setup`.
    pub fn arrive(arrival: Arrival) -> Option<Self> {
        Passage::of_site(&mut lock(), arrival).map(Self)
    }

    /// Waits for the call's turn. A crash unwinds from here.
    pub fn enter(&mut self) -> Entry {
        sync::block_on(caller::home(), |state, waker| self.0.poll_enter(state, waker)).unwrap_or_else(|Died| {
            unwind::die();
            Entry::Dead(Fault::new(FaultKind::Refusal, ErrorClass::Retryable))
        })
    }

    /// Waits for the call's turn. After a crash or a cancellation it stays pending.
    pub fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry> {
        unwind::note_recovered();
        let entry = self.0.poll_enter(&mut lock(), cx.waker());
        self.pending_if_dead(entry)
    }

    /// Runs the body, or one poll of it, so that the calls it makes are known to be nested.
    pub fn within<T>(&self, body: impl FnOnce() -> T) -> T {
        nesting::within(self.0.enclosure(), body)
    }

    /// Records the body's result. With a fault, the caller is to get what that builds instead.
    pub fn returned(&mut self, returned: Returned) -> Option<Fault> {
        // The copy is the user's value, so it must not be dropped while the state is locked.
        let _answer = returned.answer.clone();
        self.0.returned(&mut lock(), returned)
    }

    /// Records what the caller gets in place of the body's result.
    pub fn replaced(&mut self, returned: Returned) {
        let _answer = returned.answer.clone();
        self.0.replaced(&mut lock(), returned);
    }

    /// Waits out a fault that comes after the body. A crash unwinds from here.
    pub fn leave(&mut self) {
        if sync::block_on(caller::home(), |state, waker| self.0.poll_leave(state, waker)).is_err() {
            unwind::die();
        }
    }

    /// Waits out a fault that comes after the body. It is only ever pending on a current-thread
    /// runtime's own thread, so a result that is not `Send` may be held in a `SendWrapper` once
    /// it has returned `Pending`.
    pub fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let stays_on_thread = tokio::runtime::Handle::try_current()
            .is_ok_and(|runtime| runtime.runtime_flavor() == tokio::runtime::RuntimeFlavor::CurrentThread);
        if !stays_on_thread {
            self.leave();
            return Poll::Ready(());
        }
        let left = self.0.poll_leave(&mut lock(), cx.waker());
        self.pending_if_dead(left)
    }

    /// A host drops its own futures when it dies. Under any other executor, only unwinding frees them.
    fn pending_if_dead<T>(&self, poll: Poll<Result<T, Died>>) -> Poll<T> {
        match std::task::ready!(poll) {
            Ok(value) => Poll::Ready(value),
            Err(Died) => {
                if !caller::home().is_some_and(|host| lock().hosts[host].is_polling) {
                    unwind::die();
                }
                Poll::Pending
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.0.is_closed() {
            self.0.abandon(&mut lock());
        }
    }
}

/// Records an `event!`.
pub fn emit(site: &'static SiteDeclaration, value: Value) {
    let (failure, args) = (Failure::Impossible, Vec::new());
    let arrival = Arrival { site, is_async: false, failure, args, identity: None, key: None, question: None };
    if let Some(call) = Call::arrive(arrival) {
        call.pass_at_once(|_| value);
    }
}

/// Records a `choose` among options with these texts, and gives the position of the one to take.
pub(crate) fn choose(name: &str, labels: Vec<String>) -> usize {
    let passage = Passage::of_choice(&mut lock(), name, labels.clone());
    passage.map_or(0, |passage| Call(passage).pass_at_once(|chosen| Value::text(labels[chosen].clone())))
}

impl Call {
    /// Takes a call that has no body through all its steps, and gives the answer that was picked.
    fn pass_at_once(mut self, result: impl FnOnce(usize) -> Value) -> usize {
        if let Entry::Run = self.enter() {
            self.returned(Returned { result: Some(result(self.0.answer())), applied: true, ..Returned::default() });
            self.leave();
        }
        self.0.answer()
    }
}
