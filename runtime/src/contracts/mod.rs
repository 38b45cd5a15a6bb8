//! Promises beyond "exactly once", for `invariants = [..]`.
//!
//! Each function here starts a contract, and its methods state what the program promises:
//!
//! ```
//! use retrial::contracts::retry;
//!
//! let contract = retry("run_job").max_attempts(3).dead_letters("bury");
//! ```
//!
//! A clause is reported as passed, failed or not exercised. To write a contract of your own,
//! implement [`Contract`] with the queries of [`Trace`], as the ready-made ones do.

mod breaker;
mod budget;
mod delegation;
mod edges;
mod governed;
mod judgement;
mod records;
mod retry;
mod stream;
#[cfg(all(test, feature = "harness"))]
mod tests;
mod timing;

pub use breaker::{Breaker, breaker};
pub use budget::{Budget, budget};
pub use delegation::{Delegation, delegation};
pub use governed::{Governed, governed};
pub use judgement::Judgement;
pub use retry::{Retry, retry};
pub use stream::{Stream, stream};

use crate::Trace;

/// A named set of clauses that is judged on every scenario's trace.
pub trait Contract: Send + Sync + 'static {
    /// The name that reports show, and that `details.invariant` holds.
    fn name(&self) -> &str;

    /// Judges one scenario.
    fn check(&self, trace: &Trace) -> Judgement;

    /// The scenarios that bring the program to this contract's thresholds, given its run with no fault.
    ///
    /// Each is a text such as `timeout@send#1..4`. They run after the search, and a step that never fires is left out.
    /// An effect that is lost in them is no finding, as giving up may be what the contract promises.
    fn scenarios(&self, baseline: &Trace) -> Vec<String> {
        let _ = baseline;
        Vec::new()
    }
}

/// An error here means that the contract does not fit the program, and cannot be judged.
type Judged<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
