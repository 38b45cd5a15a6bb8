//! What the code under test sends over sockets, and whether a site stands for it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CallId, Phase, Simulation};
use crate::model::{Destination, Gap, Mishap, Premise, Recording, Sent, Sighting, Sign, SiteKind, Statement};

#[derive(Default)]
pub(super) struct Traffic {
    /// What was sent to the world's servers outside all sites: the route if it is a request that may change
    /// something, and whether a site was reached in answer.
    to_world: Vec<(Option<String>, bool)>,
    /// The first call that one of those servers made in answer.
    first_served: Option<usize>,
    has_worker_called: bool,
    /// The peers that are processes which the scenario has started to serve it.
    services: Vec<Destination>,
    /// The peers whose addresses are new in every run, each with what a report calls it.
    names: Vec<(Destination, &'static str)>,
    sightings: Vec<Sighting>,
    /// The peers that have been asked to go by their own, real clocks, each with when that first was.
    other_clocks: Vec<(String, Duration)>,
    no_supervisor: Option<String>,
    /// For each connection that is in a transaction: the verb of its first change outside all sites.
    transactions: BTreeMap<u64, Option<String>>,
    /// For each connection: the write in whose body its latest `COMMIT` was sent.
    commits: BTreeMap<u64, Option<CallId>>,
}

impl Traffic {
    fn sight(&mut self, sighting: Sighting) {
        if !self.sightings.contains(&sighting) {
            self.sightings.push(sighting);
        }
    }

    /// Notes that the read or write with this index begins, by a worker or else by the world.
    pub fn note_call(&mut self, index: usize, is_by_worker: bool, is_by_proxy: bool) {
        self.has_worker_called |= is_by_worker;
        if (!is_by_worker || is_by_proxy) && !self.to_world.is_empty() {
            self.first_served = self.first_served.or((!is_by_proxy).then_some(index));
            self.to_world.iter_mut().rfind(|(_, has_reached)| !has_reached).into_iter().for_each(|(_, it)| *it = true);
        }
    }
}

impl Simulation {
    /// The event that something is sent over a connection. If that is a request, it may be about to meet a fault.
    pub fn sent(&mut self, sent: Sent) -> Option<Mishap> {
        let Sent { connection, statements, to, request, is_http, keeps_real_time, goes_by_clock } = sent;
        if !matches!(self.phase, Phase::Deliveries | Phase::Settle)
            || to == Destination::Worker
            || request.as_ref().is_some_and(|request| self.resend_request(request))
        {
            return None;
        }
        let route = request.as_ref().and_then(|request| request.route.clone());
        let name = self.traffic.names.iter().find(|(peer, _)| *peer == to);
        let to = name.map_or(to.clone(), |(_, name)| Destination::Elsewhere((*name).to_owned()));
        if let (Destination::Elsewhere(peer), false, true) = (&to, is_http, keeps_real_time) {
            self.speak_to_other_clock(peer, goes_by_clock);
        }
        if let Destination::Elsewhere(peer) = &to {
            statements.into_iter().for_each(|statement| self.follow(connection, peer, statement));
        }
        let to = if self.traffic.services.contains(&to) { Destination::World } else { to };
        let bodies = || self.open_bodies().filter(|call| call.arrival.site.kind.touches_world());
        // The socket may be written by another task than the body's, so each open body is good for one request.
        let unspent = bodies().rfind(|call| !call.has_sent_request || call.arrival.site.kind == SiteKind::Read);
        let (unspent, latest) = (unspent.map(|call| call.id), bodies().next_back().and_then(|call| call.index));
        match (route, unspent, latest, to) {
            (Some(_), Some(call), ..) => self.with_call(call, |_, call| call.has_sent_request = true),
            (Some(route), None, Some(call), _) => self.traffic.sight(Sighting::SecondRequest(call, route)),
            (None, _, Some(call), Destination::Elsewhere(peer)) if !is_http => {
                let site = self.recording.operations[call].site.clone();
                if site.kind == SiteKind::Write {
                    self.qualify(Premise::OneStep.of(&site.name));
                }
                self.qualify(Sign::Annotated.of(peer));
            }
            (None, _, Some(_), _) => {}
            (Some(route), .., Destination::Elsewhere(_)) => self.traffic.sight(Sighting::UnseenRequest(route)),
            (None, .., Destination::Elsewhere(peer)) if !is_http => self.qualify(Premise::Traffic.of(peer)),
            (None, .., Destination::Elsewhere(_)) => {}
            // Whatever follows a request, such as its body, is part of it until it has been answered.
            (None, ..) if self.traffic.to_world.last().is_some_and(|(_, has_reached)| !has_reached) => {}
            (route, ..) => self.traffic.to_world.push((route, false)),
        }
        self.send_request(unspent?, connection, request?)
    }

    /// Takes in a statement for the store `peer`.
    fn follow(&mut self, connection: u64, peer: &str, statement: Statement) {
        let bodies = || self.open_bodies().filter(|call| call.arrival.site.kind.touches_world());
        let write = bodies().rfind(|call| call.arrival.site.kind == SiteKind::Write).map(|call| call.id);
        // What a worker does as it starts, such as a migration, is no work on a message.
        let is_starting = self.queue.living(self.client()).is_some_and(|life| !self.queue.lives[life].has_booted);
        let (is_excused, traffic) = (is_starting || bodies().next().is_some(), &mut self.traffic);
        let unseen = match (statement, traffic.transactions.get_mut(&connection)) {
            (Statement::Begin, _) => traffic.transactions.insert(connection, None).and(None),
            (Statement::Rollback, _) => traffic.transactions.remove(&connection).and(None),
            (Statement::Change(verb), Some(first)) => {
                *first = first.take().or((!is_excused).then_some(verb));
                None
            }
            (Statement::Change(verb), None) => Some(verb),
            (Statement::Commit, _) => {
                traffic.commits.insert(connection, write);
                traffic.transactions.remove(&connection).flatten()
            }
        };
        unseen
            .filter(|_| !is_excused)
            .into_iter()
            .for_each(|verb| traffic.sight(Sighting::UnseenChange(peer.to_owned(), verb)));
    }

    /// The event that a `COMMIT` over this connection has been answered with a rollback.
    pub fn rolled_back(&mut self, connection: u64) {
        let write = self.traffic.commits.remove(&connection).flatten();
        write.and_then(|id| self.calls.get_mut(&id)).into_iter().for_each(|call| call.is_rolled_back = true);
    }

    /// The event that something is sent to a store that keeps the real time.
    pub fn speak_to_other_clock(&mut self, peer: &str, goes_by_clock: bool) {
        if self.rules.recovery.is_zero() || !matches!(self.phase, Phase::Deliveries | Phase::Settle) {
            return;
        }
        self.qualify(Premise::OtherClock.of(peer));
        if goes_by_clock && self.traffic.other_clocks.iter().all(|(known, _)| known != peer) {
            self.traffic.other_clocks.push((peer.to_owned(), self.now()));
        }
    }

    /// The event that a process has been started whose clock cannot be moved, for this reason.
    pub fn lack_supervisor(&mut self, reason: &str) {
        self.traffic.no_supervisor.get_or_insert_with(|| reason.to_owned());
    }

    /// After a fault, time that has not passed for such a store may be what the recovery depends on.
    pub(super) fn note_other_clocks(&mut self, recording: &Recording) {
        let has_fault = !self.imposed.is_zero() || recording.operations.iter().any(|call| !call.faults.is_empty());
        for (peer, since) in std::mem::take(&mut self.traffic.other_clocks) {
            if has_fault && recording.elapsed >= since + Duration::from_secs(1) {
                self.qualify(Gap::OtherClock(peer));
            }
        }
        if let Some(reason) = self.traffic.no_supervisor.take().filter(|_| has_fault) {
            self.qualify(Gap::NoSupervisor(reason));
        }
    }

    /// The event that the scenario has started a server process, which this names as a peer.
    #[cfg(all(feature = "wire", unix))]
    pub fn serve(&mut self, peer: String) {
        self.traffic.services.push(Destination::Elsewhere(peer));
    }

    /// Has reports call this peer by `name`.
    #[cfg(all(feature = "wire", unix))]
    pub fn name_peer(&mut self, peer: String, name: &'static str) {
        self.traffic.names.push((Destination::Elsewhere(peer), name));
    }

    /// Whether an annotated site's body stands for the request that a proxy has got, which it may then send once more.
    #[cfg(all(feature = "wire", unix))]
    pub fn relay_request(&mut self) -> bool {
        let is_annotated = |site: &crate::model::Site| site.kind.touches_world() && site.location.is_some();
        let body = self.open_bodies().rfind(|call| call.actor == self.client() && is_annotated(&call.arrival.site));
        body.map(|call| call.id).map(|id| self.with_call(id, |_, call| call.has_sent_request = false)).is_some()
    }

    /// What the traffic of the whole run shows.
    pub(super) fn take_sightings(&mut self) -> Vec<Sighting> {
        let mut traffic = std::mem::take(&mut self.traffic);
        let requests = std::mem::take(&mut traffic.to_world);
        for route in requests.iter().filter_map(|(route, _)| route.as_ref()) {
            if requests.contains(&(Some(route.clone()), true)) {
                self.qualify(Sign::Served.of(route));
            } else {
                traffic.sight(Sighting::UnseenRequest(route.clone()));
            }
        }
        // A worker with sites of its own is the handler itself, and the server is a fake.
        traffic
            .sightings
            .extend(traffic.first_served.filter(|_| !traffic.has_worker_called).map(Sighting::HandlerInWorld));
        traffic.sightings
    }
}
