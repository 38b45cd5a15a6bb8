//! The HTTP requests of an annotated body. The first gets faults on its socket, where a client may retry by itself.

use super::Simulation;
use super::calls::{CallId, OpenCall};
use super::faults::point_of;
use super::script::Point;
use crate::model::{
    Body, Change, ErrorClass, FaultKind, FaultSet, Injected, Mishap, ON_SOCKETS, Operation, SentRequest, Side, SiteKind,
};

/// What has become of a body's first request. Only one that may change something counts in a write.
pub(super) enum FirstRequest {
    Unsent,
    /// It has met no fault, or the fault no longer says anything about the call's effect.
    Past,
    /// It has gone out over this connection, and its reply is going to be kept from the client.
    Doomed(u64, SentRequest, Mishap),
    /// The client has been told of a failure. The flag says whether the request has taken effect all the same.
    Failed(SentRequest, Mishap, bool),
}

impl FirstRequest {
    /// Whether the call has taken effect, if that is known better than by what its body returns.
    pub fn effect(&self) -> Option<bool> {
        if let Self::Failed(request, _, took_effect) = self {
            request.route.as_ref().map(|_| *took_effect)
        } else {
            None
        }
    }
}

impl Simulation {
    /// The event that the body of the call `id` sends `request`. Gives what is to happen to that.
    pub(super) fn send_request(&mut self, id: CallId, connection: u64, request: SentRequest) -> Option<Mishap> {
        self.with_call(id, |simulation, call| {
            let site = &call.arrival.site;
            let is_about_effect = site.kind == SiteKind::Write;
            // A proxy's own site has had such faults already.
            let is_open = site.location.is_some() && (request.route.is_some() || !is_about_effect);
            if !is_open || !matches!(call.first_request, FirstRequest::Unsent) || !simulation.is_faulted(call) {
                return None;
            }
            call.first_request = FirstRequest::Past;
            let faults = ON_SOCKETS.without(FaultSet::NONE.with_if(request.has_begun, FaultKind::BadStatus));
            let pick = simulation.script.pick(&Point { side: Side::During(1), ..point_of(call, faults) })?;
            simulation.inject(call, Injected { during: true, ..Injected::new(pick.kind) });
            let status = (pick.kind == FaultKind::BadStatus).then_some(pick.status);
            let (mishap, route) =
                (Mishap { arrives: pick.hides_success(), status }, request.route.filter(|_| is_about_effect));
            call.first_request = FirstRequest::Doomed(connection, SentRequest { route, ..request }, mishap);
            Some(mishap)
        })
    }

    /// The event that a client has been told of a failure over this connection, and whether its server had agreed.
    pub fn request_failed(&mut self, connection: u64, took_effect: bool) {
        for call in self.calls.values_mut() {
            if let FirstRequest::Doomed(own, request, mishap) = &call.first_request
                && *own == connection
            {
                call.first_request = FirstRequest::Failed(request.clone(), *mishap, took_effect);
                call.has_sent_request &= took_effect;
            }
        }
    }

    /// Takes in that `again` is sent, if it is another attempt at an open call's first request. False if it is not.
    pub(super) fn resend_request(&mut self, again: &SentRequest) -> bool {
        let is_attempt = |first: &SentRequest| {
            first.route.is_some()
                && (first.fingerprint == again.fingerprint
                    || (first.sameness.is_some() && first.sameness == again.sameness))
        };
        let failed = |call: &OpenCall| match &call.first_request {
            FirstRequest::Failed(first, mishap, took_effect)
                if is_attempt(first) || (!took_effect && again.route.is_some()) =>
            {
                Some((call.id, *mishap, *took_effect, first.sameness.is_some() && first.sameness == again.sameness))
            }
            _ => None,
        };
        let Some((id, mishap, took_effect, is_harmless)) = self.open_bodies().rev().find_map(failed) else {
            return false;
        };
        self.with_call(id, |simulation, call| {
            call.has_sent_request = true;
            if took_effect && !is_harmless {
                simulation.split(call, mishap);
            }
            if !took_effect || !is_harmless {
                call.first_request = FirstRequest::Past;
            }
        });
        true
    }

    /// Ends the record of `call` as one that has taken effect, and goes on in a new one, as if it had been made again.
    fn split(&mut self, call: &mut OpenCall, mishap: Mishap) {
        let Some(index) = call.index else { return };
        let began = self.recording.operations[index].clone();
        self.land(index, Body::Applied);
        let (answered, again) = (self.moment(), self.moment());
        let first = &mut self.recording.operations[index];
        let failure = mishap.status.map_or_else(|| "connection reset".to_owned(), |status| format!("status {status}"));
        first.error = Some(format!("{failure}, and its client sent the request again"));
        (first.answered, first.class) = (Some(answered), Some(ErrorClass::Retryable));
        let faults = first.faults.extract_if(.., |fault| !fault.during).collect();
        self.recording.operations.push(Operation { faults, arrived: again, began: again, ..began });
        call.index = Some(self.recording.operations.len() - 1);
        [index, self.recording.operations.len() - 1].into_iter().for_each(|index| self.note(Change::Operation(index)));
    }
}
