//! The view of a run that invariants get.

use crate::model::Recording;

/// Everything that happened in one scenario.
#[derive(Debug)]
pub struct Trace {
    pub(crate) recording: Recording,
}

impl Trace {
    pub(crate) fn new(recording: Recording) -> Self {
        Self { recording }
    }
}
