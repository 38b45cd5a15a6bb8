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
#![allow(unused)]

use std::any::Any;
use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use crate::model::{ErrorClass, Fault, Usage, Value, Verdict};
use crate::registry::SiteDeclaration;

static ACTIVE: AtomicBool = AtomicBool::new(false);

/// Whether this process is running a scenario. This is all that a shim costs outside one.
#[inline]
pub fn active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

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
pub struct Call(u32);

impl Call {
    /// Announces a call. None if calls are not being recorded, as in `setup`.
    pub fn arrive(arrival: Arrival) -> Option<Self> {
        None
    }

    /// Waits for the call's turn. A crash unwinds from here.
    pub fn enter(&mut self) -> Entry {
        Entry::Run
    }

    /// Waits for the call's turn. After a crash or a cancellation it stays pending.
    pub fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry> {
        Poll::Ready(Entry::Run)
    }

    /// Runs the body, or one poll of it, so that the calls it makes are known to be nested.
    pub fn within<T>(&self, body: impl FnOnce() -> T) -> T {
        body()
    }

    /// Records the body's result. With a fault, the caller is to get what that builds instead.
    pub fn returned(&mut self, returned: Returned) -> Option<Fault> {
        None
    }

    /// Records what the caller gets in place of the body's result.
    pub fn replaced(&mut self, returned: Returned) {}

    /// Waits out a fault that comes after the body. A crash unwinds from here.
    pub fn leave(&mut self) {}

    /// Waits out a fault that comes after the body. It is only ever pending on a current-thread
    /// runtime's own thread, so a result that is not `Send` may be held in a `SendWrapper` once
    /// it has returned `Pending`.
    pub fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

/// Records an `event!`.
pub fn emit(site: &'static SiteDeclaration, value: Value) {}

/// Stops this thread for good, as a dead process would.
pub fn freeze() -> ! {
    loop {
        std::thread::park();
    }
}
