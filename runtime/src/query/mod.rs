//! The view of a run that invariants and contracts get.
//!
//! A [`Trace`] selects [`Calls`] by name, and these answer questions of count, order, overlap,
//! timing and value:
//!
//! ```
//! use retrial::Trace;
//!
//! fn ships_only_what_was_paid(trace: &Trace) {
//!     for shipment in trace.effects("ship") {
//!         let charges = trace.effects("charge").with_identity(shipment.identity());
//!         assert_eq!(charges.landed_before(shipment.began()).len(), 1, "{shipment} is not paid once");
//!     }
//! }
//! ```

mod call;
mod calls;
mod delivery;
mod moment;
mod names;
#[cfg(all(test, feature = "harness"))]
pub(crate) mod sketch;
#[cfg(all(test, feature = "harness"))]
mod tests;
mod value;

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

pub use call::Call;
pub use calls::Calls;
pub use delivery::{Delivery, Worker};
pub use moment::Moment;
pub use names::UnknownName;

use crate::ledger::{Booking, Ledger};
use crate::model::{Recording, Site, SiteKind};
use names::Lookup;

/// Everything that happened in one scenario.
///
/// A site goes by its name, or by as much of its path as tells it apart: `send`, `Mailer::send`.
/// A name that fits several sites selects the calls of them all.
#[derive(Debug)]
pub struct Trace {
    pub(crate) recording: Recording,
    took_effect: OnceLock<Vec<bool>>,
    misnamed: Mutex<Option<String>>,
}

impl Trace {
    #[cfg(feature = "harness")]
    #[doc(hidden)]
    pub fn new(recording: Recording) -> Self {
        Self { recording, took_effect: OnceLock::new(), misnamed: Mutex::default() }
    }

    /// The complaint of a query that has panicked over a name since this was last asked. That is a
    /// mistake in the invariant, and says nothing about the code under test.
    #[cfg(feature = "harness")]
    #[doc(hidden)]
    pub fn take_misnamed(&self) -> Option<String> {
        self.misnamed.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// The calls of a read, write, task or gate, whatever came of them.
    ///
    /// # Panics
    /// If no site has this name.
    #[must_use]
    #[track_caller]
    pub fn calls(&self, site: &str) -> Calls<'_> {
        self.expect(self.try_calls(site))
    }

    /// Like [`calls`](Self::calls), for a name that may be wrong.
    ///
    /// # Errors
    /// If no site has this name.
    pub fn try_calls(&self, site: &str) -> Result<Calls<'_>, UnknownName> {
        self.find(Lookup::Site, site)
    }

    /// What `event!` sent to a channel.
    ///
    /// # Panics
    /// If no `event!` names this channel.
    #[must_use]
    #[track_caller]
    pub fn events(&self, channel: &str) -> Calls<'_> {
        self.expect(self.try_events(channel))
    }

    /// Like [`events`](Self::events), for a name that may be wrong.
    ///
    /// # Errors
    /// If no `event!` names this channel.
    pub fn try_events(&self, channel: &str) -> Result<Calls<'_>, UnknownName> {
        self.find(Lookup::Channel, channel)
    }

    /// The writes that [took effect](Call::took_effect), in the order in which they landed.
    /// The name is that of a write, or what its `effect = ..` says.
    ///
    /// # Panics
    /// If no write or effect has this name.
    #[must_use]
    #[track_caller]
    pub fn effects(&self, name: &str) -> Calls<'_> {
        self.expect(self.find(Lookup::Effect, name)).filter(Call::took_effect).sorted_by(Call::landed)
    }

    /// The answers that `choose` gave under this name, each as its `Debug` text.
    /// Choices are not registered, so a wrong name gives none.
    #[must_use]
    pub fn choices(&self, name: &str) -> Calls<'_> {
        self.select(|site| site.kind == SiteKind::Choice && site.name == name)
    }

    /// Every call and event.
    #[must_use]
    pub fn all(&self) -> Calls<'_> {
        self.select(|site| site.kind != SiteKind::Choice)
    }

    /// Every arrival of a message at a worker, in order.
    pub fn deliveries(&self) -> impl DoubleEndedIterator<Item = Delivery<'_>> + ExactSizeIterator {
        (0..self.recording.deliveries.len()).map(|index| Delivery::new(self, index))
    }

    /// Whether some delivery acknowledged this message, counted from 1.
    #[must_use]
    pub fn is_acknowledged(&self, message: u32) -> bool {
        self.recording.is_acknowledged(message)
    }

    /// The scenario's text, as `--scenario` takes it.
    #[must_use]
    pub fn scenario(&self) -> &str {
        &self.recording.scenario
    }

    /// Whether no fault has fired and every `choose` has given its default. A run that differs only by a race counts.
    #[must_use]
    pub fn is_baseline(&self) -> bool {
        self.recording.operations.iter().all(|operation| operation.faults.is_empty())
            && self.recording.deliveries.iter().all(|delivery| delivery.faults.is_empty())
    }

    /// How long the scenario took on its own clock.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.recording.elapsed
    }

    fn select(&self, wanted: impl Fn(&Site) -> bool) -> Calls<'_> {
        let operations = self.recording.operations.iter().enumerate();
        let wanted = operations.filter(|(_, operation)| wanted(&operation.site));
        // A call is recorded when it takes its turn, which a stall puts off.
        wanted.map(|(index, _)| Call::new(self, index)).collect::<Calls>().sorted_by(Call::began)
    }

    fn find(&self, lookup: Lookup, name: &str) -> Result<Calls<'_>, UnknownName> {
        let calls = self.select(|site| lookup.matches(site, name));
        if calls.is_empty() && !self.recording.registered.iter().any(|site| lookup.matches(site, name)) {
            return Err(lookup.unknown(name, &self.recording));
        }
        Ok(calls)
    }

    #[track_caller]
    fn expect<T>(&self, found: Result<T, UnknownName>) -> T {
        match found {
            Ok(found) => found,
            Err(unknown) => {
                *self.misnamed.lock().unwrap_or_else(PoisonError::into_inner) = Some(unknown.to_string());
                panic!("{unknown}")
            }
        }
    }

    fn took_effect(&self, operation: usize) -> bool {
        self.took_effect.get_or_init(|| {
            let ledger = Ledger::of(&self.recording);
            let took_effect = |index| ledger.took_effect(index) || ledger.booking(index) == Booking::Undo;
            (0..self.recording.operations.len()).map(took_effect).collect()
        })[operation]
    }

    /// Later than everything that was recorded.
    fn end(&self) -> Moment {
        Moment::last(self.recording.elapsed)
    }
}
