//! Promises beyond "exactly once", for `invariants = [..]`.

use crate::Trace;

/// A named set of clauses that is judged on every scenario's trace.
pub trait Contract: Send + Sync + 'static {
    /// The name that reports show, and that `details.invariant` holds.
    fn name(&self) -> &str;

    /// Judges one scenario.
    fn check(&self, trace: &Trace) -> Judgement;
}

/// What a contract made of one trace.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct Judgement {
    /// Every clause that is in force, and whether this trace put it to the test.
    pub(crate) clauses: Vec<(String, bool)>,
    pub(crate) violations: Vec<Violation>,
    /// Why the contract cannot be judged at all, such as a site that does not exist.
    pub(crate) invalid: Option<String>,
}

/// A clause that a trace broke.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Violation {
    pub(crate) clause: String,
    pub(crate) message: String,
    /// Indices into the recording's operations.
    pub(crate) calls: Vec<usize>,
}
