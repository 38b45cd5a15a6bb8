//! An old event that arrives again overwrites a newer one.

use std::sync::Mutex;

use retrial::{Trace, agent_target, write};

use crate::fakes::Result;

/// A version and a state.
type Event = (u32, &'static str);

const EVENTS: [Event; 2] = [(1, "active"), (2, "cancelled")];

#[derive(Default)]
struct Subscription(Mutex<Event>);

impl Subscription {
    #[write(identity = event.0, may_repeat)]
    fn update(&self, event: Event, only_if_newer: bool) -> Result {
        let mut stored = self.0.lock().unwrap();
        if !only_if_newer || event.0 > stored.0 {
            *stored = event;
        }
        Ok(())
    }
}

fn ends_cancelled(subscription: &Subscription, _: &Trace) {
    assert_eq!(subscription.0.lock().unwrap().1, "cancelled");
}

#[agent_target(setup = Subscription::default, messages = EVENTS, invariants = [ends_cancelled])]
fn buggy(subscription: &Subscription, event: &Event) -> Result {
    subscription.update(*event, false)
}

#[agent_target(setup = Subscription::default, messages = EVENTS, invariants = [ends_cancelled])]
fn fixed(subscription: &Subscription, event: &Event) -> Result {
    subscription.update(*event, true)
}
