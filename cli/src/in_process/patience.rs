//! How long to wait in real time before acting on a rest.
//!
//! Threads at rest may still wait for something real: a reply from a database, a child process, a call that the boundary
//! cannot see. Moving the clock then would time out real I/O, and passing the turn would make the schedule depend on the
//! machine. But a worker may also wait inside that database for the other worker's lock, which looks the same, so the
//! patience has to end somewhere.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::engine::Engine;
use crate::boundary::outside::{Owed, Standing};
use crate::boundary::thread::Origin;
use crate::boundary::watch::{self, Threads, Watch};
use crate::boundary::{self, children};
use crate::model::{Caveat, Gap, Premise};
use crate::simulation::{Move, Rest};

/// A reply that takes longer than this is taken to wait for a lock that another call holds.
const BLOCKED: Duration = Duration::from_millis(100);
/// The same for a child process, which is slower and less likely to wait for a lock.
const CHILD_BLOCKED: Duration = Duration::from_secs(1);
/// The longest wait for work that nobody seems to need.
const SIDE_WORK: Duration = Duration::from_secs(2);
/// How long a reply may pause between its parts: inside a site, and elsewhere.
const PAUSE_IN_BODY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);
/// A deadlock is an error, so it has to last this long before it is believed.
const DEADLOCK: Duration = Duration::from_millis(10);
/// With no boundary, how long threads get to show that they are at work.
const BLIND: Duration = Duration::from_millis(3);

/// All that is known at a rest.
pub(super) struct Situation<'a> {
    pub engine: &'a Engine,
    pub threads: &'a Threads,
    pub outside: &'a Standing,
    pub rest: &'a Rest,
}

impl Situation<'_> {
    /// Whether a delivery, or one of the world's functions, has yet to end.
    fn is_awaited(&self) -> bool {
        self.engine.simulation.busy_workers() > 0 || self.rest.is_world_busy
    }
}

/// Something real that has yet to end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pending {
    Reply(u64),
    Child(u64),
    ChildsReply(u64),
    /// The thread with this id computes, or is a host's own and waits unseen.
    Work(usize),
    /// Any other thread that waits unseen, which may well do so for ever.
    Helper(usize),
}

pub(super) struct Patience {
    /// The real time that work inside a site gets when no delivery waits for it.
    background_limit: Duration,
    pending: BTreeMap<Pending, Instant>,
    /// The longest that a reply has taken.
    slowest_reply: Duration,
    /// The simulation's count of news, and the count of traffic, each with when it was first seen.
    news: (u32, Instant),
    traffic: (u64, Instant),
    moved: Instant,
}

impl Patience {
    pub fn new(background_limit: Duration) -> Self {
        let (now, pending, slowest_reply) = (Instant::now(), BTreeMap::new(), Duration::ZERO);
        Self { background_limit, pending, slowest_reply, news: (0, now), traffic: (0, now), moved: now }
    }

    pub fn note_move(&mut self) {
        self.moved = Instant::now();
    }

    /// How much longer to wait before making the move `next`.
    pub fn pause_before(&mut self, next: Move, situation: &Situation<'_>, watch: &Watch) -> Duration {
        let Situation { threads, outside, .. } = situation;
        let is_all_seen =
            boundary::is_owned() && threads.unseen.is_empty() && outside.owed.is_empty() && !outside.is_connected;
        if is_all_seen && self.pending.is_empty() && next != Move::Deadlock {
            return Duration::ZERO;
        }
        self.note(situation);
        let left = |(pending, since): (&Pending, &Instant)| {
            // The machine's load is looked up only when the answer could matter.
            let crowding = if since.elapsed() >= BLOCKED { watch.crowding() } else { 1 };
            self.limit(*pending, next, situation, crowding).saturating_sub(since.elapsed())
        };
        self.pending.iter().map(left).fold(self.pause_for_the_unannounced(next, situation), Duration::max)
    }

    /// What the verdict must say if `next` is made now.
    pub fn caveats(&self, next: Move, situation: &Situation<'_>) -> Vec<Caveat> {
        let thread = |id| situation.threads.unseen.iter().find(|unseen| unseen.thread.id == id).map(|it| it.thread);
        let has_really_expired = matches!(next, Move::Advance(_)) && self.is_sole_wait(situation);
        // Nothing runs until the next turn, which waits for the same processes.
        let is_idle = matches!(next, Move::Advance(_)) && !situation.is_awaited() && !self.has_side_work(situation);
        let caveat = |pending: &Pending| {
            let what = match *pending {
                Pending::Reply(_) | Pending::ChildsReply(_) => "a reply from another process".to_owned(),
                Pending::Child(_) => "a child process".to_owned(),
                Pending::Work(id) | Pending::Helper(id) => watch::describe(thread(id)?),
            };
            match *pending {
                Pending::Work(_) if next == Move::Finish => Some(Gap::StillAtWork(what).into()),
                Pending::Work(_) | Pending::Helper(_) => Some(Premise::Guess.of(what)),
                _ if next == Move::NextMessage && !self.has_side_work(situation) => None,
                Pending::Reply(_) | Pending::ChildsReply(_)
                    if next == Move::Finish && self.has_side_work(situation) =>
                {
                    Some(Gap::StillAtWork(Gap::AWAITS_REPLY.to_owned()).into())
                }
                Pending::Child(_) if next == Move::Finish => Some(Gap::StillAtWork(what).into()),
                Pending::Reply(_) | Pending::ChildsReply(_) | Pending::Child(_) if has_really_expired => None,
                Pending::Child(_) if is_idle => None,
                // The scenario goes on, so what comes of it is still seen, if in another order.
                _ => Some(Premise::Guess.of(what)),
            }
        };
        self.pending.keys().filter_map(caveat).collect()
    }

    fn note(&mut self, situation: &Situation<'_>) {
        let (now, simulation) = (Instant::now(), &situation.engine.simulation);
        let owed = situation.outside.owed.iter().map(|owed| match *owed {
            Owed::Reply(number) => Pending::Reply(number),
            Owed::Child(number) => Pending::Child(number),
            Owed::ChildsReply(number) => Pending::ChildsReply(number),
        });
        let unseen = situation.threads.unseen.iter().map(|unseen| match unseen.thread {
            thread if unseen.is_computing || thread.origin == Origin::Main => Pending::Work(thread.id),
            thread => Pending::Helper(thread.id),
        });
        let current: Vec<_> = owed.chain(unseen).collect();
        for (pending, since) in &self.pending {
            if matches!(pending, Pending::Reply(_)) && !current.contains(pending) && *since >= self.moved {
                self.slowest_reply = self.slowest_reply.max(now - *since);
            }
        }
        self.pending.retain(|pending, _| current.contains(pending));
        if self.news.0 != simulation.news() {
            self.news = (simulation.news(), now);
            // What has happened may have freed the lock that a reply was waiting for.
            let may_be_freed = |pending: &Pending| !matches!(pending, Pending::Helper(_));
            self.pending.iter_mut().filter(|(pending, _)| may_be_freed(pending)).for_each(|(_, since)| *since = now);
        }
        current.into_iter().for_each(|pending| _ = self.pending.entry(pending).or_insert(now));
        if self.traffic.0 != situation.outside.traffic {
            self.traffic = (situation.outside.traffic, now);
        }
    }

    /// Whether only one function waits, and nothing that the simulation holds back could be what it waits for.
    fn is_sole_wait(&self, situation: &Situation<'_>) -> bool {
        let simulation = &situation.engine.simulation;
        situation.is_awaited() && simulation.busy_workers() < 2 && !simulation.is_stalled()
    }

    /// Whether there is a task or thread that could do something with a reply.
    fn has_side_work(&self, situation: &Situation<'_>) -> bool {
        situation.rest.has_background || situation.threads.has_world_helpers || situation.engine.has_tasks(false)
    }

    /// For how long, from its start, `pending` holds back the move `next`.
    fn limit(&self, pending: Pending, next: Move, situation: &Situation<'_>, crowding: u32) -> Duration {
        let simulation = &situation.engine.simulation;
        let usual = if matches!(pending, Pending::Child(_)) { CHILD_BLOCKED } else { BLOCKED };
        let blocked = (usual * crowding).max(self.slowest_reply * 3);
        let limit = match (next, pending) {
            (Move::Deadlock, _) => Duration::MAX,
            (Move::Turn(_), _) => blocked,
            (_, Pending::Helper(_)) if !self.is_sole_wait(situation) => blocked,
            (_, Pending::Helper(_)) => SIDE_WORK,
            _ if self.is_sole_wait(situation) => Duration::MAX,
            _ if simulation.busy_workers() == 2 && simulation.is_stalled() => blocked,
            _ if situation.is_awaited() => SIDE_WORK,
            _ if simulation.is_in_body() || matches!(pending, Pending::Work(_)) => self.background_limit,
            _ if self.has_side_work(situation) => SIDE_WORK,
            // Nobody waits for it, but the invariants are about to look at what it does.
            (Move::Finish, Pending::Reply(_) | Pending::ChildsReply(_)) => blocked,
            (Move::Finish, _) => SIDE_WORK.max(blocked),
            _ => Duration::ZERO,
        };
        let Move::Advance(to) = next else { return limit };
        // Once a timer's whole length has passed in real time, it would have fired in production too.
        let before_last_move = self.moved.saturating_duration_since(self.pending[&pending]);
        limit.min(blocked.max(before_last_move + to.saturating_sub(simulation.now())))
    }

    /// How much longer to wait for what nobody is known to owe.
    fn pause_for_the_unannounced(&self, next: Move, situation: &Situation<'_>) -> Duration {
        let Situation { engine, threads, outside, .. } = situation;
        let is_in_body = engine.simulation.is_in_body();
        let jump =
            if let Move::Advance(to) = next { to.saturating_sub(engine.simulation.now()) } else { Duration::MAX };
        let (limit, since) = match next {
            Move::Deadlock if outside.is_connected || threads.awaits_file_lock => (Duration::MAX, self.moved),
            Move::Turn(_) if boundary::is_owned() || !engine.simulation.is_contended() => return Duration::ZERO,
            _ if !boundary::is_owned() => (if is_in_body { PAUSE_IN_BODY.min(jump) } else { BLIND }, self.news.1),
            Move::Deadlock if children::has_any() => (CHILD_BLOCKED, self.traffic.1.max(self.moved)),
            Move::Deadlock => (DEADLOCK, self.moved),
            // A reply may come in parts, and nothing says which is the last.
            _ if outside.is_connected && is_in_body => (PAUSE_IN_BODY.min(jump), self.traffic.1.max(self.moved)),
            _ if outside.is_connected && self.is_sole_wait(situation) => (PAUSE.min(jump / 100), self.traffic.1),
            _ => return Duration::ZERO,
        };
        let has_gone_quiet = next != Move::Deadlock && boundary::is_owned() && self.traffic.1.elapsed() > PAUSE_IN_BODY;
        if has_gone_quiet { Duration::ZERO } else { limit.saturating_sub(since.elapsed()) }
    }
}
