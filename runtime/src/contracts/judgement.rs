//! What a contract made of one trace.

use std::error::Error;
use std::fmt::Display;

use crate::query::Call;

/// What a contract made of one trace.
///
/// A clause that is declared, and that neither passes nor fails in any scenario, is reported as
/// not exercised. So let a clause pass only where its premise occurred.
///
/// ```
/// use retrial::Trace;
/// use retrial::contracts::{Contract, Judgement};
///
/// struct Receipts;
///
/// impl Contract for Receipts {
///     fn name(&self) -> &str {
///         "receipts"
///     }
///
///     fn check(&self, trace: &Trace) -> Judgement {
///         Judgement::of(|judgement| {
///             judgement.declare("follows_charge");
///             let charges = trace.try_calls("charge")?.filter(|charge| charge.took_effect());
///             for receipt in trace.try_events("receipt")? {
///                 let paid = !charges.landed_before(receipt.began()).is_empty();
///                 judgement.require("follows_charge", paid, [receipt], format_args!("{receipt} has no charge"));
///             }
///             Ok(())
///         })
///     }
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(not(feature = "harness"), allow(dead_code))]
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
#[cfg_attr(not(feature = "harness"), allow(dead_code))]
pub(crate) struct Violation {
    pub(crate) clause: String,
    pub(crate) message: String,
    /// Indices into the recording's operations.
    pub(crate) calls: Vec<usize>,
}

impl Judgement {
    /// For the engine: each clause with whether it was exercised, each violation as its clause, message and calls,
    /// and why the trace could not be judged, if it could not.
    #[cfg(feature = "harness")]
    #[doc(hidden)]
    #[expect(clippy::type_complexity, reason = "a named type would have to be public")]
    pub fn into_parts(self) -> (Vec<(String, bool)>, Vec<(String, String, Vec<usize>)>, Option<String>) {
        let violations = self.violations.into_iter().map(|it| (it.clause, it.message, it.calls));
        (self.clauses, violations.collect(), self.invalid)
    }

    /// Runs `judge` on an empty judgement.
    ///
    /// An error from it says that the contract does not fit the program, as when it names a site
    /// that does not exist. The target then gets no verdict.
    pub fn of(judge: impl FnOnce(&mut Self) -> Result<(), Box<dyn Error>>) -> Self {
        let mut judgement = Self::default();
        let Err(error) = judge(&mut judgement) else { return judgement };
        // What was found by a contract that does not fit cannot be trusted either way.
        let clauses = judgement.clauses.into_iter().map(|(clause, _)| (clause, false)).collect();
        Self { clauses, violations: Vec::new(), invalid: Some(error.to_string()) }
    }

    /// Puts a clause in force, so that it is listed even if nothing exercises it.
    pub fn declare(&mut self, clause: &str) {
        self.exercised(clause);
    }

    /// The clause's premise occurred, and the program kept its promise.
    pub fn pass(&mut self, clause: &str) {
        *self.exercised(clause) = true;
    }

    /// The program broke the clause, as `calls` show. Only a clause's first failure is kept.
    pub fn fail<'t>(&mut self, clause: &str, calls: impl IntoIterator<Item = Call<'t>>, message: impl Display) {
        *self.exercised(clause) = true;
        if self.violations.iter().all(|violation| violation.clause != clause) {
            let mut calls: Vec<_> = calls.into_iter().map(Call::index).collect();
            calls.sort_unstable();
            calls.dedup();
            self.violations.push(Violation { clause: clause.to_owned(), message: message.to_string(), calls });
        }
    }

    /// [Passes](Self::pass) the clause if `holds`, and [fails](Self::fail) it otherwise.
    pub fn require<'t>(
        &mut self,
        clause: &str,
        holds: bool,
        calls: impl IntoIterator<Item = Call<'t>>,
        message: impl Display,
    ) {
        if holds { self.pass(clause) } else { self.fail(clause, calls, message) }
    }

    /// As [`Self::require`], but the clause passes only if the run has come to its threshold. Short of that, the contract
    /// as a whole has been exercised, which the clause with no name says.
    pub(super) fn require_at_edge<'t>(
        &mut self,
        clause: &str,
        (holds, is_at_edge): (bool, bool),
        calls: impl IntoIterator<Item = Call<'t>>,
        message: impl Display,
    ) {
        if holds { self.pass_at_edge(clause, is_at_edge) } else { self.fail(clause, calls, message) }
    }

    pub(super) fn pass_at_edge(&mut self, clause: &str, is_at_edge: bool) {
        self.pass(if is_at_edge { clause } else { "" });
    }

    fn exercised(&mut self, clause: &str) -> &mut bool {
        let position = self.clauses.iter().position(|(known, _)| known == clause).unwrap_or_else(|| {
            self.clauses.push((clause.to_owned(), false));
            self.clauses.len() - 1
        });
        &mut self.clauses[position].1
    }
}
