//! What the code under test sends over sockets, and whether a site stands for it.

use super::{Phase, Simulation};
use crate::model::{Destination, Premise, Sent, Sighting, Sign, SiteKind};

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
    sightings: Vec<Sighting>,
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
    /// The event that something is sent over a connection.
    pub fn sent(&mut self, Sent { to, route, is_http }: Sent) {
        if !matches!(self.phase, Phase::Deliveries | Phase::Settle) || to == Destination::Worker {
            return;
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
                self.qualify(Sign::Annotated.of(&peer));
                self.qualify(Premise::OtherClock.of(peer));
            }
            (None, _, Some(_), _) => {}
            (Some(route), .., Destination::Elsewhere(_)) => self.traffic.sight(Sighting::UnseenRequest(route)),
            (None, .., Destination::Elsewhere(peer)) if !is_http => {
                self.qualify(Premise::Traffic.of(&peer));
                self.qualify(Premise::OtherClock.of(peer));
            }
            (None, .., Destination::Elsewhere(_)) => {}
            // Whatever follows a request, such as its body, is part of it until it has been answered.
            (None, ..) if self.traffic.to_world.last().is_some_and(|(_, has_reached)| !has_reached) => {}
            (route, ..) => self.traffic.to_world.push((route, false)),
        }
    }

    /// The event that the scenario has started a server process, which this names as a peer.
    #[cfg(all(feature = "wire", unix))]
    pub fn serve(&mut self, peer: String) {
        self.traffic.services.push(Destination::Elsewhere(peer));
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
