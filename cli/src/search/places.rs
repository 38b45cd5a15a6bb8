//! Finds the call or the message that a step or an offer is about.

use std::collections::HashMap;

use crate::model::{Recording, message_of_place};

/// What a place and an occurrence stand for in one run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spot {
    /// The operation with this index.
    Call(usize),
    /// The message with this number.
    Message(u32),
}

pub(super) struct Places<'a> {
    calls: HashMap<(&'a str, u32), usize>,
}

impl<'a> Places<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        let calls = recording.operations.iter().enumerate();
        Self { calls: calls.map(|(index, call)| ((call.site.name.as_str(), call.occurrence), index)).collect() }
    }

    /// None for a call that was dropped before it was recorded.
    pub fn find(&self, place: &str, occurrence: u32) -> Option<Spot> {
        let call = self.calls.get(&(place, occurrence)).copied().map(Spot::Call);
        call.or_else(|| message_of_place(place).map(Spot::Message))
    }
}
