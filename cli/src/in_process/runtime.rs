//! The tokio runtime of a host whose functions are async.

use std::io;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use super::unwind;
use crate::boundary::scheduler::{self, STACK_BYTES};
use crate::boundary::{self, clock, dormant, thread::Thread};

/// With two, one task can go on while another is held at a sync site.
const WORKER_THREADS: usize = 2;

/// Builds a runtime like that of `#[tokio::main]`, or of `#[tokio::test]`. Call it on the host's own thread.
///
/// Its worker threads are dormant, so it must end with `shutdown_background`, which waits for none.
pub(super) fn build(host: &'static Thread, is_clock_real: bool, is_current_thread: bool) -> io::Result<Runtime> {
    if !boundary::is_owned() {
        return build_without_boundary(host, is_clock_real);
    }
    let mut builder = if is_current_thread { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        // So every blocking task gets a new thread, which shows what started it.
        .thread_keep_alive(Duration::ZERO)
        .on_thread_start(|| Thread::current().into_iter().for_each(|thread| thread.set_in_runtime(true)));
    clock::unnoticed(|| dormant::deferring(|| builder.build()))
}

/// Where no wait can be seen: a runtime on the host's own thread, which says when it parks, with a clock to be moved.
fn build_without_boundary(host: &'static Thread, is_clock_real: bool) -> io::Result<Runtime> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .start_paused(!is_clock_real)
        // Looks at the job after every task, so that no other task runs once one has crashed the worker.
        .event_interval(1)
        .thread_stack_size(STACK_BYTES)
        .on_thread_park(move || {
            unwind::note_recovered();
            scheduler::step_aside(host);
        })
        .on_thread_unpark(move || _ = scheduler::let_others_run(host))
        .build()?;
    // tokio does not move a paused clock by itself while a blocking task runs.
    runtime.spawn_blocking(|| {
        loop {
            std::thread::park();
        }
    });
    Ok(runtime)
}

/// Moves the paused clock of such a runtime. Its timers fire when it is next woken.
pub(super) fn advance(runtime: &Handle, by: Duration) {
    let _context = runtime.enter();
    // The first poll moves the clock. All that the future would do after that is yield.
    let _ = pin!(tokio::time::advance(by)).poll(&mut Context::from_waker(Waker::noop()));
}
