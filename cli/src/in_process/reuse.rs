//! Clears a scenario out of its process, so that the next can run there.

use std::time::{Duration, Instant};

use super::engine::{self, lock};
use crate::boundary::leftovers::{self, Pristine};
use crate::boundary::watch::Watch;
use crate::boundary::{self, scheduler, statics};
use crate::model::Static;
use crate::scratch::Scratch;

/// How long the hosts get to drop what they hold.
const PATIENCE: Duration = Duration::from_millis(250);

/// A process that can tell whether a scenario has left anything in it.
pub(crate) struct Reusable<'a> {
    pristine: Pristine,
    /// The user's.
    statics: &'a [Static],
}

impl<'a> Reusable<'a> {
    /// What [`Reusable::new`] needs to know of this binary. Without it no process is reused.
    pub fn known_statics() -> Vec<Static> {
        leftovers::known_statics(super::all_statics().unwrap_or_default())
    }

    /// Call it before the first scenario. None if this process could not tell.
    pub fn new(known: &[Static], own: &'a [Static]) -> Option<Self> {
        // The first runtime opens what tokio keeps for signals.
        let warm_up = || drop(tokio::runtime::Builder::new_current_thread().enable_all().build());
        statics::copy(&[]);
        scheduler::reuse_for(Scratch::current().owner);
        let pristine = Pristine::note(known, warm_up);
        statics::copy(own);
        Some(Self { pristine: pristine?, statics: own })
    }

    /// Ends what is left of a scenario that has run to its end. False if the process is not as it was before.
    pub fn clear(&mut self) -> bool {
        if boundary::has_reached_outside() || scheduler::has_helpers() || !end_hosts() {
            return false;
        }
        engine::uninstall();
        statics::copy(&[]);
        let is_restored = !boundary::has_reached_outside() && self.pristine.restore();
        statics::copy(self.statics);
        is_restored
    }
}

fn end_hosts() -> bool {
    lock().kill_all();
    let (mut watch, started) = (Watch::new(), Instant::now());
    while watch.await_rest(0).is_none() && started.elapsed() < PATIENCE {}
    scheduler::await_end_of_all()
}
