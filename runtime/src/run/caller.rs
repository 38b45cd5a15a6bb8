//! Works out on whose behalf the current thread runs.

use std::cell::Cell;

use super::host::HostId;
use super::os;
use super::state::{Phase, State};
use crate::model::Actor;

thread_local! {
    /// The host whose own thread this is.
    static HOME: Cell<Option<HostId>> = const { Cell::new(None) };
    /// The host that started this thread, directly or not.
    static ORIGIN: Cell<Option<HostId>> = const { Cell::new(None) };
}

/// Who is calling.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caller {
    /// The world's threads act for whoever holds the turn, as a server does for its client.
    pub actor: Actor,
    /// The incarnation of a worker that this thread dies with. None for the world's threads.
    pub host: Option<HostId>,
    /// Whether this is the actor's own thread.
    pub at_home: bool,
}

/// Makes this thread `host`'s own.
pub(super) fn settle_in(host: HostId) {
    HOME.set(Some(host));
    descend_from(host);
}

/// Makes this thread, and those that it starts, belong to `host`.
pub(super) fn descend_from(host: HostId) {
    ORIGIN.set(Some(host));
    os::set_lineage(os::Lineage { host, body: 0 });
}

/// The host whose own thread this is.
pub(super) fn home() -> Option<HostId> {
    HOME.get()
}

impl Caller {
    pub fn identify(state: &State) -> Self {
        let holder = state.turns.holder();
        let origin = ORIGIN.get().or_else(|| {
            // Where lineage is not inherited, a new thread is taken for the holder's.
            let by_turn = || state.turns.worker(holder).host.filter(|_| state.phase == Phase::Deliveries);
            let origin =
                os::lineage().map(|lineage| lineage.host).filter(|host| *host < state.hosts.len()).or_else(by_turn);
            ORIGIN.set(origin);
            origin
        });
        let at_home = home().is_some();
        let survived =
            |host: HostId| state.hosts[host].is_dead && !at_home && state.survivors.contains(&os::thread_id());
        match origin.filter(|host| !survived(*host)).and_then(|host| Some((host, state.hosts[host].worker?))) {
            Some((host, actor)) => Self { actor, host: Some(host), at_home },
            None if state.phase == Phase::Deliveries => Self { actor: holder, host: None, at_home: false },
            None => Self { actor: Actor::Settle, host: None, at_home },
        }
    }

    /// Whether its worker has crashed.
    pub fn is_dead(self, state: &State) -> bool {
        self.host.is_some_and(|host| state.hosts[host].is_dead)
    }

    /// Whether its calls are recorded. A worker's always are, or else they do not happen.
    pub fn is_recorded(self, state: &State) -> bool {
        self.host.is_some() || matches!(state.phase, Phase::Deliveries | Phase::Settle)
    }
}
