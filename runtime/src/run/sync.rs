//! The lock on the state, and how threads wait on it.
//!
//! A thread is woken only once the lock is free. Woken sooner, it would take the waker's core, find
//! the lock held and go back to sleep, which doubles the context switches of a scenario.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use super::host::HostId;
use super::state::State;

static ACTIVE: AtomicBool = AtomicBool::new(false);
static SHARED: Mutex<Shared> = Mutex::new(Shared { state: None, asleep: Vec::new() });
/// Wakes the conductor.
static CHANGED: Condvar = Condvar::new();

struct Shared {
    state: Option<State>,
    /// The signals of the threads in [`block_on`] that have not been notified yet.
    asleep: Vec<Arc<Signal>>,
}

impl Shared {
    fn take_woken(&mut self) -> Vec<Arc<Signal>> {
        self.asleep.extract_if(.., |signal| !signal.is_blocked()).collect()
    }
}

/// Whether this process is running a scenario. This is all that a shim costs outside one.
#[inline]
pub fn active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

/// Makes this process a scenario's. It stays one until it exits.
pub(super) fn install(state: State) {
    assert!(lock().shared().state.replace(state).is_none(), "a process runs only one scenario");
    ACTIVE.store(true, Ordering::SeqCst);
}

/// Access to the state. No user code runs while it is held.
pub(super) struct Guard(Option<MutexGuard<'static, Shared>>);

pub(super) fn lock() -> Guard {
    Guard(Some(SHARED.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Whether the futex at this address is the one that guards the state.
pub(super) fn is_state_lock(futex: usize) -> bool {
    futex.checked_sub((&raw const SHARED).addr()).is_some_and(|offset| offset < size_of_val(&SHARED))
}

impl Guard {
    /// For the conductor: waits until something changes, or for `limit`.
    pub fn wait_for_change(mut self, limit: Duration) -> Self {
        self.notify_now();
        let wait = |shared| CHANGED.wait_timeout(shared, limit).unwrap_or_else(PoisonError::into_inner).0;
        Self(self.0.take().map(wait))
    }

    /// For a thread that is about to rest. Were those that it woke still asleep then, all would seem to.
    fn notify_now(&mut self) {
        self.shared().take_woken().iter().for_each(|signal| signal.woken.notify_one());
    }

    fn shared(&mut self) -> &mut Shared {
        self.0.as_mut().expect("a guard holds the lock until it is dropped")
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let Some(mut shared) = self.0.take() else { return };
        let has_news = shared.state.as_mut().is_some_and(|state| std::mem::take(&mut state.has_news));
        let woken = if shared.asleep.is_empty() { Vec::new() } else { shared.take_woken() };
        drop(shared);
        woken.iter().for_each(|signal| signal.woken.notify_one());
        if has_news {
            CHANGED.notify_one();
        }
    }
}

impl Deref for Guard {
    type Target = State;

    fn deref(&self) -> &State {
        self.0.as_ref().and_then(|shared| shared.state.as_ref()).expect("a scenario is running")
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut State {
        self.shared().state.as_mut().expect("a scenario is running")
    }
}

/// Blocks and wakes one thread. `thread::park` would steal wake-ups that are meant for the user's code.
///
/// It is only ever woken with the state locked, so the [`Guard`] can see to the notification.
#[derive(Default)]
pub(super) struct Signal {
    blocked: Mutex<bool>,
    woken: Condvar,
}

impl Signal {
    fn flag(&self) -> MutexGuard<'_, bool> {
        self.blocked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_blocked(&self) -> bool {
        *self.flag()
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.flag() = false;
    }
}

/// Blocks this thread until `poll` is ready. `home` is the host whose own thread this is, if any.
pub(super) fn block_on<T>(home: Option<HostId>, mut poll: impl FnMut(&mut State, &Waker) -> Poll<T>) -> T {
    let mut state = lock();
    if let Poll::Ready(value) = poll(&mut state, Waker::noop()) {
        return value;
    }
    let signal = home.map_or_else(Arc::default, |host| state.hosts[host].signal.clone());
    let waker = Waker::from(signal.clone());
    loop {
        if let Poll::Ready(value) = poll(&mut state, &waker) {
            return value;
        }
        state.notify_now();
        *signal.flag() = true;
        state.shared().asleep.push(signal.clone());
        state.changed();
        drop(state);
        drop(signal.woken.wait_while(signal.flag(), |blocked| *blocked));
        state = lock();
    }
}
