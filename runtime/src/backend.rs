//! The seam between the shims and whatever runs a scenario in this process.
//!
//! A shim goes through these steps in order. Dropping the [`Call`] closes its record, also when
//! the body panics or its future is dropped.
//!
//! 1. [`active`], and if that is false nothing else.
//! 2. [`Backend::arrive`]. With `None`, just run the body.
//! 3. [`Call::enter`] or [`Call::poll_enter`], and do as the [`Entry`] says.
//! 4. For [`Entry::Run`]: the body, or each poll of it, inside [`Call::within`]. Then
//!    [`Call::returned`], which may ask for the result to be replaced by a fault.
//! 5. If the caller gets anything but the body's own result, [`Call::replaced`].
//! 6. [`Call::leave`] or [`Call::poll_leave`].

use std::any::Any;
use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use crate::model::{ErrorClass, Fault, Usage, Value, Verdict};
use crate::registry::SiteDeclaration;

static ACTIVE: AtomicBool = AtomicBool::new(false);
static BACKEND: OnceLock<&dyn Backend> = OnceLock::new();

/// Whether this process is running a scenario. This is all that a shim costs outside one.
#[inline]
pub fn active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

/// Makes this process a scenario's. It stays one until it exits, or the engine resets its statics.
pub fn install(backend: &'static dyn Backend) {
    assert!(BACKEND.set(backend).is_ok(), "a process runs one scenario at a time");
    ACTIVE.store(true, Ordering::SeqCst);
}

/// What runs this process's scenario, if it has one.
pub(crate) fn installed() -> Option<&'static dyn Backend> {
    BACKEND.get().copied()
}

/// What the code under test can ask of a running scenario.
pub trait Backend: Sync {
    /// Announces a call. None if calls are not being recorded, as in `setup`.
    fn arrive(&self, arrival: Arrival) -> Option<Box<dyn Call>>;

    /// Records an `event!`.
    fn emit(&self, site: &'static SiteDeclaration, value: Value);

    /// Records a `choose` among options with these texts, and gives the position of the one to take.
    fn choose(&self, name: &str, labels: Vec<String>) -> usize;

    /// The scenario's clock.
    fn now(&self) -> SystemTime;

    /// Blocks until the scenario's clock has moved on by `length`.
    fn sleep(&self, length: Duration);

    /// Which of the harness's parallel jobs this is.
    fn job_index(&self) -> usize;

    /// Ends the scenario, and has its target reported as skipped.
    fn skip(&self, reason: String) -> !;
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
    /// Whether it can be made to return an HTTP response with any status.
    pub has_status: bool,
    /// The arguments that are not skipped.
    pub args: Vec<(Cow<'static, str>, Value)>,
    /// A write's identity, a task's id or a gate's subject. An opaque one means that it could not
    /// be recorded, and leaves the target with no verdict.
    pub identity: Option<Value>,
    /// A write's key. An opaque one is treated like an opaque identity.
    pub key: Option<Value>,
    /// A write's payload.
    pub payload: Option<Value>,
    /// A batch's identities.
    pub identities: Option<Vec<Value>>,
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
    /// unwind again. Do not run the body, and skip the remaining steps. Return a harmless value
    /// (`Default` or `Ok(Default)`) or this fault, or else call [`Call::freeze`].
    /// Only a blocking [`Call::enter`] gives this.
    Dead {
        /// What to build an error from.
        fault: Fault,
        /// Whether a harmless value will do where an error can be built. It will not if the living may hear of it.
        may_pretend: bool,
    },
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
    /// What `rejected = ..` says.
    pub rejected: Option<Vec<Value>>,
    /// Whether the result is `None`.
    pub is_none: bool,
    /// What `class = ..` says.
    pub class: Option<ErrorClass>,
    /// What a gate's `verdict = ..` says.
    pub verdict: Option<Verdict>,
    /// What `usage = ..` says.
    pub usage: Option<Usage>,
    /// For an `eventually_consistent` read that did not fail: a copy, and its fingerprint.
    pub answer: Option<(Answer, u128)>,
}

/// A call in progress.
pub trait Call: Send + Sync {
    /// Waits for the call's turn. A crash unwinds from here.
    fn enter(&mut self) -> Entry;

    /// Waits for the call's turn. After a crash or a cancellation it stays pending.
    fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry>;

    /// Runs the body, or one poll of it, so that the calls it makes are known to be nested.
    fn within(&self, body: &mut dyn FnMut());

    /// Records the body's result. With a fault, the caller is to get what that builds instead.
    fn returned(&mut self, returned: Returned) -> Option<Fault>;

    /// Records what the caller gets in place of the body's result.
    fn replaced(&mut self, returned: Returned);

    /// Waits out a fault that comes after the body. A crash unwinds from here.
    fn leave(&mut self);

    /// Waits out a fault that comes after the body.
    ///
    /// The shim holds the body's result meanwhile, and that need not be `Send`. So this may be pending only where the
    /// task stays on its thread, or where threads take turns and never run at once.
    fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()>;

    /// Stops this thread for good, as a dead process would.
    fn freeze(&self) -> !;
}

/// [`Call::within`], for a body that has a result.
pub(crate) fn within<T>(call: &dyn Call, mut body: impl FnMut() -> T) -> T {
    let mut out = None;
    call.within(&mut || out = Some(body()));
    out.expect("a call runs its body")
}
