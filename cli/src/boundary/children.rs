//! The scenario's child processes, and the supervisor that gives them its clock. That starts with the first of them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::thread::{Process, inside, lock};
use super::{clock, os, remote};
use crate::supervisor::{Capture, Connection, Endpoint, Family, Supervisor};

/// How long one look waits for the children to sleep. Most only have to get back to their wait after a reply.
const GLANCE: Duration = Duration::from_micros(300);
/// Children that run for longer than this are at work, and need not all be waited for.
const WAKING: Duration = Duration::from_secs(1);

static HAS_ANY: AtomicBool = AtomicBool::new(false);
/// The name under which `prepare` leaves its supervisor.
static SHARED_NAME: OnceLock<String> = OnceLock::new();
static CHILDREN: Mutex<Children> = Mutex::new(Children {
    supervisor: None,
    lack: None,
    all: Vec::new(),
    listeners: Vec::new(),
    outside: Vec::new(),
    restless_since: None,
    changes: 0,
});

struct Children {
    supervisor: Option<Supervisor>,
    /// Why some child does not keep the scenario's clock, if one does not.
    lack: Option<String>,
    all: Vec<Child>,
    /// What the supervisor has said last.
    listeners: Vec<Endpoint>,
    outside: Vec<Connection>,
    restless_since: Option<Instant>,
    /// Counts the times that a child has begun to do something.
    changes: u64,
}

struct Child {
    id: Family,
    is_a_workers: bool,
    /// Whether `setup` or `boot` has returned without waiting for it.
    is_server: bool,
    /// With no supervisor, nothing is known of it but whether it still runs. This number tells it from the others.
    unsupervised: Option<u64>,
}

/// How the children stand at a rest.
#[derive(Default)]
pub(crate) struct Kin {
    /// Whether they have just been woken, so that nothing else is to happen yet.
    pub is_waking: bool,
    /// When the next timer is of a worker's child, of one that the world waits for, and of one of its servers.
    pub worker_timer: Option<Duration>,
    pub world_timer: Option<Duration>,
    pub server_timer: Option<Duration>,
    /// The address on the internet that one has been refused, if there is one.
    pub refused: Option<String>,
    /// Whether a worker has a supervised child.
    pub has_workers: bool,
    /// A number for each piece of work that they have yet to end, and for each reply that they wait for.
    pub(super) at_work: Vec<u64>,
    pub(super) unanswered: Option<u64>,
    /// Whether one could do something unasked, although the clock stands still.
    pub(super) is_unforeseeable: bool,
    /// Whether one still runs that has no supervisor.
    pub(super) has_unsupervised: bool,
    pub(super) changes: u64,
}

impl Kin {
    pub fn next_timer(&self) -> Option<Duration> {
        [self.worker_timer, self.world_timer, self.server_timer].into_iter().flatten().min()
    }
}

impl Children {
    fn take_on(&mut self, supervisor: Supervisor) {
        supervisor.hold(clock::elapsed());
        clock::follow(supervisor.set_wall_clock(clock::wall_for_children()));
        self.supervisor = Some(supervisor);
        HAS_ANY.store(true, Relaxed);
    }

    fn refresh_listeners(&mut self) {
        self.listeners = self.supervisor.as_ref().map(Supervisor::listeners).unwrap_or_default();
    }
}

/// Takes on the supervisor that a `prepare` has left under this name, if one has.
pub(super) fn join(name: &str) {
    SHARED_NAME.get_or_init(|| name.to_owned());
    if let Some(supervisor) = clock::is_virtual().then(|| Supervisor::find(name)).flatten() {
        lock(&CHILDREN).take_on(supervisor);
    }
}

/// Has `spawn` start a child of `parent`, and notes the id that it gives. In a fork's child that is None.
pub(super) fn start(parent: &Process, spawn: impl FnOnce() -> Option<i32>) {
    let children = &mut *lock(&CHILDREN);
    if children.supervisor.is_none() && children.lack.is_none() && clock::is_virtual() {
        match Supervisor::start() {
            Ok(supervisor) => children.take_on(supervisor),
            Err(reason) => children.lack = Some(reason),
        }
    }
    let adopted = match &children.supervisor {
        Some(supervisor) => supervisor
            .adopt(remote::is_guarded().then_some(Capture::Guard), spawn)
            .map_err(|(spawn, reason)| (spawn, Some(reason))),
        None => Err((spawn, None)),
    };
    let (id, is_supervised) = match adopted {
        Ok(id) => (id, true),
        Err((spawn, reason)) => {
            children.lack = children.lack.take().or(reason);
            (spawn(), false)
        }
    };
    let Some(id) = id else { return };
    children.changes += 1;
    let unsupervised = (!is_supervised).then_some(children.changes);
    children.all.push(Child { id, is_a_workers: parent.incarnation.is_some(), is_server: false, unsupervised });
    HAS_ANY.store(true, Relaxed);
    clock::note_child(is_supervised);
}

/// Whether there has been any child process, or `prepare` has left one.
pub(crate) fn has_any() -> bool {
    HAS_ANY.load(Relaxed)
}

/// Whether the children keep the scenario's clock.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn are_supervised() -> bool {
    inside(|| {
        let children = lock(&CHILDREN);
        children.supervisor.is_some() && children.lack.is_none()
    })
}

/// Why some child has kept the real time, although the scenario does not.
pub(crate) fn lack_of_supervisor() -> Option<String> {
    has_any().then(|| inside(|| lock(&CHILDREN).lack.clone()))?
}

/// Whether one runs that is no server, and so may be what a worker waits for.
#[cfg(all(feature = "wire", unix))]
pub(super) fn has_errand() -> bool {
    has_any() && lock(&CHILDREN).all.iter().any(|child| !child.is_server && os::is_running(child.id))
}

/// Takes those that run now for servers, as `setup` or `boot` has returned without waiting for them.
pub(crate) fn take_for_servers() {
    inside(|| lock(&CHILDREN).all.iter_mut().for_each(|child| child.is_server = true));
}

/// Whether a supervised process listens at `endpoint`. With `asks`, the answer does not go by the last look alone.
pub(super) fn listens_at(endpoint: &Endpoint, asks: bool) -> bool {
    let mut children = lock(&CHILDREN);
    if asks && !children.listeners.contains(endpoint) {
        children.refresh_listeners();
    }
    children.listeners.contains(endpoint)
}

/// Has the end of the child with this id, if that has come, be one that its parent can wait for.
pub(super) fn catch_up(id: i32) {
    lock(&CHILDREN).supervisor.as_ref().map(|supervisor| supervisor.is_alive(id));
}

/// Moves their clock on, as the scenario's has.
pub(super) fn advance(now: Duration, leap: Duration) {
    if has_any() {
        inside(|| lock(&CHILDREN).supervisor.iter().for_each(|it| clock::follow(it.advance(now, leap))));
    }
}

/// Fires the one of their timers that has been due the longest.
pub(crate) fn fire_timer() {
    inside(|| {
        let mut children = lock(&CHILDREN);
        children.supervisor.iter().for_each(Supervisor::fire_timer);
        children.changes += 1;
    });
}

/// Looks at them while the scenario's own threads rest. Those listen at `own`.
pub(super) fn look(own: Vec<Endpoint>) -> Kin {
    let children = &mut *lock(&CHILDREN);
    let mut kin = Kin::default();
    for (child, number) in children.all.iter().filter_map(|child| Some((child, child.unsupervised?))) {
        // What it has started in turn cannot be seen at all.
        let is_running = os::is_running(child.id);
        (kin.is_unforeseeable, kin.has_unsupervised) = (true, kin.has_unsupervised || is_running);
        kin.at_work.extend((is_running && !child.is_server).then_some(number));
    }
    let Some(supervisor) = &children.supervisor else { return Kin { changes: children.changes, ..kin } };
    // A child that prints much sleeps whenever that pipe is full, and goes on by itself.
    let was_printing = os::has_unread_output();
    let mut sight = supervisor.look(GLANCE, own.clone());
    if sight.is_asleep && !sight.is_at_rest {
        sight = supervisor.look(Duration::ZERO, own);
    }
    let child = |family| children.all.iter().rfind(|child| child.id == family);
    let is_a_workers = |family| child(family).is_some_and(|child| child.is_a_workers);
    let is_server = |family| child(family).is_none_or(|child| child.is_server && !child.is_a_workers);
    (kin.worker_timer, kin.server_timer) = (sight.next_timer(is_a_workers), sight.next_timer(is_server));
    kin.world_timer = sight.next_timer(|family| !is_a_workers(family) && !is_server(family));
    kin.refused = sight.refused.map(|address| address.to_string());
    kin.has_workers = sight.families.iter().any(|(family, _)| is_a_workers(*family));

    if sight.is_at_rest && !was_printing && !os::has_unread_output() {
        children.changes += u64::from(children.outside != sight.outside);
        (children.outside, children.restless_since) = (sight.outside, None);
        kin.unanswered = children.outside.iter().any(|it| it.is_unanswered).then_some(children.changes);
    } else {
        children.changes += u64::from(children.restless_since.is_none());
        kin.is_waking = children.restless_since.get_or_insert_with(Instant::now).elapsed() < WAKING;
        kin.at_work.push(children.changes);
    }
    if !sight.visited.is_empty() {
        clock::meet_other_process();
    }
    (children.listeners, children.lack) = (sight.listeners, children.lack.take().or(sight.escape));
    Kin { is_unforeseeable: kin.is_unforeseeable || !children.outside.is_empty(), changes: children.changes, ..kin }
}

/// Kills them all. After `prepare` they live on for the scenarios, and it gives whether any does.
pub(crate) fn finish(is_prepare: bool) -> bool {
    let Some(supervisor) = has_any().then(|| inside(|| lock(&CHILDREN).supervisor.take())).flatten() else {
        return false;
    };
    let has_left_any = is_prepare && !supervisor.look(Duration::ZERO, Vec::new()).families.is_empty();
    SHARED_NAME.get().filter(|_| has_left_any).inspect(|name| supervisor.share(name));
    has_left_any
}
