//! Recordings written out by hand, for tests of what reads them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Trace;
use crate::model::{Actor, Body, Delivery, Ending, Moment, Operation, Recording, Site, SiteKind, Value};

pub(crate) struct Sketch {
    pub(crate) recording: Recording,
    tick: u32,
}

impl Sketch {
    /// A run in which the first delivery has just begun.
    pub(crate) fn new() -> Self {
        let recording = Recording {
            messages: 1,
            ..Recording::blank("shop::run", String::new(), SystemTime::UNIX_EPOCH, Arc::new([]))
        };
        let mut sketch = Self { recording, tick: 0 };
        sketch.deliver();
        sketch
    }

    pub(crate) fn now(&mut self) -> Moment {
        self.tick += 1;
        Moment { tick: self.tick, elapsed: self.recording.elapsed }
    }

    pub(crate) fn wait(&mut self, millis: u64) {
        self.recording.elapsed += Duration::from_millis(millis);
    }

    pub(crate) fn deliver(&mut self) {
        let (began, attempt) = (self.now(), self.recording.deliveries.len() as u32 + 1);
        let delivery = Delivery { message: 1, attempt, actor: Actor::A, faults: Vec::new(), began, ended: None };
        self.recording.deliveries.push(delivery);
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        let now = self.now();
        self.recording.deliveries.last_mut().unwrap().ended = Some((now, ending));
    }

    /// Starts a call, and gives its index.
    pub(crate) fn begin(&mut self, site: Site) -> usize {
        let earlier = self.recording.operations.iter().filter(|earlier| earlier.site.name == site.name).count();
        let mut operation = Operation::new(Arc::new(site), Actor::A);
        operation.occurrence = earlier as u32 + 1;
        operation.delivery = Some(self.recording.deliveries.len() - 1);
        operation.began = self.now();
        operation.arrived = operation.began;
        self.recording.operations.push(operation);
        self.recording.operations.len() - 1
    }

    /// Lets a call succeed.
    pub(crate) fn answer(&mut self, index: usize) -> &mut Operation {
        let (landed, answered) = (self.now(), self.now());
        let operation = &mut self.recording.operations[index];
        (operation.body, operation.landed, operation.answered) = (Body::Applied, Some(landed), Some(answered));
        operation
    }

    /// A call that succeeds after `millis`.
    pub(crate) fn call(&mut self, site: Site, millis: u64) -> &mut Operation {
        let index = self.begin(site);
        self.wait(millis);
        self.answer(index)
    }

    pub(crate) fn event(&mut self, channel: &str, value: impl Serialize) {
        let index = self.begin(Site::named(channel, SiteKind::Event));
        self.recording.operations[index].result = Some(Value::of(&value));
    }

    pub(crate) fn trace(self) -> Trace {
        Trace::new(self.recording)
    }
}
