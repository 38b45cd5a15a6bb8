//! The engine's side of a shim, which turns each step of a call into an event of the simulation.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use retrial::__engine::backend::{self, Backend, Entry, Failure, Returned};
use retrial::__engine::registry::{Registry, SiteDeclaration};

use super::engine::{self, Engine, current_thread, lock};
use super::{nesting, unwind};
use crate::boundary::thread::{Origin, Thread, set_dying};
use crate::boundary::{self, clock, outside, scheduler, watch};
use crate::model::{
    ErrorClass, Fault, FaultKind, FaultSet, Gap, Mishap, Obstacle, Premise, Sent, Site, SiteKind, Stop, Value,
};
use crate::simulation::{Arrival, CallId, Crashed, Phase, Simulation, Strand};

pub(super) struct InProcess {
    /// What `retrial::clock::now()` reads at the start.
    pub started_at: SystemTime,
    pub job: usize,
    /// Whether the target has `shutdown`.
    pub can_shut_down: bool,
}

impl Backend for InProcess {
    fn arrive(&self, arrival: backend::Arrival) -> Option<Box<dyn backend::Call>> {
        let site = registered(arrival.site)?;
        let call = ShimCall::arrive(site, |simulation, blank| describe(simulation, arrival, self.can_shut_down, blank));
        call.map(|call| Box::new(call) as _)
    }

    fn emit(&self, site: &'static SiteDeclaration, value: Value) {
        if let Some(call) = registered(site).and_then(|site| ShimCall::arrive(site, |_, blank| blank)) {
            call.pass_at_once(|_| value);
        }
    }

    fn choose(&self, name: &str, labels: Vec<String>) -> usize {
        let (site, possible) = (Arc::new(Site::named(name, SiteKind::Choice)), FaultSet::of(&[FaultKind::Choose]));
        let call = ShimCall::arrive(site, |_, blank| Arrival { possible, labels: labels.clone(), ..blank });
        call.map_or(0, |call| call.pass_at_once(|chosen| Value::of(&labels[chosen])))
    }

    fn now(&self) -> SystemTime {
        clock::note_date_read();
        let lag = Thread::current().map_or(Duration::ZERO, |it| clock::lag(it.process()));
        self.started_at + clock::elapsed() + clock::leap() - lag
    }

    fn sleep(&self, length: Duration) {
        let thread = current_thread();
        clock::note_use();
        scheduler::sleep_until(thread, clock::elapsed() + length.min(Duration::from_secs(u32::MAX.into())));
        engine::leave_engine(thread);
        if thread.process().incarnation.is_some_and(|incarnation| lock().simulation.is_dead(incarnation)) {
            unwind::die();
        }
    }

    fn job_index(&self) -> usize {
        self.job
    }

    fn skip(&self, reason: String) -> ! {
        let mut engine = lock();
        // Once deliveries have begun, skipping would hide what the search has yet to find.
        let stop = if engine.simulation.phase() == Phase::Setup {
            Stop::Skipped(reason)
        } else {
            Stop::Failed(format!("`skip` was called outside `prepare` and `setup`: {reason}"))
        };
        engine.simulation.halt(stop);
        drop(engine);
        unwind::die();
        unwind::freeze()
    }
}

fn registered(site: &SiteDeclaration) -> Option<Arc<Site>> {
    if site.index.get().is_none() {
        lock().simulation.obstruct(Obstacle::Unregistered(format!("{}:{}", site.file, site.line)));
    }
    Some(Registry::get().sites[*site.index.get()?].clone())
}

/// Fills in what a shim knows about its call.
fn describe(simulation: &mut Simulation, call: backend::Arrival, can_shut_down: bool, blank: Arrival) -> Arrival {
    let site = &blank.site;
    let is_recorded = blank.incarnation.is_some() || matches!(simulation.phase(), Phase::Deliveries | Phase::Settle);
    let (is_write, can_fail) = (site.kind == SiteKind::Write, call.failure == Failure::Buildable);
    let possible = FaultSet::NONE
        .with_if(site.kind.touches_world(), FaultKind::Latency)
        .with_if(site.kind.touches_world() && can_fail, FaultKind::Refusal)
        .with_if(site.kind.touches_world() && can_fail, FaultKind::Outage)
        .with_if(site.kind.touches_world() && can_fail, FaultKind::Streak)
        .with_if(site.kind.touches_world() && call.has_status, FaultKind::BadStatus)
        .with_if(site.kind.touches_world() && can_shut_down, FaultKind::Shutdown)
        .with_if(is_write && can_fail, FaultKind::Timeout)
        .with_if(is_write && can_fail, FaultKind::LostAcknowledgement)
        .with_if(is_write && can_fail && call.site.may_land_late, FaultKind::LateWrite)
        .with_if(is_write, FaultKind::Crash)
        .with_if(is_write && call.is_async, FaultKind::Cancellation);
    if let (Failure::Unbuildable(error), Phase::Deliveries | Phase::Settle, false) =
        (call.failure, simulation.phase(), possible.is_empty())
    {
        let (site, error_type) = (site.name.clone(), error.to_owned());
        // Without errors at the workers' writes, a search says next to nothing.
        match is_write && simulation.phase() == Phase::Deliveries {
            true => simulation.obstruct(Obstacle::UnbuildableError { site, error_type }),
            false => simulation.qualify(Gap::UnbuildableError { site, error_type }),
        }
    }
    let mut comparable = |value: Option<Value>| {
        if is_recorded && value.as_ref().is_some_and(Value::is_opaque) {
            simulation.obstruct(Obstacle::OpaqueIdentity(site.name.clone()));
        }
        value.filter(|value| !value.is_null() && !value.is_opaque())
    };
    let (identity, key) = (comparable(call.identity), comparable(call.key));
    let mut kept = |value: Value| comparable(Some(value)).unwrap_or_default();
    let (payload, identities) =
        (call.payload.map(&mut kept), call.identities.map(|all| all.into_iter().map(kept).collect()));
    Arrival { possible, args: call.args, identity, key, payload, identities, question: call.question, ..blank }
}

/// Hears from the boundary that the body of this call is about to change a file.
pub(super) fn change_file(call: CallId, is_database: bool) {
    lock().simulation.change_file(call, is_database);
}

/// Hears from the boundary that something is sent over a connection.
pub(super) fn sent(sent: Sent) -> Option<Mishap> {
    lock().simulation.sent(sent)
}

/// Hears from the boundary that the request over this connection has met its fault.
pub(super) fn request_failed(connection: u64, took_effect: bool) {
    lock().simulation.request_failed(connection, took_effect);
}

/// Hears from the boundary that a `COMMIT` over this connection has been answered with a rollback.
pub(super) fn rolled_back(connection: u64) {
    lock().simulation.rolled_back(connection);
}

/// Hears from the boundary that a host on the internet has been refused.
pub(super) fn refused(host: String) {
    lock().simulation.halt(refusal(&host));
}

pub(super) fn refusal(host: &str) -> Stop {
    Stop::Failed(format!(
        "the target reaches for `{host}`, which is neither this machine nor its private network, and retrial repeats writes \
         on purpose. Give it a fake's address. If that does no harm there, say `allow_remote`"
    ))
}

/// Announces a request that a proxy has got. None if it is not recorded, or an annotated site stands for it.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn arrive_on_wire(arrival: Arrival) -> Option<Box<dyn backend::Call>> {
    if lock().simulation.relay_request() {
        return None;
    }
    let site = arrival.site.clone();
    // Another process that is waited for may be the caller, and then waiting for it would be in vain.
    let is_from_outside = outside::awaits_another_process() && !lock().simulation.is_contended();
    let mut call = ShimCall::arrive(site, |_, blank| {
        let strand = if is_from_outside { Strand::Main } else { blank.strand };
        Arrival { incarnation: blank.incarnation, strand, ..arrival }
    })?;
    call.is_from_outside = is_from_outside;
    Some(Box::new(call))
}

/// Lets a proxy tell the simulation what the verdict must say.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn with_simulation<T>(tell: impl FnOnce(&mut Simulation) -> T) -> T {
    tell(&mut lock().simulation)
}

/// A call in progress.
struct ShimCall {
    id: CallId,
    kind: SiteKind,
    /// Whether it may go on at once if all else is at rest. Other strands' calls wait for the conductor.
    may_skip_line: bool,
    /// Whether another process makes it, through a proxy, while the only worker waits.
    is_from_outside: bool,
    /// Whether it has asked for its turn.
    has_asked: bool,
    is_closed: bool,
}

impl ShimCall {
    fn arrive(site: Arc<Site>, fill_in: impl FnOnce(&mut Simulation, Arrival) -> Arrival) -> Option<Self> {
        let (thread, kind) = (current_thread(), site.kind);
        let incarnation = thread.process().incarnation;
        let mut engine = lock();
        if thread.is_adopted() {
            set_dying(false);
            engine.simulation.qualify(Premise::Survivor.of(watch::describe(thread)));
        }
        engine.rouse_runtimes(false);
        // The tasks of a current-thread runtime come to rest only if this call lets go of their thread.
        let holds_up_tasks = boundary::is_owned() && engine.is_current_thread && engine.has_tasks(true);
        let Engine { simulation, tasks, .. } = &mut *engine;
        let (strand, nesting) = tasks.place(thread, simulation.now());
        let arrival = fill_in(simulation, Arrival { nesting, ..Arrival::new(site, incarnation, strand) });
        let may_skip_line = strand == Strand::Main && !arrival.possible.is_empty() && !holds_up_tasks;
        let id = simulation.arrive(arrival)?;
        Some(Self { id, kind, may_skip_line, is_from_outside: false, has_asked: false, is_closed: false })
    }

    /// Lets the other threads come as far as they can, so that the order of calls does not depend on which is faster.
    fn is_at_rest(&self) -> bool {
        self.may_skip_line
            && scheduler::let_others_run(current_thread())
            && outside::is_calm()
            && (boundary::is_owned() || !lock().simulation.is_contended())
    }

    fn poll<T>(&self, waker: &Waker, step: impl FnOnce(&mut Simulation) -> Poll<T>) -> Poll<T> {
        let mut engine = lock();
        let poll = step(&mut engine.simulation);
        // A waker may be the last owner of a task, so it is dropped only once the engine is unlocked.
        let _earlier = poll.is_pending().then(|| engine.pending.insert(self.id, waker.clone()));
        drop(engine);
        poll
    }

    fn try_enter(&mut self, waker: &Waker) -> Poll<Result<Entry, Crashed>> {
        let is_at_rest = !std::mem::replace(&mut self.has_asked, true) && (self.is_from_outside || self.is_at_rest());
        self.poll(waker, |simulation| simulation.enter(self.id, is_at_rest))
    }

    fn try_leave(&mut self, waker: &Waker) -> Poll<Result<(), Crashed>> {
        let left = self.poll(waker, |simulation| simulation.leave(self.id));
        self.is_closed = matches!(left, Poll::Ready(Ok(())));
        left
    }

    /// Takes a call that has no body through all its steps, and gives the answer that was picked.
    fn pass_at_once(mut self, result: impl FnOnce(usize) -> Value) -> usize {
        use backend::Call as _;
        let entry = self.enter();
        let answer = lock().simulation.answer(self.id);
        if let Entry::Run = entry {
            self.returned(Returned { result: Some(result(answer)), applied: true, ..Returned::default() });
            self.leave();
        }
        answer
    }
}

/// A host drops its own future when it dies. Anywhere else, only unwinding frees one.
fn pending_if_crashed<T>(poll: Poll<Result<T, Crashed>>) -> Poll<T> {
    let is_host = |thread: &Thread| {
        !thread.is_frozen() && lock().hosts.iter().any(|host| host.thread.id == thread.id && host.is_polling)
    };
    match std::task::ready!(poll) {
        Ok(value) => Poll::Ready(value),
        Err(Crashed) => {
            if !is_host(current_thread()) {
                unwind::die();
            }
            Poll::Pending
        }
    }
}

impl backend::Call for ShimCall {
    fn enter(&mut self) -> Entry {
        engine::block_on(|waker| self.try_enter(waker)).unwrap_or_else(|Crashed| {
            unwind::die();
            // Any other thread may be a pool's, which has caught the crash and gone on to the other worker's job.
            let may_pretend = current_thread().origin == Origin::Main || current_thread().is_in_runtime();
            Entry::Dead { fault: Fault::new(FaultKind::Refusal, ErrorClass::Retryable), may_pretend }
        })
    }

    fn poll_enter(&mut self, cx: &mut Context<'_>) -> Poll<Entry> {
        unwind::note_recovered();
        pending_if_crashed(self.try_enter(cx.waker()))
    }

    fn within(&self, body: &mut dyn FnMut()) {
        nesting::within(self.id, self.kind.touches_world(), body, |started| {
            if self.kind == SiteKind::Write {
                let Engine { simulation, tasks, .. } = &mut *lock();
                tasks.note_started(self.id, started, simulation.now());
            }
        });
    }

    fn returned(&mut self, returned: Returned) -> Option<Fault> {
        // The copy is the user's value, so it must not be dropped while the engine is locked.
        let _answer = returned.answer.clone();
        let mut engine = lock();
        engine.tasks.note_ended(self.id);
        engine.simulation.returned(self.id, returned)
    }

    fn replaced(&mut self, returned: Returned) {
        let _answer = returned.answer.clone();
        lock().simulation.replaced(self.id, returned);
    }

    fn leave(&mut self) {
        if engine::block_on(|waker| self.try_leave(waker)).is_err() {
            unwind::die();
        }
    }

    fn poll_leave(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let stays_on_thread = || {
            tokio::runtime::Handle::try_current()
                .is_ok_and(|runtime| runtime.runtime_flavor() == tokio::runtime::RuntimeFlavor::CurrentThread)
        };
        if boundary::is_owned() || stays_on_thread() {
            return pending_if_crashed(self.try_leave(cx.waker()));
        }
        self.leave();
        Poll::Ready(())
    }

    fn freeze(&self) -> ! {
        unwind::freeze()
    }
}

impl Drop for ShimCall {
    fn drop(&mut self) {
        if !self.is_closed {
            let mut engine = lock();
            let _waker = engine.pending.remove(&self.id);
            engine.tasks.note_ended(self.id);
            engine.simulation.abandon(self.id, unwind::is_panicking());
            drop(engine);
        }
    }
}
